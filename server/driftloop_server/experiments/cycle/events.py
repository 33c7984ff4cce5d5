"""Converts what happens in a study to its events, and recorded events back."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import assert_never

from driftloop import messages
from driftloop_server.core.language import Unusable
from driftloop_server.core.records import located
from driftloop_server.experiments.cycle.chain import ChainError, Step
from driftloop_server.experiments.cycle.predictions import Asked, Prediction
from driftloop_server.experiments.cycle.scoring import Chain, ScoredStep
from driftloop_server.experiments.cycle.step_sources import Token
from driftloop_server.experiments.cycle.study import CheckedTask, Event
from driftloop_server.experiments.cycle.summary import Summary
from driftloop_server.runs import records
from driftloop_server.runs.conversion import enum_member, from_message, to_message
from driftloop_server.runs.ids import ChainId, QuestionId
from driftloop_server.runs.records import one_line
from driftloop_server.runs.run import RunRecord

_MAX_ERRORS = 500  # keeps the summary within 4 MiB


def event_message(happened: Event) -> messages.Event:
    match happened:
        case CheckedTask(task, reason, asked_tests, unguessed_tests, omitted_chains):
            checked = messages.TaskChecked(
                task=records.task_message(task),
                set_aside_reason=one_line(reason),
                asked_tests=asked_tests,
                unguessed_tests=unguessed_tests,
                omitted_chains=omitted_chains,
            )
            return messages.Event(task=checked)
        case ScoredStep():
            return messages.Event(step=_step_message(happened))
        case Token():
            return messages.Event(token=to_message(messages.Token, happened.chain, happened))
        case Chain():
            finished = to_message(messages.ChainFinished, happened.id, happened)
            return messages.Event(chain_finished=finished)
        case ChainError():
            return messages.Event(chain_error=_error_message(happened))
        case Prediction():
            return messages.Event(prediction=prediction_message(happened))
    assert_never(happened)


def prediction_message(made: Prediction) -> messages.Prediction:
    return to_message(
        messages.Prediction,
        made.question.id,
        made,
        call=made.question.call,
        expected=str(made.question.expected),
        value=one_line(str(made.value)) if made.value else "",
        generation=records.generation_message(made.prompt, made.reply),
        first_try=records.generation_message(made.prompt, made.first_try),
        error=one_line(made.error),
    )


def summary_message(summary: Summary) -> messages.Summary:
    return to_message(
        messages.Summary,
        summary,
        **records.set_aside_fields(summary.set_aside),
        errors=[_error_message(error) for error in summary.errors[:_MAX_ERRORS]],
        error_total=len(summary.errors),
    )


def read_step(message: messages.Step) -> Step:
    """Reads what the model wrote. The scores are left out, since they are computed again."""
    step = from_message(Step, message)
    if not message.content and message.status != messages.STATUS_DESCRIBED:
        step = replace(step, failure=enum_member(Unusable, messages.Status, message.status))
    if not message.HasField("generation"):
        return step
    prompt, reply = records.read_generation(message.generation)
    return replace(step, prompt=prompt, reply=reply)


def read_answer(message: messages.Prediction) -> Asked | str:
    """Returns the prompt and the reply, which are judged again, or the reason why there is none."""
    if message.error:
        return message.error
    asked = Asked(*records.read_generation(message.generation))
    if not message.HasField("first_try"):
        return asked
    return asked._replace(first_try=records.read_generation(message.first_try)[1])


def step_reader(run: RunRecord, in_flight: int) -> Callable[[ChainId], list[Step]]:
    """Returns a function that reads a chain's steps from disk, and keeps those in flight."""

    @lru_cache(maxsize=2 * in_flight)
    def read(chain: ChainId) -> list[Step]:
        with located(run.name):
            return list(map(read_step, run.steps.get(chain, [])))

    return read


def answer_reader(run: RunRecord) -> Callable[[QuestionId], Asked | str | None]:
    """Returns a function that reads the last recorded answer to a question from disk."""
    return lambda id_: read_answer(run.predictions[id_][-1]) if id_ in run.predictions else None


def _step_message(scored: ScoredStep) -> messages.Step:
    step, run = scored.step, scored.execution
    return to_message(
        messages.Step,
        scored.chain,
        step,
        scored.score,
        status=(run.status if run else step.failure) or messages.STATUS_DESCRIBED,
        execution=records.execution_message(run) if run else None,
        generation=records.generation_message(step.prompt, step.reply),
        language=scored.language,
    )


def _error_message(error: ChainError) -> messages.ChainError:
    return to_message(messages.ChainError, error.id, error, reason=one_line(error.reason))
