"""Decides whether a model does worse from code than from text, as docs/verdict.md says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from driftloop_server.experiments.cycle.evidence import Evidence
from driftloop_server.stats.asymmetry import (
    Finding,
    Obstacle,
    Ruling,
    confidence_for,
    decide_asymmetry,
)
from driftloop_server.stats.shared_operations import estimate_spread


@dataclass(frozen=True)
class Verdict:
    """A verdict answers for one prediction. Its fields mirror Verdict in summary.proto."""

    finding: Finding
    reason: str
    tasks_needed: int | None = None
    obstacle: Obstacle | None = None
    lead_at_least: float | None = None
    lead_at_most: float | None = None
    details: Sequence[str] = ()


PARTIAL = Verdict(
    Finding.INCONCLUSIVE, "The run was cut short, and its finished tasks are no fair sample."
)
NOT_ASKED = Verdict(
    Finding.INCONCLUSIVE,
    "This run has none of the questions that a verdict needs. To ask them, run the study with "
    "--questions or --controls.",
)
_NO_CALLS = Verdict(
    Finding.INCONCLUSIVE,
    "No task has a call that can be asked, which takes short literals as its arguments and its "
    "answer.",
)
_NO_GUESSES = Verdict(
    Finding.INCONCLUSIVE,
    "Every question with no function shown ended in an error, so what guessing achieves is not "
    "known.",
)
_FINAL_OBSTACLES = Obstacle.FLOOR, Obstacle.CEILING


def decide_verdict(
    evidence: Evidence, *, is_masked: bool, looks: Sequence[int] = (), task_count: int = 0
) -> Verdict:
    """`looks` are those that were planned, of which the present one has `task_count` tasks."""
    items = evidence.items
    if not items:
        return _NO_CALLS
    if all(math.isnan(item.baseline) for item in items):
        return _NO_GUESSES
    ruling = decide_asymmetry(items, confidence_for(len(looks)))
    found = (
        f"On average the model predicts {fmean(item.text for item in items):.0%} of outputs from "
        f"text and {fmean(item.code for item in items):.0%} from code"
    )
    verdict = Verdict(
        ruling.finding,
        f"{found}: {ruling.reason}.",
        lead_at_least=ruling.lead_at_least,
        lead_at_most=ruling.lead_at_most,
        details=list(_describe_unevenness(evidence)),
    )
    if flaw := _find_flaw(evidence, is_masked=is_masked):
        reason = f"{found}: {ruling.bound}, but {flaw}."
        return replace(verdict, finding=Finding.INCONCLUSIVE, reason=reason)
    if not ruling.obstacle:
        return verdict
    needed = ruling.items_needed
    if needed and needed > evidence.most_tasks:
        needed = None
    advice = [*_describe_obstacle(ruling, evidence, needed)]
    later = next((look for look in looks if look > task_count), None)
    if later and is_worth_another_look(ruling.obstacle):
        more = _count_questions(evidence, later - task_count)
        advice.append(f"The next look, at {later:,} tasks, asks about {more:,} more questions.")
    return replace(
        verdict, obstacle=ruling.obstacle, tasks_needed=needed, details=[*verdict.details, *advice]
    )


def is_worth_another_look(obstacle: str | None) -> bool:
    """Says whether more tasks could remove what kept the rule from a finding."""
    return bool(obstacle) and obstacle not in _FINAL_OBSTACLES


def _find_flaw(evidence: Evidence, *, is_masked: bool) -> str:
    """Returns what rules out either finding whatever the answers were, or "" if nothing does."""
    if not is_masked:
        return "names and comments were not masked"
    if not evidence.is_generated:
        return "a finding takes generated tasks, since another text may leave cases open"
    if not evidence.is_balanced:
        return "most of the tasks begin with the same operation"
    return ""


def _describe_unevenness(evidence: Evidence) -> Iterator[str]:
    """Says what the average may hide."""
    items = evidence.items
    gaps = [item.text - item.code for item in items]
    if deviation := estimate_spread(gaps, [item.operations for item in items]).deviation:
        yield f"The gap varies between operations, with a standard deviation of {deviation:.2f}."
    if len(forms := evidence.gap_by_form) > 1:
        worst = max(forms, key=lambda form: forms[form].value)
        yield f"Code does worst in the form {worst}, where text minus code is {forms[worst]}."
    for kind, styles in (("form", forms), ("register", evidence.gap_by_register)):
        if len(styles) == 1:
            yield f"Only the {kind} {next(iter(styles))} was asked."
    if len(frames := evidence.gap_by_frame) > 1:
        by_frame = " and ".join(f"{gap} in the {frame} frame" for frame, gap in frames.items())
        yield f"Text minus code is {by_frame}."


def _describe_obstacle(ruling: Ruling, evidence: Evidence, needed: int | None) -> Iterator[str]:
    items = evidence.items
    match ruling.obstacle:
        case Obstacle.FLOOR:
            yield f"Text adds {ruling.lift} to guessing, so this takes easier tasks or more."
        case Obstacle.CEILING:
            yield "This takes harder tasks."
        case Obstacle.UNANSWERED:
            text = fmean(item.unanswered_text for item in items)
            code = fmean(item.unanswered_code for item in items)
            yield (
                f"{text:.0%} of the calls from text and {code:.0%} of those from code were cut "
                "short, held no literal or ended in an error."
            )
        case Obstacle.OPERATIONS:
            yield "Operations limit it, so more tasks of this difficulty are unlikely to settle it."
    if needed:
        questions = _count_questions(evidence, needed)
        yield f"A new study of {needed:,} tasks ({questions:,} questions) would likely settle it."
    elif ruling.items_needed:
        yield f"It would take more than the {evidence.most_tasks:,} tasks that a study can have."


def _count_questions(evidence: Evidence, tasks: int) -> int:
    return round(tasks * evidence.question_count / len(evidence.items))
