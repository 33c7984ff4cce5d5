"""Lists every operation, from the tables beside this file. All of them are model-written."""

import tomllib
from importlib import resources
from typing import Any

from driftloop_server.tasks.generator.operation import (
    DICTIONARY,
    NUMBER,
    TEXT,
    TRUTH,
    Operation,
    ValueKind,
)
from driftloop_server.tasks.generator.operations import each
from driftloop_server.tasks.generator.operations.machines import MACHINES

_TABLES = "numbers", "strings", "idioms", "lists", "words", "dictionaries", "pairs", "conditions"


def _read_operation(name: str, entry: dict[str, Any]) -> Operation:
    fields = {"instruction": f"find {entry['phrase']}", **entry}
    *takes, _, gives = fields.pop("signature").upper().split()
    fields.pop("on_each", None)
    if bounds := fields.pop("range", None):
        fields["parameters"] = range(bounds[0], bounds[1] + 1)
    kinds = tuple(ValueKind[kind] for kind in takes)
    return Operation(name=name, takes=kinds, gives=ValueKind[gives], **fields)


def _read_tables() -> list[Operation]:
    """Returns the tables' operations, and those that apply them to the items of a list."""
    operations = []
    for table in _TABLES:
        source = (resources.files(__name__) / f"{table}.toml").read_text("utf-8")
        for name, entry in tomllib.loads(source).items():
            operations.append(operation := _read_operation(name, entry))
            if entry.get("on_each"):
                operations.append(each.mapped(operation))
            elif operation.gives is TRUTH and operation.takes in ((NUMBER,), (TEXT,)):
                operations += each.selecting(operation)
    return operations


def _is_easy(operation: Operation) -> bool:
    is_on_scalars = {*operation.takes} <= {NUMBER, TEXT}
    return is_on_scalars and operation.gives is not DICTIONARY and operation not in MACHINES


_READ = _read_tables()
CONDITIONS = tuple(operation for operation in _READ if operation.gives is TRUTH)
OPERATIONS = (*(operation for operation in _READ if operation.gives is not TRUTH), *MACHINES)
EASY = tuple(filter(_is_easy, OPERATIONS))
BY_NAME = {operation.name: operation for operation in OPERATIONS}
