"""Reads samples as human-eval, EvalPlus, HumanEval-X and bigcode-evaluation-harness write them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import Fields, as_record, located, read_values

_NUMBERED = re.compile(r"(?:(\w+)/)?(\d{1,9})(?:\.0)?")
# The same task has these prefixes in different releases. MBPP's own file has none.
_FAMILIES = {"python": "humaneval", "": "mbpp"}


@dataclass(frozen=True)
class Sample:
    """A completion continues the task's prompt. A solution is a whole program."""

    task_id: str
    source: str
    is_completion: bool


class _SampleFields(Fields):
    task_id: str
    solution: str | None = None
    completion: str | None = None
    generation: str | None = None  # HumanEval-X's name for a completion


def read_samples(file: File, task_ids: Sequence[str], limit: int | None = None) -> list[Sample]:
    """Reads the samples of those tasks, which are in their file's order.

    A file of lists has no ids, so it must have one list for each task, or for the first `limit`.
    """
    require_within("solutions", file.fewest_records(), "the number of samples")
    ids, samples, lists = TaskIds(task_ids), list[Sample](), 0
    for place, value in read_values(file, _SampleFields.model_fields):
        if isinstance(value, list):
            lists += 1
            found = _read_list(value, task_ids[lists - 1], place) if lists <= len(task_ids) else []
        else:
            found = [_read_record(as_record(value, place), ids, place)]
        with located(place):
            for sample in found:
                size = len(sample.source.encode(errors="replace"))
                require_within("program_bytes", size, "the sample")
        samples += found
        require_within("solutions", len(samples), "the number of samples")
    if lists and lists != len(task_ids) and not (limit and limit <= lists < len(task_ids)):
        raise BadFileError(
            f"{file.name} has {lists} lists of samples and no ids, but there are {len(task_ids)} "
            "tasks. Give the file of just its tasks or, if they are the first ones, a --limit"
        )
    if not samples:
        raise BadFileError(f"{file.name} holds no samples")
    return samples


def _read_list(programs: list[Any], task_id: str, place: str) -> list[Sample]:
    if not all(isinstance(program, str) for program in programs):
        raise BadFileError(f"{place}: expected a list of programs, each a string")
    return [Sample(task_id, program, is_completion=False) for program in programs]


def _read_record(record: dict[str, Any], ids: "TaskIds", place: str) -> Sample:
    with located(place):
        fields = _SampleFields.model_validate(record)
        # A table has every column in every row, so an empty one gives way to another.
        completion = fields.completion or fields.generation or ""
        if fields.solution is None and fields.completion is None and fields.generation is None:
            raise BadFileError("`completion` or `solution` is missing")
        is_completion = fields.solution is None or (not fields.solution and bool(completion))
        source = completion if is_completion else fields.solution or ""
        return Sample(ids.find(fields.task_id), source, is_completion)


class TaskIds:
    def __init__(self, task_ids: Sequence[str]) -> None:
        # An accent may be one character in one file and two in the other.
        self._exact = {normalize(form, id_): id_ for form in ("NFC", "NFD") for id_ in task_ids}
        self._exact |= {id_: id_ for id_ in task_ids}
        self._by_number = defaultdict[int, list[tuple[str, str]]](list)
        for id_ in task_ids:
            if found := _NUMBERED.fullmatch(id_):
                self._by_number[int(found[2])].append((_family(found[1]), id_))

    def find(self, given: str) -> str:
        """Returns the task's own id. It takes `1` for `Mbpp/1`, and `Mbpp/1` for `1`."""
        if known := self._exact.get(given) or self._exact.get(given.strip()):
            return known
        found = _NUMBERED.fullmatch(given.strip())
        matches = []
        if found:
            prefix, number = found[1], int(found[2])
            for family, id_ in self._by_number.get(number, ()):
                if not prefix or _family(prefix) == family:
                    matches.append(id_)
        if len(matches) > 1:
            raise BadFileError(f"the id {given!r} could be {' or '.join(matches[:3])}")
        if not matches:
            raise BadFileError(f"there is no task with the id {given[:80]!r}")
        return matches[0]


def _family(prefix: str | None) -> str:
    name = (prefix or "").lower()
    return _FAMILIES.get(name, name)
