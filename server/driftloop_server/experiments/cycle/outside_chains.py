"""Reads chains that another tool recorded without their tests, in our plain format or EvaLooop's.

A plain chain's programs are read as a model's replies are. EvaLooop's run exactly as written, as
they did there.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.language import MaskedTask, Masking, Unusable, UnusableReplyError
from driftloop_server.core.limits import require_within
from driftloop_server.core.records import Fields, located, read_records
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.chain import Step, require_recordable
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.step_sources import RecordedSteps
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.tasks.samples import TaskIds


class _PlainStep(Fields):
    text: str | None = None
    code: str | None = None


class _PlainChain(Fields):
    task_id: str
    steps: list[_PlainStep]


class _EvaLooopCycle(Fields):
    code_output: str
    summary_output: str = ""


class _EvaLooopChain(Fields):
    task_id: str
    initial_prompt: str
    cycles: list[_EvaLooopCycle]


class _Recorded(NamedTuple):
    place: str
    task_id: str
    steps: list[Step]


@dataclass(frozen=True)
class _Replies(RecordedSteps):
    """This finds the program in each recorded reply, which may have a fence or another name."""

    def origin(self, masked: MaskedTask, chain: ChainId) -> Step:
        return _with_its_program(super().origin(masked, chain), masked)

    async def translate(
        self, masked: MaskedTask, chain: ChainId, previous: Step, modality: Modality
    ) -> Step:
        return _with_its_program(await super().translate(masked, chain, previous, modality), masked)


def needs_tasks(first: Mapping[str, Any]) -> bool:
    """Tells these formats from the others by a file's first record."""
    return "steps" in first or _is_evalooop(first)


def name_model(file: File) -> str:
    return re.sub(r"(?i)\.jsonl?(\.gz)?$", "", file.name)


def read_outside_chains(
    file: File, tasks: Sequence[Task], cycles: int | None
) -> tuple[Study, RecordedSteps]:
    """Returns the study that the chains amount to, without the tasks that have none.

    Unless all are whole and equally long, each ends at its first program that fails.
    """
    ids = TaskIds([task.id for task in tasks])
    chains: dict[ChainId, list[Step]] = {}
    counts = Counter[tuple[str, Modality]]()
    is_verbatim = False
    for place, record in read_records(file):
        is_verbatim = _is_evalooop(record)
        for each in _read_evalooop(record, file) if is_verbatim else [_read_plain(record, place)]:
            with located(each.place):
                way = ids.find(each.task_id), each.steps[0].modality
            chains[ChainId(*way, repeat=counts[way])] = each.steps
            counts[way] += 1
            require_within("chains", len(chains), "the number of chains")
    if not chains:
        raise BadFileError(f"{file.name} holds no chains")
    programs = (sum(step.modality is Modality.CODE for step in each) for each in chains.values())
    cycles = cycles or max(1, max(programs) - 1)
    recorded = {task_id for task_id, _ in counts}
    require_within("cycles", cycles, "`cycles`")
    are_whole = all(len(steps) >= len(key.plan(cycles)) for key, steps in chains.items())
    study = Study(
        tasks=[task for task in tasks if task.id in recorded],
        starts=[start for start in Modality if any(key.start is start for key in chains)],
        repeats=max(counts.values()),
        cycles=cycles,
        masking=Masking.NONE,
        until_failure=() if are_whole else recorded,
    )
    study.require_valid()
    with located(file.name):
        _require_equal_counts(study, counts)
    source = RecordedSteps if is_verbatim else _Replies
    return study, source(lambda key: chains[key.whole], greedy=False)


def _require_equal_counts(study: Study, counts: Counter[tuple[str, Modality]]) -> None:
    [((fullest, its_start), _)] = counts.most_common(1)
    for task in study.tasks:
        for start in study.starts:
            if counts[task.id, start] < study.repeats:
                raise BadFileError(
                    f"{fullest} has {study.repeats} from {its_start}, but {task.id} has "
                    f"{counts[task.id, start]} from {start}. Each task needs as many chains from "
                    "each start that the file has"
                )


def _is_evalooop(record: Mapping[str, Any]) -> bool:
    """Its file is one object, which has the chains by their number of cycles."""
    return bool(record) and all(
        count.isdecimal() and isinstance(chains, list) for count, chains in record.items()
    )


def _read_evalooop(record: Mapping[str, Any], file: File) -> Iterator[_Recorded]:
    for count, chains in record.items():
        for number, given in enumerate(chains, start=1):
            with located(place := f'{file.name}, chain {number} under "{count}"'):
                chain = _EvaLooopChain.model_validate(given if isinstance(given, dict) else {})
                written = [(Modality.TEXT, _unquote(chain.initial_prompt))]
                for cycle in chain.cycles:
                    written.append((Modality.CODE, cycle.code_output))
                    written.append((Modality.TEXT, _unquote(cycle.summary_output)))
                steps = _number_steps(written)
            yield _Recorded(place, chain.task_id, steps)


def _unquote(docstring: str) -> str:
    return docstring.strip().removeprefix('"""').removesuffix('"""')


def _read_plain(record: Mapping[str, Any], place: str) -> _Recorded:
    with located(place):
        chain = _PlainChain.model_validate(record)
        written = []
        for index, step in enumerate(chain.steps):
            if step.text is not None and step.code is None:
                written.append((Modality.TEXT, step.text))
            elif step.code is not None and step.text is None:
                written.append((Modality.CODE, step.code))
            else:
                raise BadFileError(f"`steps[{index}]` must have either `text` or `code`")
        return _Recorded(place, chain.task_id, _number_steps(written))


def _number_steps(written: Sequence[tuple[Modality, str]]) -> list[Step]:
    require_within("cycles", len(written) // 2 - 1, "its length")
    steps = []
    for index, (modality, content) in enumerate(written):
        require_recordable(content, f"step {index}")
        if content.strip():
            is_text = modality is Modality.TEXT
            steps.append(Step(index, modality, content.strip() if is_text else content))
        else:
            lack = Unusable.NO_TEXT if modality is Modality.TEXT else Unusable.NO_CODE
            steps.append(Step(index, modality, "", lack))
    if len(steps) < 2 or steps[0].failure:
        raise BadFileError("a chain needs the text or code that it began with, and another step")
    for earlier, step in pairwise(steps):
        if earlier.modality is step.modality:
            raise BadFileError(
                f"steps {earlier.index} and {step.index} are both {step.modality}. Text and code "
                "must take turns"
            )
    return steps


def _with_its_program(step: Step, masked: MaskedTask) -> Step:
    if step.modality is Modality.TEXT or step.failure:
        return step
    try:
        return replace(step, content=masked.extract_code(step.content))
    except UnusableReplyError as error:
        return replace(step, content="", failure=error.status)
