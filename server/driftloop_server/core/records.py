"""Reads the records of a JSON, JSON Lines, Parquet, Arrow or CSV file, each with its place."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.calls import checkpoint
from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.core.files import COLUMNAR_MARKS, File
from driftloop_server.core.json_values import json_values
from driftloop_server.core.tables import columnar_rows, csv_rows

_CSV_NAME = re.compile(r"(?i)\.[ct]sv(\.gz)?$")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# numpy prints a list without commas, and Python would join its strings into one.
_MEMBER_BEFORE_ANOTHER = re.compile(rf"({_STRING}|\}})(\s+(?=['\"{{]))?", re.DOTALL)


class Fields(BaseModel):
    """Each format's record extends this class.

    Fields that it does not name are ignored, and ids may be numbers. A table may hold a list as
    text, and may hold a field that is left out as a null or an empty cell.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _from_cells(cls, record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        record = {name: value for name, value in record.items() if value is not None}
        for name in record.keys() & cls.model_fields:
            annotation = cls.model_fields[name].annotation
            value = record[name]
            kinds = {get_origin(kind) or kind for kind in (annotation, *get_args(annotation))}
            is_list = bool(kinds & {list, tuple})
            if value == "" and (is_list or kinds & {float, bool}):
                del record[name]
            elif is_list and isinstance(value, str):
                record[name] = _parse_list(value)
        return record


def read_values(file: File, known: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yields each row or top-level JSON value, with its place, such as `tasks.csv, line 3`.

    `known` has names of fields, by which a CSV file's header is told from a title.
    """
    if file.starts_with(*COLUMNAR_MARKS):
        return ((f"{file.name}, row {number}", row) for number, row in columnar_rows(file))
    values = csv_rows(file, known) if _CSV_NAME.search(file.name) else json_values(file)
    return ((f"{file.name}, line {line}", value) for line, value in values)


def read_records(
    file: File, string_as: str = "", known: Collection[str] = ()
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each record, with its place. A bare string stands for the field `string_as`."""
    for place, value in read_values(file, known):
        yield (
            place,
            as_record({string_as: value} if string_as and isinstance(value, str) else value, place),
        )


def as_record(value: Any, place: str) -> dict[str, Any]:
    """Returns the value without its null fields, which count as left out."""
    if not isinstance(value, dict):
        raise BadFileError(f"{place}: expected a JSON object, in braces")
    return {key: field for key, field in value.items() if field is not None}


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


def _parse_list(cell: str) -> Any:
    """Reads a list as JSON, Python or numpy writes it. Other text is left to be refused."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)

    def add_comma(found: re.Match[str]) -> str:
        member, gap_before_another = found.groups()
        return member + "," if gap_before_another else member

    with_commas = _MEMBER_BEFORE_ANOTHER.sub(add_comma, cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return evaluate_literal(with_commas)
    return cell
