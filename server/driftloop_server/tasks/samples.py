"""Reads sample files, as human-eval and EvalPlus write them."""

from collections.abc import Collection
from dataclasses import dataclass
from unicodedata import normalize

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import Fields, File, located, records_in


@dataclass(frozen=True)
class Sample:
    """A sample is a completion, which continues the task's prompt, or else a whole program."""

    task_id: str
    source: str
    is_completion: bool


class _SampleFields(Fields):
    task_id: str
    solution: str | None = None
    completion: str | None = None


def read_samples(file: File, task_ids: Collection[str]) -> list[Sample]:
    require_within("solutions", file.fewest_records(), "the number of samples")
    # An accent may be one character in one file and two in the other. An exact match comes first.
    known = {normalize(form, id_): id_ for form in ("NFC", "NFD") for id_ in task_ids}
    known |= {id_: id_ for id_ in task_ids}
    samples = []
    for line, record in records_in(file):
        with located(f"{file.name}, line {line}"):
            fields = _SampleFields.model_validate(record)
            source = fields.completion if fields.solution is None else fields.solution
            if source is None:
                raise BadFileError("`completion` or `solution` is missing")
            if fields.task_id not in known:
                raise BadFileError(f"there is no task with the id {fields.task_id[:80]!r}")
            require_within("program_bytes", len(source.encode(errors="replace")), "the sample")
        samples.append(Sample(known[fields.task_id], source, is_completion=fields.solution is None))
        require_within("solutions", len(samples), "the number of samples")
    if not samples:
        raise BadFileError(f"{file.name} holds no samples")
    return samples
