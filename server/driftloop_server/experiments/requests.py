"""Reads the parts that several requests share, with defaults filled in and limits checked."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from google.protobuf.message import Message

from driftloop import messages
from driftloop_server.core.backend import Backend, Sampling
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.language import Language
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.languages import LANGUAGES
from driftloop_server.runs.conversion import from_message
from driftloop_server.runs.reader import read_run
from driftloop_server.runs.run import RunRecord
from driftloop_server.tasks.validation import validate_tests

T = TypeVar("T")

_SAMPLING_RANGES = {
    "temperature": (0, 10),
    "min_p": (0, 1),
    "repeat_penalty": (0.1, 10),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
}


def given(message: Message, field: str, default: T) -> T:
    return getattr(message, field) if message.HasField(field) else default


def at_least_one(message: Message, field: str, default: int) -> int:
    if (value := given(message, field, default)) < 1:
        raise BadRequestError(f"`{field}` must be at least 1")
    return value


def file(message: messages.File) -> File:
    return File(message.name[:200] or "input", message.content)


def earlier_run(request: Any) -> RunRecord | None:
    return read_run(file(request.resume), to_resume=True) if _has(request, "resume") else None


def most_tokens(request: Message) -> int | None:
    is_limited = _has(request, "max_total_tokens")
    return at_least_one(request, "max_total_tokens", 1) if is_limited else None


def most_seconds(request: messages.RunSweepRequest | messages.RunVerdictRequest) -> float | None:
    if not request.HasField("max_minutes"):
        return None
    if not 0 < request.max_minutes < math.inf:
        raise BadRequestError(f"`max_minutes` must be above 0, not {request.max_minutes}")
    return 60 * request.max_minutes


def parallel(request: Message, most: int) -> int:
    return min(most, at_least_one(request, "parallel", most))


def language(name: str, field: str) -> Language:
    """Finds a language by its name, its title or an alias, in any case."""
    wanted = name.strip().lower() or DEFAULT_LANGUAGE
    for each in LANGUAGES:
        if wanted in (each.name, each.title.lower(), *each.aliases):
            return each
    known = ", ".join(each.name for each in LANGUAGES)
    raise BadRequestError(f"{field} must be one of {known}, not {name[:80]!r}")


def tests_as_task(
    request: messages.ExecuteRequest | messages.CompareCodeRequest | messages.MeasureRequest,
    code: str,
) -> Task:
    """Returns the request's tests as a task with no text, whose reference is `code`."""
    require_within("task_bytes", request.ByteSize(), "the request")
    chosen = language(request.language, "`language`")
    task = from_message(Task, request, id="", text="", code=code, language=chosen.name)
    validate_tests(chosen, task.entry_point, task.tests, task.tolerance)
    return task


def sampling(message: messages.Sampling, max_tokens: int = Sampling.max_tokens) -> Sampling:
    """`max_tokens` is the default for that field."""
    chosen = from_message(
        Sampling,
        message,
        recommended=False,  # `fitted` sets it, once the model is known
        max_tokens=at_least_one(message, "max_tokens", max_tokens),
        max_thinking_tokens=at_least_one(
            message, "max_thinking_tokens", Sampling.max_thinking_tokens
        ),
    )
    for name, (lowest, highest) in _SAMPLING_RANGES.items():
        if not lowest <= (value := getattr(chosen, name)) <= highest:
            raise BadRequestError(f"`{name}` must be from {lowest} to {highest}, not {value}")
    if not 0 < chosen.top_p <= 1:
        raise BadRequestError(f"`top_p` must be above 0 and at most 1, not {chosen.top_p}")
    require_within("max_tokens", chosen.max_tokens, "`max_tokens`")
    require_within("max_tokens", chosen.max_thinking_tokens, "`max_thinking_tokens`")
    require_within("template_bytes", len(chosen.system.encode()), "the system prompt")
    return chosen


def fitted(chosen: Sampling, request: Any, models: Iterable[Backend]) -> Sampling:
    """Fills in the defaults that depend on a model that thinks. `request` has the field `sampling`.

    It takes the sampling that the first such model recommends, and lowers the limit on reasoning
    to half of what a model's context has left for it.
    """
    asked = request.sampling
    thinkers = [model.provenance for model in models if model.provenance.will_think(chosen)]
    recommendations = [each.recommended_sampling for each in thinkers if each.recommended_sampling]
    is_left_open = asked.recommended or not request.HasField("sampling")
    if recommendations and is_left_open and not asked.temperature:
        given_names = {field.name for field, _ in asked.ListFields()}
        taken: dict[str, Any] = {
            n: value for n, value in recommendations[0] if n not in given_names
        }
        chosen = replace(chosen, **taken, recommended=bool(taken))
    rooms = [
        (known.context_tokens - 2 * chosen.max_tokens) // 2
        for known in thinkers
        if known.context_tokens
    ]
    if asked.HasField("max_thinking_tokens") or min(rooms, default=0) < 1:
        return chosen
    return replace(chosen, max_thinking_tokens=min(chosen.max_thinking_tokens, *rooms))


def sampled_like(
    request: messages.RunStudyRequest, started: messages.Started
) -> messages.RunStudyRequest:
    """Returns the request with the sampling of another run, whatever its own model recommends."""
    if not started.HasField("sampling"):
        return request
    alike = messages.RunStudyRequest()
    alike.CopyFrom(request)
    for name in ("temperature", "top_p", "top_k", "min_p", "repeat_penalty"):
        setattr(alike.options.sampling, name, getattr(started.sampling, name))
    alike.options.sampling.recommended = False
    return alike


def _has(request: Message, field: str) -> bool:
    return field in request.DESCRIPTOR.fields_by_name and request.HasField(field)
