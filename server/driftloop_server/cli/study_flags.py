"""Turns the flags that describe a study into its request."""

from typing import Any

from driftloop import messages
from driftloop_server.cli import connection, task_flags
from driftloop_server.cli.prompt_file import prompts_in


def request(choices: dict[str, Any]) -> messages.RunStudyRequest:
    """Builds a request that names no model. It removes the values that it uses from `choices`."""
    start, masking, prompts = (choices.pop(name) for name in ("start", "masking", "prompts"))
    return messages.RunStudyRequest(
        task_set=task_flags.task_set(choices),
        stream_pilot=True,
        starts=[] if start == "both" else [messages.Modality.Value(f"MODALITY_{start.upper()}")],
        **{
            name: choices.pop(name)
            for name in ("repeats", "controls", "questions", "via", "max_total_tokens")
        },
        options=messages.Options(
            **{name: choices.pop(name) for name in ("cycles", "no_cache", "entailment")},
            masking=messages.Masking.Value(f"MASKING_{masking.upper()}"),
            prompts=prompts_in(prompts) if prompts else None,
            sampling=connection.sampling(choices),
        ),
    )
