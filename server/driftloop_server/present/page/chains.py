"""Arranges each task's chains to be read: what was lost, at which step, and on which input."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from driftloop import messages
from driftloop_server.present.results.survival import LossView, is_lost_to_a_copy, loss_view
from driftloop_server.present.words import enum_words
from driftloop_server.runs.ids import ChainId, Modality, Route
from driftloop_server.runs.run import RunRecord

MAX_CHAINS = 3000
_MAX_DIFF_LINES = 2000  # matching takes quadratic time


@dataclass(frozen=True)
class ChainView:
    """`copy` is the description to which the chain was lost. It then has no `losses`."""

    title: str
    ending: str
    is_control: bool
    finished: messages.ChainFinished
    steps: Sequence[messages.Step]
    losses: Sequence[LossView]
    diff: Sequence[str]
    copy: messages.Step | None


def chains_by_task(run: RunRecord) -> Iterator[tuple[messages.Task, list[ChainView]]]:
    """Yields whole tasks until the page has `MAX_CHAINS`, as a browser could not open more."""
    keys = defaultdict[str, list[ChainId]](list)
    for key in sorted(run.chains):
        keys[key.task_id].append(key)
    shown = 0
    for task_id in run.tasks:
        if task_id in keys and shown < MAX_CHAINS:
            task = run.tasks[task_id].task
            shown += len(keys[task_id])
            yield task, [_view(run, key, task) for key in keys[task_id][:MAX_CHAINS]]


def copy_in(run: RunRecord, key: ChainId) -> messages.Step:
    steps = run.steps[key]
    return steps[min(run.chains[key].first_copy, len(steps) - 1)]


def _view(run: RunRecord, key: ChainId, task: messages.Task) -> ChainView:
    chain, steps = run.chains[key], run.steps.get(key, [])
    copy = copy_in(run, key) if is_lost_to_a_copy(run, key) else None
    losses = [] if copy else [loss_view(loss, steps[loss.index], task) for loss in chain.losses]
    diff = _diff_to_last_good(run, task, steps, losses[0].step) if losses else []
    title = _title(key)
    if run.started.repeats > 1:
        title += f", repeat {key.repeat + 1}"
    is_control = not key.route.is_a_cycle
    return ChainView(title, _ending(chain), is_control, chain, steps, losses, diff, copy)


def _title(key: ChainId) -> str:
    start = key.start
    return {
        Route.SAME_MODALITY: f"Control: {start} to {start}",
        Route.PARAPHRASE: "Control: code from a paraphrase",
        Route.SIGNATURE_ONLY: "Control: code from the signature alone",
        Route.WITHOUT_EXAMPLES: "Control: code from the text without its examples",
        Route.CROSS_LANGUAGE: "Through another language and back, by text",
        Route.TRANSLATION: "Control: translated directly and back",
        Route.REWRITE: "Control: the reference in another way",
        Route.WRITER_TEXT: "Control: the writer's code from the task's text",
        Route.WRITER_SIGNATURE: "Control: the writer's code from the signature alone",
        Route.WRITER_PARAPHRASE: "Control: the writer's code from a paraphrase",
        Route.WRITER_DESCRIPTION: "Control: the writer's code from a description",
        Route.UNTIL_FAILURE: f"From {start}, until a program fails",
    }.get(key.route, f"From {start}")


def _ending(chain: messages.ChainFinished) -> str:
    if chain.HasField("failure"):
        failure = enum_words(messages.Status, chain.failure)
        return f"ended by a reply that could not be used ({failure})"
    if not chain.HasField("orbit"):
        return ""
    if chain.orbit.period == 1:
        return f"a fixed point from cycle {chain.orbit.first_cycle}"
    return f"an orbit of {chain.orbit.period} cycles from cycle {chain.orbit.first_cycle}"


def _diff_to_last_good(
    run: RunRecord, task: messages.Task, steps: Sequence[messages.Step], broken: messages.Step
) -> list[str]:
    """Compares the first broken program with the one before it, or else with the reference."""
    if not broken.content or broken.language:  # it has a language if that is not the task's own
        return []
    earlier = [s for s in steps[: broken.index] if s.HasField("execution") and not s.language]
    from_code = ChainId(task.id, Modality.CODE, route=Route.UNTIL_FAILURE)
    if from_code not in run.steps:
        from_code = from_code.whole
    if earlier:
        before = earlier[-1].content
    elif from_code in run.steps:
        before = run.steps[from_code][0].content  # the reference, masked as the model saw it
    else:
        before = task.code
    old, new = before.splitlines(), broken.content.splitlines()
    if not old or len(old) + len(new) > _MAX_DIFF_LINES:
        return []
    return list(difflib.unified_diff(old, new, lineterm=""))[3:]  # without its headers
