"""Adds the events of a cycle's run, checking that they fit together."""

import math
from collections import Counter
from collections.abc import Container, Iterable

from driftloop import messages
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.limits import require_within
from driftloop_server.runs import predictions
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.ids import ChainId, Modality, Route
from driftloop_server.runs.run import RunRecord


def add(run: RunRecord, event: messages.Event) -> None:
    match event.WhichOneof("event"):
        case "task":
            if (task := event.task.task).id in run.tasks:
                raise BadFileError(f"the task {task.id[:80]!r} comes twice")
            run.tasks.add(task.id, event.task)
            run.test_counts[task.id] = len(task.tests)
            if event.task.set_aside_reason:
                run.set_aside[task.id] = event.task.set_aside_reason
            run.asked_tests[task.id] = sorted(set(event.task.asked_tests))
            if max(event.task.asked_tests, default=-1) >= len(task.tests):
                raise BadFileError("`asked_tests` names a test that the task lacks")
            run.unguessed_tests[task.id] = list(event.task.unguessed_tests)
            run.omitted_chains[task.id] = event.task.omitted_chains
        case "prediction":
            predictions.add(run, event.prediction)
        case "replayed":
            _check_replayed(run, replayed := event.replayed)
            run.replayed.setdefault(replayed.baseline_sha256, {})[replayed.task_id] = replayed
        case "look":
            if not run.look.task_count <= event.look.task_count <= len(run.tasks):
                raise BadFileError("the look does not fit the tasks before it")
            run.look, run.looked_at = event.look, list(run.tasks)[: event.look.task_count]
        case "step":
            step = event.step
            chain = chain_id(step)
            tests, due = _test_count(run, step.task_id), run.steps.count(chain)
            if step.index != due:
                raise BadFileError(f"this is step {step.index}, where step {due} should be")
            if step.HasField("execution") and len(step.execution.tests) != tests:
                raise BadFileError(f"the step lacks a result for each of its task's {tests} tests")
            # A step is a task's context and a reply, in a message of at most 4 MiB.
            require_within("task_bytes", len(step.content.encode()), "`content`")
            run.steps.append(chain, step)
            run.errors.pop(chain, None)  # a resumed run has tried the chain again
        case "chain_finished":
            _check_chain(run, event.chain_finished)
            run.chains[chain_id(event.chain_finished)] = event.chain_finished
            run.errors.pop(chain_id(event.chain_finished), None)
        case "chain_error":
            _test_count(run, event.chain_error.task_id)
            run.errors[chain_id(event.chain_error)] = event.chain_error
            run.chains.pop(chain_id(event.chain_error), None)


def require_whole(run: RunRecord) -> None:
    _drop_unfinished_look(run)
    _drop_unjudged(run)
    expected = run.started.chains_per_task * run.summary.task_count
    expected -= sum(run.omitted_chains[id_] for id_ in run.tasks if id_ not in run.set_aside)
    if len(run.chains.keys() | run.errors.keys()) != expected:
        raise BadFileError(f"{run.name} has {len(run.chains)} of its {expected} finished chains")
    if lacking := predictions.tasks_lacking_answers(run):
        raise BadFileError(f"{run.name} lacks an answer to a question of {min(lacking)[:80]!r}")


def keep_finished(run: RunRecord) -> int:
    """Drops each task that lacks a chain or an answer, and counts those that have all."""
    _drop_unfinished_look(run)
    _drop_unjudged(run)
    counts = Counter(key.task_id for key in run.chains.keys() | run.errors.keys())
    counts.update(run.omitted_chains)
    finished = {id_ for id_ in run.tasks if counts[id_] == run.started.chains_per_task}
    finished -= run.set_aside.keys() | predictions.tasks_lacking_answers(run)
    run.tasks.keep(lambda id_: id_ in finished or id_ in run.set_aside)
    _keep_work_on(run, finished)
    return len(finished)


def _drop_unfinished_look(run: RunRecord) -> None:
    """Leaves a sweep's run with the tasks of its finished looks, which are a fair sample."""
    if looked_at := set(run.looked_at):
        run.tasks.keep(looked_at.__contains__)
        run.asked_tests = {id_: run.asked_tests[id_] for id_ in looked_at}
        _keep_work_on(run, looked_at)


def _drop_unjudged(run: RunRecord) -> None:
    """Sets aside each task of which the sandbox could not judge a program."""
    if unjudged := run.unjudged:
        run.set_aside |= unjudged
        run.asked_tests |= {id_: [] for id_ in unjudged}
        _keep_work_on(run, run.tasks.keys() - unjudged.keys())


def _keep_work_on(run: RunRecord, ids: Container[str]) -> None:
    run.steps.keep(lambda key: key.task_id in ids)
    run.predictions.keep(lambda key: key.task_id in ids)
    run.statuses = {key: each for key, each in run.statuses.items() if key.task_id in ids}
    run.chains = {key: chain for key, chain in run.chains.items() if key.task_id in ids}
    run.errors = {key: error for key, error in run.errors.items() if key.task_id in ids}


def chain_id(part: messages.Step | messages.ChainFinished | messages.ChainError) -> ChainId:
    return from_message(ChainId, part)


def _test_count(run: RunRecord, task_id: str) -> int:
    if task_id not in run.test_counts:
        raise BadFileError(f"no earlier line has the task {task_id[:80]!r}")
    return run.test_counts[task_id]


def _check_chain(run: RunRecord, chain: messages.ChainFinished) -> None:
    tests = _test_count(run, chain.task_id)
    text_points, code_points = _count_points(chain, run.started.cycles)
    code = chain.code_similarity, chain.passed, chain.tree_similarity, chain.tree_equal
    if (
        len(chain.text_similarity) != text_points
        or any(len(series) != code_points for series in code)
        or len(chain.output_match) != max(0, code_points - 1)
        or (chain.first_copy > 1 and not chain_id(chain).route.describes_code)
        or any(loss.test >= tests for loss in chain.losses)
        or not _are_shares([chain.text_similarity, chain.output_match, chain.entailment, *code])
    ):
        raise BadFileError("the chain's scores do not fit its run")


def _count_points(chain: messages.ChainFinished, cycles: int) -> tuple[int, int]:
    """Returns how many texts and how many programs of the chain are scored."""
    key = chain_id(chain)
    plan = key.plan(cycles)
    if key.route is Route.UNTIL_FAILURE and chain.losses and not chain.HasField("failure"):
        plan = plan[: chain.losses[0].index + 1]
        return plan.count(Modality.TEXT), plan.count(Modality.CODE)
    texts, programs = (key.step_indices(modality, cycles) for modality in Modality)
    return len(texts), len(programs)


def _check_replayed(run: RunRecord, replayed: messages.Replayed) -> None:
    _test_count(run, replayed.task_id)
    for sums in (replayed.writing, replayed.describing):
        are_divergences = all(0 <= nats < math.inf for nats in (sums.nats, *sums.token_nats))
        if not are_divergences or sums.agreeing > sums.tokens:
            raise BadFileError("these sums cannot be those of a replay")


def require_steps(run: RunRecord, chain: messages.ChainFinished) -> None:
    needed = max((loss.index for loss in chain.losses), default=0)
    if run.steps.count(chain_id(chain)) <= needed:
        raise BadFileError(f"no earlier line has step {needed} of this chain")


def _are_shares(all_series: Iterable[Iterable[float]]) -> bool:
    return all(0 <= score <= 1 for series in all_series for score in series)
