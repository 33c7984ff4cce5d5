"""Finds what keeps two runs from being measurements of the same thing, or parts of one run."""

import hashlib
import json
from collections.abc import Iterator, Mapping

from driftloop import messages
from driftloop_server.core.secrets import redacted_json
from driftloop_server.runs.run import Kind, Run


def differences(first: Run, second: Run) -> str:
    """Says how two runs differ in kind, design or tasks, or returns "" if they do not."""
    if first.kind is not second.kind:
        return f"{first.name} is of the kind {first.kind}, and {second.name} of {second.kind}"
    one, other = _language(first.started), _language(second.started)
    if one != other:  # the prompts and the tasks then differ too, which says no more
        return "".join(_differing(one, other, first.name, second.name))
    kinds = _design_differences, _thinking_differences, _task_differences
    return "; ".join(found for kind in kinds for found in kind(first, second))


def resume_differences(earlier: Run, now: messages.Started) -> list[str]:
    """Names each setting in which a request differs from the run that it is to continue."""
    request = Run("this request", now)
    if earlier.kind is not request.kind:
        return [f"{earlier.name} is of the kind {earlier.kind}"]
    one, other = _identity(earlier.started), _identity(now)
    if not earlier.started.sampling.thinking and not (now.model.thinks or now.describer.thinks):
        one |= {name: other[name] for name in other if "thinking" in name}  # it is older than they
    own = _differing(one, other, earlier.name, request.name)
    return [*own, *_design_differences(earlier, request)]


def _identity(started: messages.Started) -> dict[str, object]:
    """Returns what two runs may differ in and still be compared, but not be joined."""
    found: dict[str, object] = {
        "sampling `seed`": started.sampling.seed,
        "`thinking`": messages.Thinking.Name(started.sampling.thinking),
        "`max_thinking_tokens`": started.sampling.max_thinking_tokens,
        "the sandbox": started.sandbox.kind or "kernel",
        "`controls`": started.controls,
        "`questions`": started.questions,
        "`entailment`": started.HasField("entailer"),
        "the number of tasks": started.task_count or started.inversion.item_count,
        "the model's `deterministic`": not started.runs_every_cycle,
    }
    for role in ("model", "describer"):
        model: messages.ModelInfo = getattr(started, role)
        weights = f"{model.quantization} {model.weights_sha256[:12]}".strip()
        found[f"the {role}"] = weights or model.endpoint_model or model.alias
        found[f"the {role}'s adapter"] = model.adapter_sha256[:12]
        found[f"the {role}'s build"] = model.build
        found[f"the {role}'s --endpoint-field"] = _redacted(model.endpoint_fields)
    for role in ("encoder", "entailer"):
        found[f"the {role}"] = getattr(started, role).weights_sha256[:12]
    return found


def _redacted(fields: str) -> str:
    """A stored run may show values that are hidden today."""
    try:
        return redacted_json(json.loads(fields))
    except (ValueError, RecursionError):
        return fields


def _differing(
    one: Mapping[str, object], other: Mapping[str, object], first: str, second: str
) -> Iterator[str]:
    for name in one:
        if one[name] != other[name]:
            shown = ["unset" if value == "" else value for value in (one[name], other[name])]
            yield f"{name} is {shown[0]} in {first} and {shown[1]} in {second}"


def _thinking_differences(first: Run, second: Run) -> Iterator[str]:
    """Two models may differ in whether they think, but not in what they were told and allowed."""
    one, other = (run.started.sampling for run in (first, second))
    have_thought = [bool(run.summary.usage.reasoning_tokens) for run in (first, second)]
    if any(have_thought) and one.thinking != other.thinking:
        names = [{"`thinking`": messages.Thinking.Name(each.thinking)} for each in (one, other)]
        yield from _differing(names[0], names[1], first.name, second.name)
    if all(have_thought):
        limits = [{"`max_thinking_tokens`": each.max_thinking_tokens} for each in (one, other)]
        yield from _differing(limits[0], limits[1], first.name, second.name)


def _design_differences(first: Run, second: Run) -> Iterator[str]:
    """Yields each setting or prompt that differs between the runs.

    The seed may differ, since another seed is another sample of the same thing.
    """
    yield from _differing(_design(first.started), _design(second.started), first.name, second.name)
    both_controlled = first.started.controls and second.started.controls
    both_asked = first.is_in_pilot or (first.started.questions and second.started.questions)
    more = *("paraphrase", "rewrite") * both_controlled, *["ask"] * both_asked
    for name in ("write", "describe", *more):
        if getattr(first.started.prompts, name) != getattr(second.started.prompts, name):
            yield f"their {name} prompts differ"
    for kind in ("inversion", "probe"):
        if len({getattr(run.started, kind).prompts_sha256 for run in (first, second)}) > 1:
            yield "their prompts differ"


def _language(started: messages.Started) -> dict[str, object]:
    return {"the language": started.language or "python"}


def _design(started: messages.Started) -> dict[str, object]:
    inversion = started.inversion
    switches = "samples", "rounds", "steered", "blind", "direct"
    return {
        "sampling `temperature`": started.sampling.temperature,
        "sampling `top_p`": started.sampling.top_p,
        "sampling `max_tokens`": started.sampling.max_tokens,
        **_language(started),
        "`via`": started.via,
        "`repeats`": started.repeats,
        "`cycles`": started.cycles,
        "`starts`": " and ".join(map(messages.Modality.Name, started.starts)),
        "`masking`": messages.Masking.Name(started.masking),
        "`cpu_seconds`": started.sandbox.cpu_seconds,
        "`memory_mib`": started.sandbox.memory_mib,
        "`rule`": messages.Rule.Name(inversion.rule),
        "`tasks`": ", ".join(inversion.tasks),
        **{f"`{name}`": getattr(inversion, name) for name in switches},
    }


def _task_differences(first: Run, second: Run) -> Iterator[str]:
    one, other = _tasks(first), _tasks(second)
    for ids, problem in (
        (one.keys() - other.keys(), f"only {first.name} ran"),
        (other.keys() - one.keys(), f"only {second.name} ran"),
        (
            {id_ for id_ in one.keys() & other.keys() if one[id_] != other[id_]},
            "content differs in",
        ),
    ):
        if ids:
            noun = "tasks" if first.kind is Kind.CYCLE else "items"
            more = f" and {len(ids) - 3} more" * (len(ids) > 3)
            yield f"{problem} the {noun} {', '.join(id_[:80] for id_ in sorted(ids)[:3])}{more}"


def _tasks(run: Run) -> dict[str, object]:
    """Returns the content of each task or item that was run, by name.

    An RTCE item is named by its text, since its id depends on the order of a file.
    """
    items = (run.items[key.item_id] for key in run.attempts)
    return {
        **{f"{item.codec} {item.input!r}": item.encoding for item in items},
        **{id_: (item.task, item.input, [*item.outputs]) for id_, item in run.probed.items()},
        **{
            id_: hashlib.sha256(checked.task.SerializeToString(deterministic=True)).digest()
            for id_, checked in run.tasks.items()
            if not checked.set_aside_reason
        },
    }
