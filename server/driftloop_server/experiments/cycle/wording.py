"""Puts a study's results into words, for the terminal and the report alike."""

from typing import NamedTuple

from driftloop import messages
from driftloop_server.experiments.cycle.metrics import METRICS
from driftloop_server.experiments.cycle.verdict import NOT_ASKED, PARTIAL
from driftloop_server.experiments.wording import counted, temperature_of, thinking_of, words
from driftloop_server.languages import LANGUAGES

QUESTION = "Does the model get less from code than from text?"
_ANSWERS = {
    messages.FINDING_SUPPORTS: "Yes: the run supports that.",
    messages.FINDING_CONTRADICTS: "No: the run contradicts that.",
}
_MAIN = "pass_at_1", "round_trip_correctness", "drift_code", "drift_text", "loops_survived"
_MAIN_WITH_QUESTIONS = (
    *("right_from_text", "right_from_code", "right_from_nothing", "reading_gap"),
    *("pass_at_1", "description_gap", "drift_code"),
)


class Answer(NamedTuple):
    words: str
    reason: str


def answer_of(started: messages.Started, summary: messages.Summary) -> Answer:
    """Says what a run found. A verdict that was stored without the questions no longer holds."""
    verdict = summary.verdict
    if started.questions and summary.HasField("verdict"):
        return Answer(_ANSWERS.get(verdict.finding, "Inconclusive."), verdict.reason)
    if summary.partial or NOT_ASKED.reason in verdict.reason:
        return Answer("No verdict.", verdict.reason or PARTIAL.reason)
    finding = words(messages.Finding, verdict.finding)
    stored = f' The file says "{finding}", by an earlier rule that could be fooled.'
    return Answer("No verdict.", NOT_ASKED.reason + stored * (verdict.finding in _ANSWERS))


def main_metrics(summary: messages.Summary) -> dict[str, messages.Estimate]:
    """Returns the few metrics that most readers need, with `copied` if copies may flatter them."""
    metrics = summary.metrics
    names = [*(_MAIN_WITH_QUESTIONS if "reading_gap" in metrics else _MAIN)]
    names += "cross_language_correctness", "translation_correctness"
    names += ["copied"] * ("copied" in metrics and metrics["copied"].value > 0)
    return {name: metrics[name] for name in names if name in metrics}


def gaps_by_style(summary: messages.Summary) -> dict[tuple[str, str], messages.Estimate]:
    groups = {"form": summary.gap_by_form, "register": summary.gap_by_register}
    return {(kind, name): gaps[name] for kind, gaps in groups.items() for name in sorted(gaps)}


def pilot_of(pilot: messages.Pilot) -> str:
    shares = sorted(pilot.right_from_text.items())
    tried = ", ".join(f"{share.value:.0%} at {difficulty}" for difficulty, share in shares)
    return (
        f"A pilot's right answers from text were {tried}. The study took difficulty "
        f"{pilot.difficulty}, the nearest to 60% that has enough tasks."
    )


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
    parts[0] += f" in {_title_of(started.language)}" * bool(started.language)
    parts += [f"via {_title_of(started.via)}"] * bool(started.via)
    if started.HasField("sampling"):
        parts.append("greedy" if is_greedy(started) else temperature_of(started, summary))
    parts += [counted(started.repeats, "repeat")] * bool(started.sampling.temperature)
    parts += thinking_of(started, summary)
    parts += ["with controls"] if started.controls else ["with questions"] * started.questions
    return ", ".join(parts + ["partial"] * summary.partial)


def _title_of(name: str) -> str:
    return next((language.title for language in LANGUAGES if language.name == name), name)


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
