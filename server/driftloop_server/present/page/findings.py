"""Finds what a study says of the user's own functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.present.page.chains import LossView, copy_in, is_lost_to_a_copy, loss_view
from driftloop_server.runs.ids import ChainId, Modality
from driftloop_server.runs.run import RunRecord


@dataclass(frozen=True)
class FailedProgram:
    """A finding is a program that failed, with the text that it was written from."""

    task: messages.Task
    run: str
    text: str
    loss: LossView


@dataclass(frozen=True)
class Copy:
    """A copy is a description that passed the code on, and did not explain it."""

    task: messages.Task
    run: str
    text: str


def has_own_code(runs: Sequence[RunRecord]) -> bool:
    return any(each.task.HasField("defined_at") for run in runs for each in run.tasks.values())


def lost_meanings(runs: Sequence[RunRecord]) -> list[FailedProgram]:
    """Lists, once for each run, the functions that a round trip from their own code broke."""
    found = {}
    for run in runs:
        for key in _cycles(run, Modality.CODE):
            if (key.task_id, run.name) not in found and (finding := _finding(run, key)):
                found[key.task_id, run.name] = finding
    return sorted(found.values(), key=_place)


def copies(runs: Sequence[RunRecord]) -> list[Copy]:
    """Lists, once for each run, the functions whose round trip says nothing, as it copied them."""
    found: dict[tuple[str, str], Copy] = {}
    for run in runs:
        for key in _cycles(run, Modality.CODE):
            task = run.tasks[key.task_id].task
            if task.HasField("defined_at") and is_lost_to_a_copy(run, key):
                step = copy_in(run, key)
                copy = Copy(task, run.name, step.with_quotes or step.content)
                found.setdefault((task.id, run.name), copy)
    return sorted(found.values(), key=_place)


def unwritable(runs: Sequence[RunRecord]) -> list[FailedProgram]:
    """Lists the functions whose docstring led to no passing program in any run.

    Each comes with the program that came nearest. A function for which no run wrote a program at
    all says nothing of its docstring, and is left out.
    """
    chains = [(run, key) for run in runs for key in _cycles(run, Modality.TEXT)]
    written = {key.task_id for run, key in chains if run.chains[key].passed[0]}
    failures = (_finding(run, key) for run, key in chains if key.task_id not in written)
    with_programs = (each for each in failures if each and each.loss.step.HasField("execution"))
    # Of the failures of one task, the last is kept, which passed the most tests.
    nearest = {each.task.id: each for each in sorted(with_programs, key=_tests_passed)}
    return sorted(nearest.values(), key=_place)


def _cycles(run: RunRecord, start: Modality) -> list[ChainId]:
    return sorted(key for key in run.chains if key.route.is_a_cycle and key.start == start)


def _finding(run: RunRecord, key: ChainId) -> FailedProgram | None:
    losses, task = run.chains[key].losses, run.tasks[key.task_id].task
    if not (losses and task.HasField("defined_at")) or is_lost_to_a_copy(run, key):
        return None
    steps = run.steps[key][: losses[0].index + 1]
    texts = [step.content for step in steps if step.modality == messages.MODALITY_TEXT]
    last_text = texts[-1] if texts else ""
    return FailedProgram(task, run.name, last_text, loss_view(losses[0], steps[-1], task))


def _tests_passed(finding: FailedProgram) -> int:
    return sum(each.status == messages.STATUS_PASSED for each in finding.loss.step.execution.tests)


def _place(finding: FailedProgram | Copy) -> tuple[str, int]:
    return finding.task.defined_at.file, finding.task.defined_at.line
