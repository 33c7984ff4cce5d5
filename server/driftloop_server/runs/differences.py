"""Finds what keeps two runs from being measurements of the same thing."""

import hashlib
from collections.abc import Iterator

from driftloop import messages
from driftloop_server.runs.run import Kind, Run


def differences(first: Run, second: Run) -> str:
    """Says how two runs differ in kind, design or tasks, or returns "" if they do not."""
    if first.kind is not second.kind:
        return f"{first.name} is of the kind {first.kind}, and {second.name} of {second.kind}"
    return "; ".join([*_design_differences(first, second), *_task_differences(first, second)])


def _design_differences(first: Run, second: Run) -> Iterator[str]:
    """Yields each setting or prompt that differs between the runs.

    The seed may differ, since another seed is another sample of the same thing.
    """
    one, other = _design(first.started), _design(second.started)
    for name in one:
        if one[name] != other[name]:
            yield f"{name} is {one[name]} in {first.name} and {other[name]} in {second.name}"
    both_controlled = first.started.controls and second.started.controls
    for name in ("write", "describe", *("paraphrase", "rewrite") * both_controlled):
        if getattr(first.started.prompts, name) != getattr(second.started.prompts, name):
            yield f"their {name} prompts differ"
    for kind in ("inversion", "probe"):
        if len({getattr(run.started, kind).prompts_sha256 for run in (first, second)}) > 1:
            yield "their prompts differ"


def _design(started: messages.Started) -> dict[str, object]:
    inversion = started.inversion
    switches = "samples", "rounds", "steered", "blind", "direct"
    return {
        "sampling `temperature`": started.sampling.temperature,
        "sampling `top_p`": started.sampling.top_p,
        "sampling `max_tokens`": started.sampling.max_tokens,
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
