"""Reads the rows of Parquet, Arrow and CSV files, as the hub and spreadsheets save data sets."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from typing import Any

from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import ARROW_FILE_MARK, PARQUET_MARK, File
from driftloop_server.core.limits import LIMITS, require_within

_DELIMITERS = ",;\t"
_QUOTED = re.compile(r' *"[^"]*"')
_MOST_TITLE_LINES = 50
_BATCH_ROWS = 16  # few, since a small file can repeat a cell of megabytes in every row

csv.field_size_limit(LIMITS["unpacked_file_bytes"])


def columnar_rows(file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each row of a Parquet or Arrow file, numbered from 1."""
    import pyarrow  # imported late, as it takes a fifth of a second

    number = size = 0
    try:
        for batch in _batches(file):
            checkpoint()
            size += batch.nbytes
            require_within("unpacked_file_bytes", size, file.name)
            yield from enumerate(batch.to_pylist(), start=number + 1)
            number += batch.num_rows
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise BadFileError(f"{file.name} is a damaged Parquet or Arrow file: {cause}") from None


def _batches(file: File) -> Iterator[Any]:
    from pyarrow import BufferReader, ipc, parquet

    content = BufferReader(file.content())
    if file.starts_with(PARQUET_MARK):
        reader = parquet.ParquetFile(content)
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        require_within("unpacked_file_bytes", sum(g.total_byte_size for g in groups), file.name)
        yield from reader.iter_batches(_BATCH_ROWS, use_threads=False)
    elif file.starts_with(ARROW_FILE_MARK):
        batches = ipc.open_file(content)
        yield from map(batches.get_batch, range(batches.num_record_batches))
    else:
        yield from ipc.open_stream(content)


def csv_rows(file: File, known: Collection[str] = ()) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each row under the header, with the line that it starts on. Every cell is text.

    The header is the first line that has two of the `known` names, and those above it are a title.
    """
    lines = io.StringIO(file.text(), newline="").readlines()
    above, delimiter = _find_header(file, lines, known)
    _, *later_names = "".join(lines[above : above + 1]).split(delimiter)
    is_spaced = bool(later_names) and all(name.startswith(" ") for name in later_names)
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    header: list[str] = []
    line = above + 1
    try:
        for cells in reader:
            place = f"{file.name}, line {line}"
            if not "".join(cells).strip():
                pass
            elif not header:
                header = list(map(_field_name, cells))
                named = list(filter(None, header))
                if len(named) != len(set(named)):
                    raise BadFileError(f"{place}: two columns have the same name")
            elif len(cells) < len(header) or any(cells[len(header) :]):
                raise BadFileError(f"{place}: {len(cells)} cells under {len(header)} column names")
            elif is_spaced and _is_indented(lines[line - 1 : above + reader.line_num], delimiter):
                raise BadFileError(f"{place}: a cell starts with spaces. Put it in quotes")
            else:
                unix_cells = (cell.replace("\r\n", "\n") for cell in cells)
                yield line, dict(zip(header, unix_cells, strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise BadFileError(f"{file.name}, line {line}: not valid CSV: {error}") from None


def _find_header(file: File, lines: list[str], known: Collection[str]) -> tuple[int, str]:
    """Returns the number of lines above the header, and the delimiter."""
    first = next((at for at, line in enumerate(lines) if line.strip()), None)
    if first is None:
        return 0, ","
    if not known:
        return first, max(_DELIMITERS, key=lines[first].count)
    # A title may name a field or two as well, so the line that names the most is taken.
    most, found = 1, None
    for at, line in enumerate(lines[first : first + _MOST_TITLE_LINES], start=first):
        for delimiter in _DELIMITERS:
            names = set(map(_field_name, next(csv.reader([line], delimiter=delimiter))))
            if (count := len(names.intersection(known))) > most:
                most, found = count, (at, delimiter)
    if found:
        return found
    raise BadFileError(
        f"{file.name}, line {first + 1}: it is no header, and none follows. A header names the "
        f"fields, such as {', '.join(list(known)[:2])}"
    )


def _field_name(cell: str) -> str:
    return "_".join(cell.lower().split())


def _is_indented(row: list[str], delimiter: str) -> bool:
    """Says whether a cell without quotes has more spaces before it than the delimiter's own."""
    return f"{delimiter}  " in _QUOTED.sub("", "".join(row))
