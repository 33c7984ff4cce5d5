"""Converts answers to the verdict's questions to their messages and back."""

from driftloop import messages
from driftloop_server.experiments.cycle.predictions import Prediction, Status
from driftloop_server.experiments.cycle.step_sources import Asked
from driftloop_server.rpc import from_proto, to_proto


def prediction_message(made: Prediction) -> messages.Prediction:
    prompt, reply = made.prompt, made.reply
    return messages.Prediction(
        **to_proto.plain(made.question.id),
        call=made.question.call,
        expected=str(made.question.expected),
        status=to_proto.plain(made.status),
        value=to_proto.one_line(str(made.value)) if made.value else "",
        generation=to_proto.generation(prompt, reply) if prompt and reply else None,
        error=to_proto.one_line(made.error),
        unused_tokens=made.unused_tokens,
    )


def answer_of(message: messages.Prediction) -> Asked | str:
    """Returns the prompt and the reply, which are judged again, or the reason why there is none."""
    made = message.generation
    is_truncated = message.status == messages.STATUS_TRUNCATED
    return message.error or (
        from_proto.prompt(made.prompt),
        from_proto.reply(made, truncated=is_truncated),
    )


def status_of(number: int) -> Status:
    return from_proto.member(Status, number, "a prediction's status")
