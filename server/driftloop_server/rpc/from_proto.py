"""Converts requests to the experiments' types, with defaults filled in and limits checked."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import fields, replace
from enum import StrEnum
from typing import TypeVar

from google.protobuf.message import Message

from driftloop import messages
from driftloop_server.core.backend import Backend, Exchange, Prompt, Reply, Sampling, Thinking
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.language import Language, Masking
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import (
    DEFAULT_LANGUAGE,
    DEFAULT_TOLERANCE,
    Location,
    Task,
    Test,
    TestStrength,
)
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.languages import LANGUAGES
from driftloop_server.runs.ids import Modality
from driftloop_server.tasks.examples import has_examples
from driftloop_server.tasks.validation import validate_tests

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)


def member(kind: type[E], number: int, field: str, prefix: str = "") -> E:
    """Returns the member of our enum that has the same name as the proto's value `number`."""
    prefix = (prefix or kind.__name__).upper()
    names = {f"{prefix}_{option.name}": option for option in kind}
    for name, option in names.items():
        if getattr(messages, name) == number:
            return option
    raise BadRequestError(f"{field} must be {' or '.join(names)}")


def given(message: Message, field: str, default: T) -> T:
    return getattr(message, field) if message.HasField(field) else default


def file(message: messages.File) -> File:
    return File(message.name[:200] or "input", message.content)


def tests_in(request: messages.ExecuteRequest | messages.CompareCodeRequest, code: str) -> Task:
    """Returns the request's tests as a task with no text, whose reference is `code`."""
    require_within("task_bytes", request.ByteSize(), "the request")
    tests, language = (
        tuple(map(_test, request.tests)),
        language_called(request.language, "`language`"),
    )
    validate_tests(language, request.entry_point, tests, tolerance(request))
    return Task(
        id="",
        text="",
        code=code,
        entry_point=request.entry_point,
        tests=tests,
        tolerance=tolerance(request),
        language=language.name,
    )


def language_called(name: str, field: str) -> Language:
    """Finds a language by its name, its title or an alias, in any case."""
    wanted = name.strip().lower() or DEFAULT_LANGUAGE
    for language in LANGUAGES:
        if wanted in (language.name, language.title.lower(), *language.aliases):
            return language
    known = ", ".join(language.name for language in LANGUAGES)
    raise BadRequestError(f"{field} must be one of {known}, not {name[:80]!r}")


def tolerance(message: Message) -> float:
    return given(message, "tolerance", DEFAULT_TOLERANCE)


def study(request: messages.RunStudyRequest, study_tasks: Collection[Task], parallel: int) -> Study:
    options = request.options
    questions = request.questions or request.controls
    starts = {member(Modality, start, "a start") for start in request.starts}
    result = Study(
        tasks=study_tasks,
        starts=[start for start in Modality if start in starts or not starts],
        repeats=at_least_one(request, "repeats", Study.repeats),
        cycles=at_least_one(options, "cycles", Study.cycles),
        controls=request.controls,
        questions=questions,
        examples_removed=questions and has_examples(study_tasks),
        masking=member(Masking, options.masking or messages.MASKING_FUNCTIONS, "`masking`"),
        via=request.via and language_called(request.via, "`via`").name,
        parallel=min(parallel, at_least_one(request, "parallel", parallel)),
    )
    require_within("cycles", result.cycles, "`cycles`")
    require_within("repeats", result.repeats, "`repeats`")
    require_within("chains", len(result.tasks) * len(result.chains_of("")), "the number of chains")
    if result.repeats > 1 and not options.sampling.temperature:
        raise BadRequestError("greedy repeats are all the same. Set a temperature, or use 1 repeat")
    if len(languages := sorted({task.language for task in study_tasks})) > 1:
        raise BadRequestError(
            f"the tasks are in {' and '.join(languages)}. A study takes one language, so that its "
            "figures are about that one"
        )
    if result.via in languages:
        raise BadRequestError(f"`via` must be another language than the tasks' own, {result.via}")
    if result.controls and len(result.starts) == 1:
        raise BadRequestError("the controls need both starts")
    return result


def prompts(message: messages.Prompts, language: Language) -> Prompts:
    replaced = {field.name: prompt(template) for field, template in message.ListFields()}
    return replace(Prompts.defaults(language), **replaced)


def prompt(message: messages.Prompt) -> Prompt:
    return Prompt(message.message, message.prefill, tuple(message.stop))


def sampling(message: messages.Sampling, max_tokens: int = Sampling.max_tokens) -> Sampling:
    top_p = given(message, "top_p", Sampling.top_p)
    if not 0 <= message.temperature <= 10:
        raise BadRequestError(f"`temperature` must be from 0 to 10, not {message.temperature}")
    if not 0 < top_p <= 1:
        raise BadRequestError(f"`top_p` must be above 0 and at most 1, not {top_p}")
    max_tokens = at_least_one(message, "max_tokens", max_tokens)
    require_within("max_tokens", max_tokens, "`max_tokens`")
    thinking = member(Thinking, message.thinking or messages.THINKING_AUTO, "`thinking`")
    budget = at_least_one(message, "max_thinking_tokens", Sampling.max_thinking_tokens)
    require_within("max_tokens", budget, "`max_thinking_tokens`")
    return Sampling(
        temperature=message.temperature,
        top_p=top_p,
        max_tokens=max_tokens,
        seed=message.seed,
        thinking=thinking,
        max_thinking_tokens=budget,
    )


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


def most_tokens(request: messages.RunStudyRequest | messages.RunInversionRequest) -> int | None:
    is_limited = request.HasField("max_total_tokens")
    return at_least_one(request, "max_total_tokens", 1) if is_limited else None


def reply(made: messages.Generation, *, truncated: bool) -> Reply:
    """`truncated` serves for the oldest files, which show that only in a status."""
    exchange = {field.name: getattr(made.exchange, field.name) for field in fields(Exchange)}
    exchange["refused_fields"] = tuple(exchange["refused_fields"])
    return Reply(
        made.reply,
        given(made, "truncated", truncated),
        made.prompt_tokens,
        made.reply_tokens,
        made.cached,
        made.hardware,
        made.worker,
        made.reasoning,
        made.reasoning_tokens,
        Exchange(**exchange) if made.HasField("exchange") else None,
    )


def at_least_one(message: Message, field: str, default: int) -> int:
    if (value := given(message, field, default)) < 1:
        raise BadRequestError(f"`{field}` must be at least 1")
    return value


def task(message: messages.Task) -> Task:
    return Task(
        id=message.id,
        text=message.text,
        code=message.code,
        entry_point=message.entry_point,
        tests=tuple(map(_test, message.tests)),
        context=message.context,
        tolerance=tolerance(message),
        script_setup=message.script_setup,
        input_setup=message.input_setup,
        features=tuple(message.features),
        language=message.language or DEFAULT_LANGUAGE,
        defined_at=_part(message, "defined_at", Location),
        test_strength=_part(message, "test_strength", TestStrength),
    )


def _part(message: Message, name: str, kind: Callable[..., T]) -> T | None:
    """Converts a field whose message has the same fields as `kind`, or returns None if unset."""
    part = getattr(message, name)
    values = {field.name: getattr(part, field.name) for field in part.DESCRIPTOR.fields}
    return kind(**values) if message.HasField(name) else None


def _test(message: messages.Test) -> Test:
    output = message.output if message.HasField("output") else None
    return Test(
        message.input, output, message.facet, message.exact, message.script, message.expression
    )
