"""Reads a file of recorded chains as a study that can be scored again."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.records import located, records_in
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.chain import Step
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.identity_chain import (
    is_identity_chain,
    read_identity_chains,
)
from driftloop_server.experiments.cycle.step_sources import Asked, RecordedSteps
from driftloop_server.experiments.cycle.wording import is_greedy
from driftloop_server.experiments.wording import FINISH_IT
from driftloop_server.rpc import from_proto
from driftloop_server.rpc.chain_messages import step_of
from driftloop_server.rpc.prediction_messages import answer_of
from driftloop_server.runs.ids import ChainId, Modality, QuestionId
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, Run
from driftloop_server.tasks.validation import validate_task


class Recorded(NamedTuple):
    study: Study
    step_source: RecordedSteps
    written_by: messages.Started
    pilot_answers: Sequence[messages.Prediction] = ()


def recording_in(file: File) -> Recorded:
    _, first = next(records_in(file), ("", {}))
    if not is_identity_chain(first):
        if (run := read_run(file)).kind is not Kind.CYCLE:
            advice = ". `driftloop rtce score` takes it" * (run.kind is Kind.RTCE)
            raise BadFileError(f"{file.name} holds no chains, as its kind is {run.kind}{advice}")
        if run.summary.partial and not run.chains:
            raise BadFileError(f"{run.name} has no finished task. {FINISH_IT}")
        with located(file.name):
            return _of_run(run)
    tasks, steps, cycles = read_identity_chains(file)
    study = Study(tasks=tasks, starts=[Modality.TEXT], cycles=cycles)
    written_by = messages.Started(model=messages.ModelInfo(alias=file.name))
    return Recorded(study, RecordedSteps(steps.__getitem__, greedy=False), written_by)


def _of_run(run: Run) -> Recorded:
    started = run.started
    options = messages.Options(
        cycles=started.cycles, sampling=started.sampling, masking=started.masking
    )
    request = messages.RunStudyRequest(
        starts=started.starts,
        repeats=started.repeats,
        controls=started.controls,
        via=started.via,
        options=options,
    )
    study = from_proto.study(request, _StoredTasks(run), Study.parallel)
    for task in study.tasks:
        with located(f"task {task.id[:80]}"):
            validate_task(replace(task, code=task.code or "pass"))  # IdentityChain's have none
    errors = {key: error.reason for key, error in run.errors.items()}
    kept = (
        "model",
        "describer",
        "sampling",
        "prompts",
        "runs_every_cycle",
        "tasks_sha256",
        "time",
        "pilot",
    )
    written_by = messages.Started(**{f.name: v for f, v in started.ListFields() if f.name in kept})
    study = replace(
        study,
        questions=started.questions,
        examples_removed=started.examples_removed,
        set_aside=run.set_aside,
        asked_tests=run.asked_tests,
        unused_tokens=run.unused_tokens,
        partial=run.summary.partial,
    )
    steps = RecordedSteps(
        steps_in(run, study.parallel), is_greedy(started), errors, answers_in(run)
    )
    return Recorded(study, steps, written_by, list(run.pilot_answers.values()))


def steps_in(run: Run, in_flight: int) -> Callable[[ChainId], list[Step]]:
    """Returns a function that reads a chain's steps from disk, and keeps those in flight."""
    keys = {key: key for key in run.steps}

    @lru_cache(maxsize=2 * in_flight)
    def steps_of(chain: ChainId) -> list[Step]:
        with located(run.name):
            return list(map(step_of, run.steps[keys[chain]])) if chain in keys else []

    return steps_of


def answers_in(run: Run) -> Callable[[QuestionId], Asked | str | None]:
    """Returns a function that reads the last recorded answer to a question from disk."""
    keys = {key: key for key in run.predictions}
    return lambda id_: answer_of(run.predictions[keys[id_]][-1]) if id_ in keys else None


class _StoredTasks(Collection[Task]):
    """This reads a run's tasks from disk as they are needed."""

    def __init__(self, run: Run) -> None:
        self._tasks = run.tasks

    def __iter__(self) -> Iterator[Task]:
        return (from_proto.task(checked.task) for checked in self._tasks.values())

    def __len__(self) -> int:
        return len(self._tasks)

    def __contains__(self, task: object) -> bool:
        return any(task == each for each in self)
