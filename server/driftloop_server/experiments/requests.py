"""Reads the parts that several requests share, with defaults filled in and limits checked."""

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
    request: messages.ExecuteRequest | messages.CompareCodeRequest, code: str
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
        max_tokens=at_least_one(message, "max_tokens", max_tokens),
        max_thinking_tokens=at_least_one(
            message, "max_thinking_tokens", Sampling.max_thinking_tokens
        ),
    )
    if not 0 <= chosen.temperature <= 10:
        raise BadRequestError(f"`temperature` must be from 0 to 10, not {chosen.temperature}")
    if not 0 < chosen.top_p <= 1:
        raise BadRequestError(f"`top_p` must be above 0 and at most 1, not {chosen.top_p}")
    require_within("max_tokens", chosen.max_tokens, "`max_tokens`")
    require_within("max_tokens", chosen.max_thinking_tokens, "`max_thinking_tokens`")
    return chosen


def fitted(chosen: Sampling, asked: messages.Sampling, models: Iterable[Backend]) -> Sampling:
    """Lowers a default limit on reasoning to half of what a model's context has left for it."""
    rooms = [
        (known.context_tokens - 2 * chosen.max_tokens) // 2
        for known in (model.provenance for model in models)
        if known.context_tokens and known.will_think(chosen)
    ]
    if asked.HasField("max_thinking_tokens") or min(rooms, default=0) < 1:
        return chosen
    return replace(chosen, max_thinking_tokens=min(chosen.max_thinking_tokens, *rooms))


def _has(request: Message, field: str) -> bool:
    return field in request.DESCRIPTOR.fields_by_name and request.HasField(field)
