"""Puts a study's results into words, for the terminal and the report alike."""

from driftloop import messages
from driftloop_server.experiments.cycle.metrics import METRICS
from driftloop_server.experiments.wording import counted, temperature_of, thinking_of, words


def description_of(name: str) -> str:
    """Says in a few words what a metric measures, or returns "" for one from a later version."""
    return METRICS[name].description if name in METRICS else ""


def is_greedy(started: messages.Started) -> bool:
    """Says whether the run took a repeated step as proof of an orbit."""
    return started.HasField("sampling") and not (
        started.sampling.temperature or started.runs_every_cycle
    )


def design_of(started: messages.Started, summary: messages.Summary) -> str:
    parts = [counted(summary.task_count, "task"), counted(started.cycles, "cycle")]
    if started.HasField("sampling"):
        parts.append("greedy" if is_greedy(started) else temperature_of(started, summary))
    parts += [counted(started.repeats, "repeat")] * bool(started.sampling.temperature)
    parts += thinking_of(started, summary)
    return ", ".join(parts + ["with controls"] * started.controls + ["partial"] * summary.partial)


def endings_of(curves: messages.Curves, started: messages.Started) -> str:
    endings = sorted(curves.endings.items(), key=lambda ending: (-ending[1], ending[0]))
    told = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in endings)
    # Only a greedy chain is watched for an orbit, so the others may or may not be in one.
    return told if is_greedy(started) else told.replace("still moving", "ran every cycle")


def nearer_of(attractor: messages.Attractor) -> str:
    if attractor.HasField("nearer"):
        return f"nearer the original {words(messages.Modality, attractor.nearer)}"
    return "not clearly nearer either original"


def errors_of(count: int) -> str:
    return f"{counted(count, 'chain')} ended in an error, which no figure counts as drift."
