"""A file that a caller sent or a command named, read as a stream however large it is."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.limits import LIMITS, require_run_file_within, require_within

_CHUNK = 1 << 20


@dataclass(frozen=True)
class File:
    """`source` is the file's bytes or its path. A run file has a far higher limit on its size."""

    name: str
    source: bytes | Path
    is_run_file: bool = False

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """Opens the file, and unpacks it if it is gzipped."""
        source = self.source
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            is_packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            try:
                yield gzip.GzipFile(fileobj=stream) if is_packed else stream  # type: ignore[misc]
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise BadFileError(f"{self.name} is a damaged gzip file: {error}") from None

    def starts_with(self, *marks: bytes) -> bool:
        with self.opened() as stream:
            return stream.read(8).startswith(marks)

    def content(self) -> bytes:
        with self.opened() as stream:
            content = stream.read(LIMITS["unpacked_file_bytes"] + 1)
        require_within("unpacked_file_bytes", len(content), self.name)
        return content

    def text(self) -> str:
        return "".join(self.chunks())

    def chunks(self) -> Iterator[str]:
        """Yields the text in pieces of about a megabyte, each of which ends at a line's end."""
        for line, chunk in self._raw_chunks():
            try:
                yield chunk.decode("utf-8-sig" if line == 1 else "utf-8")
            except UnicodeDecodeError as error:
                line += chunk.count(b"\n", 0, error.start)
                problem = "not UTF-8. Save the file as UTF-8"
                raise BadFileError(f"{self.name}, line {line}: {problem}") from None

    def lines(self) -> Iterator[bytes]:
        """Yields the lines undecoded, since a torn one may end inside a character."""
        for _, chunk in self._raw_chunks():
            yield from io.BytesIO(chunk)

    def fewest_records(self) -> int:
        """Returns a lower bound on the number of JSON records, without parsing them."""
        if self.starts_with(*COLUMNAR_MARKS):
            return 0
        # In JSON these characters can only stand between two records.
        between = (chunk.count("}\n{") + chunk.count("}\r\n{") for chunk in self.chunks())
        return sum(count + 1 for count in between if count)

    def _raw_chunks(self) -> Iterator[tuple[int, bytes]]:
        """Yields each piece with the number of its first line, and keeps to the limits on size."""
        line = 1
        size = 0
        longest = LIMITS["unpacked_file_bytes"]
        with self.opened() as stream:
            while chunk := stream.read(_CHUNK):
                checkpoint()
                chunk += stream.readline(longest)
                size += len(chunk)
                if self.is_run_file:
                    require_run_file_within(size, self.name)
                else:
                    require_within("unpacked_file_bytes", size, self.name)
                require_within("unpacked_file_bytes", len(chunk), f"{self.name}, line {line}: it")
                yield line, chunk
                line += chunk.count(b"\n")


PARQUET_MARK = b"PAR1"
ARROW_FILE_MARK = b"ARROW1"
ARROW_STREAM_MARK = b"\xff\xff\xff\xff"
COLUMNAR_MARKS = PARQUET_MARK, ARROW_FILE_MARK, ARROW_STREAM_MARK
