"""Reads IdentityChain's recorded chains: a prompt NL_0, then bodies PL_n and docstrings NL_n.

Their tasks have no reference. So that its figures can be reproduced, each program is put together
as IdentityChain runs it and is never repaired, and an `atol` of 0 allows floats no tolerance.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.language import MaskedTask, Program, Shape
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import Fields, located, read_records
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.chain import Step, require_recordable
from driftloop_server.languages.masked_text import masked_text
from driftloop_server.languages.python.language import Python
from driftloop_server.languages.python.signature import signature_from
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.tasks.formats.humaneval import IdentityChainTask
from driftloop_server.tasks.reader import validated

_MASK = "func"
_CONTRACT_LINE = re.compile(r"^.*# \$_CONTRACT_\$ *\n", re.MULTILINE)
_DOCSTRING = re.compile(r"(\"\"\"|''').*?\1", re.DOTALL)


@dataclass(frozen=True)
class _RecordedTask(MaskedTask):
    """In a recorded task, the first program keeps the function's own name and later ones do not."""

    def program(self, code: str) -> Program:
        masked = re.search(rf"^def {_MASK}\(", code, re.MULTILINE)
        return Program(code, _MASK if masked else self.task.entry_point)

    def written_part(self, code: str) -> str:
        entry = code[max(0, code.find(f"def {self.program(code).entry_point}(")) :]
        return self.language.without_headers(_DOCSTRING.sub("", _CONTRACT_LINE.sub("", entry)))

    def shape(self, code: str) -> Shape | None:
        name = self.program(code).entry_point
        return self.language.compute_shape(
            _CONTRACT_LINE.sub("", code), name, self.signature.given_names
        )


class _Record(Fields):
    function_signature: str
    contract: str = ""
    NL_0: str


def recorded_task(task: Task) -> MaskedTask:
    text = masked_text(task.text, {task.entry_point: _MASK})
    return _RecordedTask(
        Python(), task, text, "", signature_from(_MASK, f"def {_MASK}():", task.context)
    )


def is_identity_chain(record: dict[str, Any]) -> bool:
    return "NL_0" in record or "PL_0" in record


def read_identity_chains(file: File) -> tuple[list[Task], dict[ChainId, list[Step]], int]:
    """Returns the file's tasks, their chains, and the number of cycles."""
    sources, chains, cycles = [], {}, 0
    for place, record in read_records(file):
        with located(place):
            fields = _Record.model_validate(record)
            given = record | {"problem": fields.NL_0, "canonical_solution": ""}
            task = _as_recorded(IdentityChainTask.model_validate(given))
            length = len(list(takewhile(lambda n: f"PL_{n}" in record, count(1))))  # noqa: B023
            require_within("cycles", length, "its length")
            if length != (cycles := cycles or length) or not length:
                raise BadFileError(
                    f"`PL_{min(length, cycles) + 1}` must be in every chain or in none"
                )
            if any(test.output is None and not test.script for test in task.tests):
                raise BadFileError("a test has no `output`, and there is no reference to give one")
            steps = _numbered(_contents(record, fields, task, cycles))
        sources.append((place, task))
        chains[ChainId(task.id, Modality.TEXT)] = steps
    return [replace(task, code="") for task in validated(sources)], chains, cycles


def _as_recorded(fields: IdentityChainTask) -> Task:
    task = fields.task()
    exact = [replace(test, exact=test.exact or not fields.atol) for test in task.tests]
    return replace(task, tests=tuple(exact))


def _contents(record: dict[str, Any], fields: _Record, task: Task, cycles: int) -> Iterator[str]:
    yield recorded_task(task).text
    yield fields.NL_0 + fields.contract + _part(record, "PL_0")
    header = rf"(?m)^def {task.entry_point}\b"
    for n in range(1, cycles + 1):
        docstring, body = _part(record, f"NL_{n}"), _part(record, f"PL_{n}")
        # A run without masking shows in a body that calls itself by the function's own name.
        unmasked = f"{_MASK}(" not in docstring + body and re.search(
            rf"(?<![\w.]){task.entry_point}\(", body
        )
        signature = fields.function_signature
        signature = signature if unmasked else re.sub(header, f"def {_MASK}", signature)
        yield inspect.cleandoc(docstring.strip().removeprefix('"""').removesuffix('"""')).strip()
        yield signature + docstring + (fields.contract or "\n") + body


def _part(record: dict[str, Any], name: str) -> str:
    if not isinstance(value := record.get(name), str):
        raise BadFileError(f"`{name}` is missing, or is not a string")
    if value == "NA":
        raise BadFileError(f"`{name}` is NA, as after --pass_only, so its drift is not known")
    require_recordable(value, f"`{name}`")
    return value


def _numbered(contents: Iterable[str]) -> list[Step]:
    modalities = Modality.TEXT, Modality.CODE
    return [Step(index, modalities[index % 2], content) for index, content in enumerate(contents)]
