"""Fills in what a sweep's request leaves open: its study, its order of tasks and its looks."""

import hashlib
from functools import cache

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.comparison import is_of_survival
from driftloop_server.experiments.cycle.experiment import Shared
from driftloop_server.experiments.task_sets import read_task_set
from driftloop_server.runs.run import RunRecord
from driftloop_server.stats.rule import MOST_TASKS, plan_looks

_CYCLES = 2  # nine failures in ten come within so many


def fill_in_study(
    given: messages.RunStudyRequest, earlier: RunRecord | None
) -> messages.RunStudyRequest:
    """A sweep that continues an `earlier` run keeps the defaults with which that began."""
    study = messages.RunStudyRequest()
    study.CopyFrom(given)
    if not study.options.HasField("cycles"):
        study.options.cycles = earlier.started.cycles if earlier else _CYCLES
    tasks = study.task_set
    if tasks.tasks or tasks.suite or tasks.HasField("file") or tasks.HasField("generate"):
        return study
    if not earlier or earlier.is_in_pilot or earlier.started.HasField("pilot"):
        tasks.generate.count, tasks.generate.pilot = MOST_TASKS, True
    return study


def share_tasks(
    study: messages.RunStudyRequest, earlier: RunRecord | None, metric: str, *, all_tasks: bool
) -> Shared:
    """The looks of an `earlier` run stand, since the error rate is shared out among them."""
    task_set = study.task_set
    read = cache(lambda difficulty: read_task_set(task_set, difficulty))
    is_generated = task_set.HasField("generate")
    if task_set.generate.pilot:
        count = min(task_set.generate.count, task_set.limit or task_set.generate.count)
    else:
        count = len(read(None))
    looks = [count] if all_tasks else plan_looks(count)
    # The table of losses, which comes with the controls, reads the cycles of every task.
    stops_at_failure = len(looks) > 1 and is_of_survival(metric) and not study.controls
    if earlier:
        looks = list(earlier.started.looks) or [count]
        stops_at_failure = earlier.started.stops_at_failure
    if stops_at_failure and not is_of_survival(metric):
        raise BadRequestError(
            f"this sweep was begun for survival, so only its first {looks[0]} tasks measure "
            f"{metric[:80]}. Give its run files to `compare`, or sweep into another folder"
        )

    def read_in_order(difficulty: int) -> list[Task]:
        tasks = read(difficulty if task_set.generate.pilot else None)
        # Any first part of the generator's tasks is balanced, but a file may begin with easy ones.
        if is_generated or len(looks) == 1:
            return tasks
        return sorted(tasks, key=lambda task: hashlib.sha256(task.id.encode()).digest())

    return Shared(
        read_in_order,
        looks,
        removes_quotes=not earlier or earlier.removes_quotes,
        stops_at_failure=stops_at_failure,
    )
