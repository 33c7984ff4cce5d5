"""How results are put to people, in the terminal and in a report alike."""

from collections.abc import Mapping
from typing import Any, TypeVar

from driftloop import messages

T = TypeVar("T")

FINISH_IT = "Run it again with another --out, and any replies in the cache are replayed"
MEANINGS = {
    "loss_text": "text lost in one trip",
    "loss_code": "behaviour lost in one trip",
    "drift_text": "text lost by the end",
    "drift_code": "behaviour lost by the end",
    "pass_at_1": "passes, from the task's text",
    "round_trip_correctness": "passes, after one round trip",
    "description_gap": "the first minus the second",
    "writing_loss": "lost by writing code",
    "reading_loss": "lost by reading code",
    "asymmetry": "reading minus writing",
    "asymmetry_on_solvable": "the same, on solvable tasks",
    "test_output_match": "outcomes equal, step to step",
    "self_consistency": "outcomes equal throughout",
    "strong_self_consistency": "every program passes",
    "retention": "the last program passes",
    "retention_first_solved": "the same, if the first did",
    "same_end_behaviour": "both starts end alike",
    "tree_similarity": "syntax kept by the end",
    "tree_equality": "syntax unchanged, names apart",
    "entailment": "first and last text agree",
    "copied": "a description quotes the code",
    "signature_correctness": "passes, from the signature",
    "text_lift": "what the task's text adds",
    "forward_lift": "what the model's text adds",
    "paraphrase_correctness": "passes, from a paraphrase",
    "paraphrase_gap": "that minus a round trip",
    "control_drift_text": "text lost, text to text",
    "control_drift_code": "behaviour lost, code to code",
}


def in_order(metrics: Mapping[str, T]) -> list[tuple[str, T]]:
    others = sorted(metrics.keys() - MEANINGS, key=_pass_at_k_first)
    names = [name for name in MEANINGS if name in metrics] + others
    return [(name, metrics[name]) for name in names]


def _pass_at_k_first(name: str) -> tuple[bool, int, str]:
    k = name.removeprefix("pass_at_")
    return not k.isdecimal(), len(k) * k.isdecimal(), name


def interval(estimate: messages.Estimate, digits: int = 2) -> str:
    value, low, high = (f"{n:z.{digits}f}" for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def words(enum: Any, number: int) -> str:
    """STATUS_WRONG_VALUE is "wrong value"."""
    name: str = enum.Name(number) if number in enum.values() else "_UNKNOWN"
    return name.partition("_")[2].lower().replace("_", " ")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def cycles_shown(cycles: int) -> list[int]:
    """The first, the last, and few enough between them to fit a table."""
    return sorted({*range(0, cycles, -(-cycles // 10)), cycles})


def models_of(started: messages.Started) -> str:
    def named(model: messages.ModelInfo) -> str:
        name = model.alias.removesuffix(f":{model.quantization}")
        name += f" at {model.quantization}" * bool(model.quantization)
        name += " with an adapter" * bool(model.adapter_sha256)
        return name + " (inexact)" * (model.HasField("exact") and not model.exact)

    described = f", described by {named(started.describer)}" * started.HasField("describer")
    return named(started.model) + described


def is_greedy(started: messages.Started) -> bool:
    """Whether a step that came again was taken to prove an orbit."""
    return started.HasField("sampling") and not (
        started.sampling.temperature or started.runs_every_cycle
    )


def design_of(started: messages.Started, summary: messages.Summary) -> str:
    parts = [counted(summary.task_count, "task"), counted(started.cycles, "cycle")]
    if temperature := started.sampling.temperature:
        parts += [f"temperature {temperature:g}", counted(started.repeats, "repeat")]
    elif started.HasField("sampling"):
        parts.append("greedy" if is_greedy(started) else "temperature 0")
    return ", ".join(parts + ["with controls"] * started.controls + ["partial"] * summary.partial)


def endings_of(curves: messages.Curves, started: messages.Started) -> str:
    endings = sorted(curves.endings.items(), key=lambda ending: (-ending[1], ending[0]))
    told = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in endings)
    # Only a greedy chain is watched for an orbit, so of the others nobody knows.
    return told if is_greedy(started) else told.replace("still moving", "ran every cycle")


def nearer_of(attractor: messages.Attractor) -> str:
    if attractor.HasField("nearer"):
        return f"nearer the original {words(messages.Modality, attractor.nearer)}"
    return "not clearly nearer either original"
