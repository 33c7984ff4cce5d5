"""Scores recorded chains again, from a run file or from another tool's file."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.core.records import located, read_records
from driftloop_server.core.task import Task
from driftloop_server.core.words import FINISH_IT
from driftloop_server.experiments import requests, task_sets
from driftloop_server.experiments.cycle import events, outside_chains, streaming
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.identity_chain import (
    is_identity_chain,
    read_identity_chains,
)
from driftloop_server.experiments.cycle.step_sources import OPEN_END, RecordedSteps
from driftloop_server.experiments.session import Session
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.ids import Modality, Route
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import Kind, RunRecord, is_greedy
from driftloop_server.tasks.validation import validate_task

# These fields of `started` are filled in anew, and the others are carried over.
_ANEW = {"encoder", "entailer", "sandbox", "resumed", "starts", "task_count"}
_MOST_OPEN_ENDS = 0.02  # two tools judge about one program in a hundred differently


class RescoringExperiment:
    """This replays a recording in place of a model."""

    def __init__(self, request: messages.ScoreChainsRequest, file: File, session: Session) -> None:
        """`file` takes the place of the request's, which may have come in parts."""
        self._session, self._entailment = session, request.entailment
        _, first = next(read_records(file), ("", {}))
        if outside_chains.needs_tasks(first):
            self._read_outside(request, file)
        elif request.HasField("task_set") or request.HasField("cycles"):
            raise BadFileError(
                f"--tasks and --cycles are for chains that lack their tests, and {file.name} does "
                "not begin as those do, with `task_id` and `steps`"
            )
        elif is_identity_chain(first):
            self._read_identity_chains(file)
        else:
            self._read_run(file)

    def _read_outside(self, request: messages.ScoreChainsRequest, file: File) -> None:
        if not request.HasField("task_set"):
            raise BadFileError(f"the chains in {file.name} have no tests. Give those with --tasks")
        cycles = requests.at_least_one(request, "cycles", 1) if request.HasField("cycles") else None
        tasks = task_sets.read_task_set(request.task_set)
        self._study, self._steps = outside_chains.read_outside_chains(file, tasks, cycles)
        started = messages.Started(
            model=messages.ModelInfo(alias=outside_chains.name_model(file)),
            task_set=task_sets.resolved(request.task_set, None),
            stops_at_failure=bool(self._study.until_failure),
        )
        self._recorded = RunRecord(file.name, started)

    def _read_identity_chains(self, file: File) -> None:
        tasks, steps, cycles = read_identity_chains(file)
        self._study = Study(tasks=tasks, starts=[Modality.TEXT], cycles=cycles)
        self._steps = RecordedSteps(steps.__getitem__, greedy=False)
        started = messages.Started(model=messages.ModelInfo(alias=file.name))
        self._recorded = RunRecord(file.name, started)

    def _read_run(self, file: File) -> None:
        self._recorded = run = _read_chains(file)
        with located(file.name):
            self._study = _recorded_study(run)
        self._steps = RecordedSteps(
            events.step_reader(run, self._study.parallel),
            is_greedy(run.started),
            {chain: error.reason for chain, error in run.errors.items()},
            events.answer_reader(run),
            run.started.removes_quotes,
        )

    async def prepare(self) -> None:
        recorded = {field.name: value for field, value in self._recorded.started.ListFields()}
        written_by = messages.Started(**{name: recorded[name] for name in recorded.keys() - _ANEW})
        self._run = await streaming.admit_study(
            self._session, self._study, self._steps, written_by, entailment=self._entailment
        )
        self._session.tally.add_unused(self._recorded.unused_tokens)

    async def estimate(self) -> messages.CostEstimate:
        return messages.CostEstimate()

    async def run(self) -> messages.Summary:
        answers = self._recorded.pilot_answers.values()
        summary = await streaming.run_study(self._session, self._run, answers)
        if not self._recorded.started.looks:  # a sweep's first look has only whole chains
            self._require_few_open_ends(summary)
        return summary

    def _require_few_open_ends(self, summary: messages.Summary) -> None:
        """Chains that stop while they pass are left out, and many of those would bias the rest."""
        open_ends = [error for error in summary.errors if error.reason == OPEN_END]
        chains = summary.task_count * len(self._study.chain_ids(""))
        if open_ends and summary.error_total > _MOST_OPEN_ENDS * chains:
            raise BadFileError(
                f"{self._recorded.name}: {summary.error_total} of {chains} chains stop before "
                f"round trip {self._study.cycles} although nothing in them fails, such as that of "
                f"{open_ends[0].task_id}. Complete them, or give --cycles that all have"
            )


def _read_chains(file: File) -> RunRecord:
    run = read_run(file)
    if run.kind != Kind.CYCLE:
        advice = ". `driftloop rtce score` takes it" if run.kind == Kind.RTCE else ""
        raise BadFileError(f"{file.name} holds no chains, as its kind is {run.kind}{advice}")
    if run.summary.partial and not (run.chains or run.statuses):
        raise BadFileError(f"{run.name} has no finished task. {FINISH_IT}")
    return run


def _recorded_study(run: RunRecord) -> Study:
    chains = run.chains.keys() | run.errors.keys()
    study = from_message(
        Study,
        run.started,
        tasks=_StoredTasks(run),
        set_aside=run.set_aside,
        asked_tests=run.asked_tests,
        unguessed_tests=run.unguessed_tests,
        until_failure={key.task_id for key in chains if key.route is Route.UNTIL_FAILURE},
        partial=run.summary.partial,
        has_writer=run.started.HasField("writer"),
        has_describer=run.started.HasField("describer"),
    )
    study.require_valid()
    for task in study.tasks:
        with located(f"task {task.id[:80]}"):
            validate_task(replace(task, code=task.code or "pass"))  # IdentityChain's have none
    return study


class _StoredTasks(Collection[Task]):
    """This reads a run's tasks from disk as they are needed."""

    def __init__(self, run: RunRecord) -> None:
        self._tasks = run.tasks

    def __iter__(self) -> Iterator[Task]:
        return (from_message(Task, checked.task) for checked in self._tasks.values())

    def __len__(self) -> int:
        return len(self._tasks)

    def __contains__(self, task: object) -> bool:
        return any(task == each for each in self)
