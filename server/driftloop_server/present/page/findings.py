"""Lists the functions that a study lost, and how."""

from collections.abc import Sequence
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.present.page.chains import copy_in
from driftloop_server.present.results.survival import (
    FailedProgram,
    find_failure,
    is_lost_to_a_copy,
    list_cycles,
)
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import RunRecord

MOST_SHOWN = 25  # in full, on a page. The others are named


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
        for key in list_cycles(run, Modality.CODE):
            if (key.task_id, run.name) not in found and (finding := find_failure(run, key)):
                found[key.task_id, run.name] = finding
    return sorted(found.values(), key=_place)


def copies(runs: Sequence[RunRecord]) -> list[Copy]:
    """Lists, once for each run, the functions whose round trip says nothing, as it copied them."""
    found: dict[tuple[str, str], Copy] = {}
    for run in runs:
        for key in list_cycles(run, Modality.CODE):
            task = run.tasks[key.task_id].task
            if is_lost_to_a_copy(run, key):
                step = copy_in(run, key)
                copy = Copy(task, run.name, step.with_quotes or step.content)
                found.setdefault((task.id, run.name), copy)
    return sorted(found.values(), key=_place)


def unwritable(runs: Sequence[RunRecord]) -> list[FailedProgram]:
    """Lists the functions whose docstring led to no passing program in any run.

    Each comes with the program that came nearest. A function for which no run wrote a program at
    all says nothing of its docstring, and is left out.
    """
    chains = [(run, key) for run in runs for key in list_cycles(run, Modality.TEXT)]
    written = {key.task_id for run, key in chains if run.chains[key].passed[0]}
    failures = (find_failure(run, key) for run, key in chains if key.task_id not in written)
    with_programs = (each for each in failures if each and each.loss.step.HasField("execution"))
    # Of the failures of one task, the last is kept, which passed the most tests.
    nearest = {each.task.id: each for each in sorted(with_programs, key=_tests_passed)}
    return sorted(nearest.values(), key=_place)


def _tests_passed(finding: FailedProgram) -> int:
    return sum(each.status == messages.STATUS_PASSED for each in finding.loss.step.execution.tests)


def _place(finding: FailedProgram | Copy) -> tuple[bool, str, int]:
    """Puts wrappers and deprecated names last."""
    return bool(finding.task.marks), finding.task.defined_at.file, finding.task.defined_at.line
