"""Makes the messages that several experiments record, within the sizes that a client takes."""

import re
from collections.abc import Mapping
from itertools import islice

from driftloop import messages
from driftloop_sandbox import Result
from driftloop_server.core.backend import Backend, Prompt, Reply
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task, Test
from driftloop_server.execution.prepared_tests import Execution
from driftloop_server.runs.conversion import from_message, to_message

_MAX_LINE = 300
_RAISED_BY = re.compile(r"(?m)^raised_by\(lambda: (.*)\)\Z")
_ERRORS = re.compile(r"returned ('\w+'|None), expected ('\w+'|None)")
_EFFECT = re.compile(r"returned (.*), expected (.*), at \['(raised|result|state)'\](.*)")
_BYTES_OF_AN_ERROR = 1500  # it travels twice in a call's trailers, which clients cap at 8 KB
# These keep a message within the 4 MiB that a client takes.
_MAX_SET_ASIDE = 500
_BYTES_OF_REASONING = 1 << 20
_BYTES_OF_LINES, _BYTES_PRINTED = 500_000, 2_000_000  # for all the tests of a program


def task_message(task: Task) -> messages.Task:
    return to_message(messages.Task, task, language=language_field(task.language))


def language_field(language: str) -> str | None:
    """A message leaves the default language out."""
    return None if language == DEFAULT_LANGUAGE else language


def model_info(alias: str, backend: Backend | None) -> messages.ModelInfo:
    if backend is None:
        return messages.ModelInfo(alias=alias)
    return to_message(messages.ModelInfo, backend.provenance, alias=alias, loaded=True)


def generation_message(prompt: Prompt | None, reply: Reply | None) -> messages.Generation | None:
    if prompt is None or reply is None:
        return None
    return to_message(
        messages.Generation,
        reply,
        prompt=prompt,
        reply=reply.text,
        reply_tokens=reply.tokens,
        reasoning=_within(reply.reasoning, _BYTES_OF_REASONING),
    )


def read_generation(made: messages.Generation) -> tuple[Prompt, Reply]:
    reply = from_message(Reply, made, text=made.reply, tokens=made.reply_tokens)
    return from_message(Prompt, made.prompt), reply


def execution_message(run: Execution, *, with_printed: bool = False) -> messages.Execution:
    tests = [_test_result(result, len(run.results), with_printed) for result in run.results]
    return to_message(messages.Execution, passed=run.passed, status=run.status, tests=tests)


def set_aside_fields(reasons: Mapping[str, str]) -> dict[str, object]:
    """Returns a summary's `set_aside`, which lists only the first tasks, and `set_aside_total`."""
    listed = islice(reasons.items(), _MAX_SET_ASIDE)
    return {
        "set_aside": [messages.SetAside(task_id=id_, reason=one_line(why)) for id_, why in listed],
        "set_aside_total": len(reasons),
    }


def one_line(text: str, most_bytes: int = 4 * _MAX_LINE) -> str:
    return _within(text if len(text) <= _MAX_LINE else text[: _MAX_LINE - 3] + "...", most_bytes)


def _test_result(result: Result, tests: int, with_printed: bool) -> messages.TestResult:
    room = _BYTES_OF_LINES // (2 * tests)
    return to_message(
        messages.TestResult,
        status=result.status,
        value=one_line(str(result.value), room) if result.value else None,
        detail=one_line(result.detail, room),
        printed=_within(result.printed, _BYTES_PRINTED // tests) if with_printed else "",
    )


def _within(text: str, most_bytes: int) -> str:
    """Cuts the text to `most_bytes`, and escapes lone surrogates.

    A program can make those, and protobuf refuses them.
    """
    data = text.encode(errors="backslashreplace")
    data = data if len(data) <= most_bytes else data[: most_bytes - 3] + b"..."
    return data.decode(errors="ignore")


def format_call(test: Test | messages.Test, name: str) -> str:
    """Returns the test as source, in which the function has that name."""
    if source := test.script or test.expression:
        source = _RAISED_BY.sub(r"\1", source)
        return re.sub(r"\beffects_of\(candidate\)|\bcandidate\b", name, source)
    return f"{name}({test.input})"


def describe_failure(test: Test | messages.Test, detail: str) -> str:
    """Puts into words a difference in what `effects_of` or `raised_by` gives."""
    if _RAISED_BY.search(test.expression) and (found := _ERRORS.fullmatch(detail)):
        return _describe_errors(*found.groups())
    found = _EFFECT.fullmatch(detail)
    if not found or "effects_of(" not in test.expression:
        return detail
    got, expected, part, place = found.groups()
    if part == "raised":
        return _describe_errors(got, expected)
    if part == "state":
        return f"left {got} in the state{place}, expected {expected}"
    return f"returned {got}{f' in {place}' if place else ''}, expected {expected}"


def _describe_errors(*classes: str) -> str:
    got, expected = ("no error" if each == "None" else each.strip("'") for each in classes)
    return f"raised {got}, expected {expected}"


def error_message(error: ServiceError) -> messages.CallError:
    return messages.CallError(reason=error.reason, message=_within(str(error), _BYTES_OF_AN_ERROR))
