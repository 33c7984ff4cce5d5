"""Reads the values of a JSON or JSON Lines file one at a time, each with its first line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.limits import LIMITS, past_the_limit, require_within

# Files joined with `cat` keep their byte-order marks.
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_decode_one = json.JSONDecoder().raw_decode


def json_values(file: File) -> Iterator[tuple[int, Any]]:
    """Yields each top-level value, or each member of one top-level array, with its line."""
    reader = _Reader(file)
    in_array = reader.take("[")
    while reader.skip_space():
        if in_array and reader.take("]"):
            place = reader.place
            if reader.skip_space():
                raise BadFileError(f"{place}: there is more after the closing ]")
            return
        yield reader.line, reader.value()
        reader.take(",")
    if in_array:
        raise BadFileError(f"{reader.place}: the file ends before the closing ]")


def require_shallow(value: Any, brackets: int, subject: str) -> None:
    """Refuses a value that nests too deeply. `brackets` counts those that open in its text."""
    if brackets > LIMITS["nesting"]:  # or else it cannot, and walking it would be slow
        require_within("nesting", _nesting_depth(value), subject)


class _Reader:
    """It holds only the chunks that the value being read spans."""

    def __init__(self, file: File) -> None:
        self._name = file.name
        self._chunks = file.chunks()
        self._text = ""
        self._position = 0
        self.line = 1

    @property
    def place(self) -> str:
        return f"{self._name}, line {self.line}"

    def skip_space(self) -> bool:
        """Moves to the next character that counts, and says whether there is one."""
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._move_to(len(self._text))
            if not self._read_more():
                return False
        self._move_to(found.start())
        return True

    def take(self, character: str) -> bool:
        is_next = self.skip_space() and self._text[self._position] == character
        if is_next:
            self._position += 1
        return is_next

    def value(self) -> Any:
        value, end = self._decoded()
        text, start = self._text, self._position
        brackets = text.count("[", start, end) + text.count("{", start, end)
        require_shallow(value, brackets, f"{self.place}: it")
        self._move_to(end)
        return value

    def _decoded(self) -> tuple[Any, int]:
        while True:
            try:
                return _decode_one(self._text, self._position)
            except json.JSONDecodeError as error:
                # A chunk ends with a line, so never inside a string or a number.
                if error.pos < len(self._text) or not self._read_more():
                    raise self._invalid(error) from None
            except RecursionError:
                raise past_the_limit("nesting", f"{self.place}: it") from None
            except ValueError:
                raise past_the_limit("integer_digits", f"{self.place}: an integer") from None

    def _invalid(self, error: json.JSONDecodeError) -> BadFileError:
        # A line that lacks its closing brace is only found out on the next one.
        later = error.lineno - 1 - error.doc.count("\n", 0, self._position)
        seen = f" at line {self.line + later}," if later else " at"
        problem = f"not valid JSON{seen} column {error.colno}: {error.msg.removesuffix(' at')}"
        return BadFileError(f"{self.place}: {problem}")

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Doubles what is held of a long value, so that it is not parsed once for each chunk."""
        held = len(self._text) - self._position
        added: list[str] = []
        require_within("unpacked_file_bytes", held, f"{self.place}: it")
        for chunk in self._chunks:
            added.append(chunk)
            held -= len(chunk)
            if held <= 0:
                break
        if added:
            self._text, self._position = "".join([self._text[self._position :], *added]), 0
        return bool(added)


def _nesting_depth(value: Any) -> int:
    level = [value]
    depth = 0
    while level := [node for node in level if isinstance(node, list | dict)]:
        members = (node.values() if isinstance(node, dict) else node for node in level)
        level = [member for node in members for member in node]
        depth += 1
    return depth
