"""Defines tasks for Inspect AI, which finds them by entry point. A driftloop server scores them.

inspect eval driftloop/cycle --model openai/gpt-4o-mini -T suite=all
"""

import math
import os
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from google.protobuf.json_format import MessageToDict
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ContentReasoning, GenerateConfig, ModelUsage, get_model
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver

from driftloop import AsyncClient, Client, messages
from driftloop.base_client import DEFAULT_ADDRESS
from driftloop.file_parts import read_files

_CYCLE_SCORES = (
    *("pass_at_1", "round_trip_correctness", "loss_text", "loss_code", "drift_text", "drift_code"),
    *("test_output_match", "self_consistency", "strong_self_consistency"),
)
_RTCE_SCORES = (
    *("pass_at_1", "output", "input", "output_inverted", "input_inverted"),
    *("all_four", "chained_round_trip"),
)
_CYCLE_TOKENS = 512
_Run = Callable[[AsyncClient, TaskState], AsyncIterator[messages.Event]]


@task
def cycle(
    tasks: str | None = None,
    suite: str = "",
    cycles: int | None = None,
    server: str | None = None,
) -> Task:
    """Runs the cycle, with a sample for each task of the file `tasks` or of a built-in tier."""
    task_set = messages.TaskSet(file=read_files([tasks])[0] if tasks else None, suite=suite)
    with Client(_address(server)) as client:
        listed = {
            found.id: found
            for found in client.list_tasks(messages.ListTasksRequest(task_set=task_set))
        }

    def run(client: AsyncClient, state: TaskState) -> AsyncIterator[messages.Event]:
        one = messages.TaskSet(tasks=[listed[str(state.sample_id)]])
        request = messages.RunStudyRequest(task_set=one, options=messages.Options(cycles=cycles))
        return client.drive_study(request, partial(_answer, _CYCLE_TOKENS))

    return Task(
        [Sample(found.text, id=id_, target=found.code) for id_, found in listed.items()],
        solver=_driving(run, _address(server)),
        scorer=_scores(_CYCLE_SCORES),
        config=GenerateConfig(temperature=0, max_tokens=_CYCLE_TOKENS),
    )


@task
def rtce(
    codec: str | None = None,
    inputs: str | None = None,
    length: int = 0,
    rule: str = "strict",
    rounds: int = 0,
    blind: bool = False,
    server: str | None = None,
) -> Task:
    """Runs RoundTripCodeEval, with a sample for each item of the file `inputs` or the generator."""
    item_set = messages.ItemSet(
        codecs=[codec] if codec else [], files=read_files([inputs]) if inputs else [], length=length
    )
    judged = messages.Rule.Value(f"RULE_{rule.upper()}")
    with Client(_address(server)) as client:
        listed = client.list_items(messages.ListItemsRequest(item_set=item_set, rule=judged))

    def run(client: AsyncClient, state: TaskState) -> AsyncIterator[messages.Event]:
        one = messages.ItemSet(codecs=[state.metadata["codec"]], inputs=[state.metadata["text"]])
        request = messages.RunInversionRequest(
            item_set=one, rule=judged, rounds=rounds, blind=blind
        )
        return client.drive_inversion(request, partial(_answer, listed[0].max_tokens))

    samples = [
        Sample(
            repr(item.input),
            id=item.id,
            target=item.encoding,
            metadata={"codec": item.codec, "family": item.family, "text": item.input},
        )
        for item in (response.item for response in listed)
    ]
    return Task(
        samples,
        solver=_driving(run, _address(server)),
        scorer=_scores(_RTCE_SCORES, cluster="text"),
        config=GenerateConfig(temperature=0, max_tokens=listed[0].max_tokens),
    )


@solver(name="driving")
def _driving(run: _Run, address: str) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        async with AsyncClient(address) as client:
            # `started` states the server's default sampling, and Inspect's own is what was used.
            _, *events, last = [event async for event in run(client, state)]
        summary = last.summary
        if summary.errors:
            raise RuntimeError(f"a chain ended in an error: {summary.errors[0].reason}")
        scores = {
            group.task: group.metrics["pass_at_1"].value
            for group in summary.breakdowns
            if group.task
        }
        state.store.set(
            "scores", scores | {name: estimate.value for name, estimate in summary.metrics.items()}
        )
        state.store.set("set_aside", "".join(aside.reason for aside in summary.set_aside))
        state.store.set(
            "events", [MessageToDict(event, preserving_proto_field_name=True) for event in events]
        )
        return state

    return solve


def _scores(names: Sequence[str], cluster: str | None = None) -> Scorer:
    """Returns a scorer of the named metrics.

    A task that cannot judge a program scores NaN, which Inspect leaves out.
    """

    @scorer(name="driftloop", metrics={name: [mean(), stderr(cluster=cluster)] for name in names})
    def measured() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            if (scores := state.store.get("scores")) is None:
                # To leave it out would leave out just the chains that drift longest.
                raise RuntimeError("the sample reached a limit of Inspect's before its run ended")
            value = {name: scores.get(name, math.nan) for name in names}
            return Score(value=value, explanation=state.store.get("set_aside") or None)

        return score

    return measured()


async def _answer(task_tokens: int, question: messages.Question) -> messages.Completion:
    output = await (model := get_model()).generate(question.prompt.message)
    # Some providers never give a reason, and others give none for a fault.
    is_unexplained = not output.error and output.stop_reason == "unknown"
    usage = output.usage or ModelUsage()
    reasoning_tokens = usage.reasoning_tokens or 0
    is_at_limit = usage.output_tokens >= (model.config.max_tokens or task_tokens)
    truncated = output.stop_reason == "max_tokens" or (is_unexplained and is_at_limit)
    if (
        output.error
        or output.stop_reason in ("model_length", "content_filter")
        or not (truncated or output.completion.strip())
    ):
        raise RuntimeError(f"the provider gave no reply: {output.error or output.stop_reason}")
    parts = output.message.content if output.choices else ""
    return messages.Completion(
        reply=output.completion,
        truncated=truncated,
        prompt_tokens=usage.input_tokens,
        reply_tokens=max(0, usage.output_tokens - reasoning_tokens),
        reasoning="".join(
            part.reasoning
            for part in parts
            if isinstance(part, ContentReasoning) and not part.redacted
        ),
        reasoning_tokens=reasoning_tokens,
        served_model=output.model,
    )


def _address(server: str | None) -> str:
    return server or os.environ.get("DRIFTLOOP_SERVER") or DEFAULT_ADDRESS
