"""Converts the experiments' types to messages."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import StrEnum
from importlib.metadata import version
from itertools import islice
from typing import Any

from driftloop import messages
from driftloop_sandbox import Result
from driftloop_server.core.backend import Backend, Prompt, Reply
from driftloop_server.core.language import Unusable
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.execution.check import Totals, Verdict
from driftloop_server.execution.prepared_tests import Execution, Flaw
from driftloop_server.experiments.cycle.design import Study
from driftloop_server.experiments.usage import Tally
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs.run import FORMAT_VERSION

VERSION = version("driftloop")
_MAX_LINE = 300
# These keep a message within the 4 MiB that a client takes.
_MAX_SET_ASIDE = 500
_BYTES_OF_REASONING = 1 << 20
_BYTES_OF_LINES, _BYTES_PRINTED = 500_000, 2_000_000  # for all the tests of a program


def plain(value: Any) -> Any:
    """Converts a value to what a message's constructor takes.

    It serves types whose names and fields match the proto's.
    """
    if isinstance(value, StrEnum):
        kind = "Status" if isinstance(value, Unusable | Flaw) else type(value).__name__
        return f"{kind.upper()}_{value.name}"
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(member) for key, member in value.items()}
    return [plain(member) for member in value] if isinstance(value, list | tuple) else value


def task(source: Task) -> messages.Task:
    """Converts a task.

    It leaves out the default language, so that the task equals its copy in any older run file.
    """
    language = None if source.language == DEFAULT_LANGUAGE else source.language
    task_fields = plain(source) | {"language": language}
    del task_fields["official_prompt"], task_fields["official_test"]
    return messages.Task(**task_fields)


def model_info(alias: str, backend: Backend | None) -> messages.ModelInfo:
    provenance = plain(backend.provenance) if backend else {}
    return messages.ModelInfo(alias=alias, loaded=backend is not None, **provenance)


def encoder_info(encoder: OnDemand[Any]) -> messages.EncoderInfo:
    if not (loaded := encoder.loaded):
        return messages.EncoderInfo(name=encoder.name)
    return messages.EncoderInfo(name=encoder.name, **plain(loaded.provenance))


def started(study: Study) -> messages.Started:
    """Returns a study's `started` message, without the models, the scorers and the sandbox."""
    return messages.Started(
        format_version=FORMAT_VERSION,
        version=VERSION,
        masking=plain(study.masking),
        cycles=study.cycles,
        starts=plain(study.starts),
        repeats=study.repeats,
        task_count=len(study.tasks),
        controls=study.controls,
        questions=study.questions,
        examples_removed=study.examples_removed,
        language="" if study.language == DEFAULT_LANGUAGE else study.language,
        via=study.via,
        chains_per_task=len(study.chains_of("")),
    )


def execution(run: Execution, *, with_printed: bool = False) -> messages.Execution:
    tests = [_test_result(result, len(run.results), with_printed) for result in run.results]
    return messages.Execution(passed=run.passed, status=plain(run.status), tests=tests)


def generation(prompt: Prompt, reply: Reply) -> messages.Generation:
    return messages.Generation(
        prompt=plain(prompt),
        reply=reply.text,
        prompt_tokens=reply.prompt_tokens,
        reply_tokens=reply.tokens,
        cached=reply.cached,
        hardware=reply.hardware,
        worker=reply.worker,
        truncated=reply.truncated,
        reasoning=_within(reply.reasoning, _BYTES_OF_REASONING),
        reasoning_tokens=reply.reasoning_tokens,
        exchange=plain(reply.exchange),
    )


def totals(tally: Tally) -> dict[str, Any]:
    """Returns the fields of a summary that say what its replies used, and who gave them."""
    usage = plain(tally.usage) if tally.usage.requests else None
    return {"usage": usage, "served": plain(tally.served), "refused_fields": tally.refused_fields}


def stopped(tally: Tally) -> messages.Event:
    """Returns the last event of a run that reached its limit of tokens."""
    return messages.Event(summary=messages.Summary(partial=True, stopped=True, **totals(tally)))


def check_result(verdict: Verdict) -> messages.CheckResponse:
    result = messages.CheckResult(
        task_id=verdict.task_id,
        passed=verdict.passed,
        status=plain(verdict.status),
        detail=one_line(verdict.detail),
        tests=plain(verdict.tests),
        rescued=verdict.rescued,
    )
    return messages.CheckResponse(result=result)


def check_summary(found: Totals) -> messages.CheckResponse:
    summary = messages.CheckSummary(
        passed_count=found.passed_count,
        count=found.count,
        metrics=plain(found.metrics),
        metrics_as_written=plain(found.metrics_as_written),
        rescued_count=found.rescued_count,
        **set_aside(found.set_aside),
        tasks_without_samples=found.tasks_without_samples,
    )
    return messages.CheckResponse(summary=summary)


def set_aside(reasons: Mapping[str, str]) -> dict[str, Any]:
    """Returns a summary's `set_aside`, which lists only the first tasks, and `set_aside_total`."""
    listed = islice(reasons.items(), _MAX_SET_ASIDE)
    return {
        "set_aside": [messages.SetAside(task_id=id_, reason=one_line(why)) for id_, why in listed],
        "set_aside_total": len(reasons),
    }


def _test_result(result: Result, tests: int, with_printed: bool) -> messages.TestResult:
    room = _BYTES_OF_LINES // (2 * tests)
    return messages.TestResult(
        status=plain(result.status),
        value=one_line(str(result.value), room) if result.value else None,
        detail=one_line(result.detail, room),
        printed=_within(result.printed, _BYTES_PRINTED // tests) if with_printed else "",
    )


def one_line(text: str, most_bytes: int = 4 * _MAX_LINE) -> str:
    return _within(text if len(text) <= _MAX_LINE else text[: _MAX_LINE - 3] + "...", most_bytes)


def _within(text: str, most_bytes: int) -> str:
    """Cuts the text to `most_bytes`, and escapes lone surrogates.

    A program can make those, and protobuf refuses them.
    """
    data = text.encode(errors="backslashreplace")
    data = data if len(data) <= most_bytes else data[: most_bytes - 3] + b"..."
    return data.decode(errors="ignore")
