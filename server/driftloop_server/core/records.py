"""Reads the objects in a JSON or JSON Lines file, plain or gzipped, each with its first line."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadFileError, BadRequestError, TornFileError
from driftloop_server.core.limits import LIMITS, past_the_limit, require_within

# Files joined with `cat` keep their byte-order marks.
_SPACE = re.compile(r"[\s\ufeff]*")
_decode_one = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class File:
    name: str
    content: bytes

    @cached_property
    def text(self) -> str:
        name, content = self.name, self.content
        if content.startswith(b"\x1f\x8b"):
            try:
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(
                    LIMITS["unpacked_file_bytes"] + 1
                )
            except (OSError, EOFError, zlib.error) as error:
                raise BadFileError(f"{name} is a damaged gzip file: {error}") from None
        require_within("unpacked_file_bytes", len(content), name)
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise BadFileError(f"{name}, line {line}: not UTF-8. Save the file as UTF-8") from None

    def fewest_records(self) -> int:
        """Returns a lower bound on the number of records, without parsing them.

        In JSON, a line break between a closing and an opening brace can only separate two records.
        """
        return 1 + self.text.count("}\n{") + self.text.count("}\r\n{")


class Fields(BaseModel):
    """Each format's record extends this class.

    Unknown fields are ignored, and ids may be numbers.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)


def records_in(file: File, string_as: str = "") -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object in the file, with the number of the line that it starts on.

    A field that is null counts as left out. A bare string stands for the field `string_as`.
    """
    for line, value in _values(file.text, file.name):
        if string_as and isinstance(value, str):
            value = {string_as: value}
        if not isinstance(value, dict):
            raise BadFileError(f"{file.name}, line {line}: expected a JSON object, in braces")
        yield line, {key: field for key, field in value.items() if field is not None}


@contextmanager
def located(place: str) -> Iterator[None]:
    """Turns whatever is wrong with a record into one message that starts with its place."""
    checkpoint()  # here, because every loop over records calls this
    try:
        yield
    except BadRequestError as error:
        raise type(error)(f"{place}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])[1:]
        problem = " is missing" if first["type"] == "missing" else f": {first['msg']}"
        raise BadFileError(f"{place}: `{field}`{problem.replace('Value error, ', '')}") from None
    except SyntaxError as error:
        raise BadFileError(f"{place}: it holds invalid Python: {error.msg}") from None
    except RecursionError:
        raise BadFileError(f"{place}: it nests too deeply") from None
    except ValueError as error:
        raise BadFileError(f"{place}: {error}") from None


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yields each top-level value, or each member of one top-level array, with its line number."""

    def skip(position: int) -> int:
        match = _SPACE.match(text, position)
        return match.end() if match else position

    position = skip(0)
    in_array = text.startswith("[", position)
    position = skip(position + in_array)
    line, counted, most_depth = 1, 0, LIMITS["nesting"]
    while True:
        line, counted = line + text.count("\n", counted, position), position
        if in_array and text.startswith("]", position):
            if skip(position + 1) < len(text):
                raise BadFileError(f"{name}, line {line}: there is more after the closing ]")
            return
        if position == len(text):
            if in_array:
                raise BadFileError(f"{name}, line {line}: the file ends before the closing ]")
            return
        try:
            value, position = _decode_one(text, position)
        except json.JSONDecodeError as error:
            # A line that lacks its closing brace is only found out on the next one.
            seen = f" at line {error.lineno}," if error.lineno != line else " at"
            problem = f"not valid JSON{seen} column {error.colno}: {error.msg.removesuffix(' at')}"
            is_last = "\n" not in text[position:].rstrip()
            kind = TornFileError if is_last else BadFileError
            raise kind(f"{name}, line {line}: {problem}") from None
        except RecursionError:
            raise past_the_limit("nesting", f"{name}, line {line}: it") from None
        except ValueError:
            raise past_the_limit("integer_digits", f"{name}, line {line}: an integer") from None
        if text.count("[", counted, position) + text.count("{", counted, position) > most_depth:
            require_within("nesting", _depth_of(value), f"{name}, line {line}: it")
        yield line, value
        position = skip(position)
        position = skip(position + text.startswith(",", position))


def _depth_of(value: Any) -> int:
    level, depth = [value], 0
    while level := [node for node in level if isinstance(node, list | dict)]:
        members = (node.values() if isinstance(node, dict) else node for node in level)
        level, depth = [member for node in members for member in node], depth + 1
    return depth
