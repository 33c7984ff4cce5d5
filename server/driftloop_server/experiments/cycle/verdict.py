"""Decides whether a model gets less from code than from text, as docs/verdict.md says."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from driftloop_server.experiments.cycle.evidence import Evidence
from driftloop_server.stats.asymmetry import Finding
from driftloop_server.stats.estimate import Estimate

MARGIN = 0.1
FEWEST_TASKS = 20
_CEILING, _NEAR_THE_CEILING = 0.95, 0.9
_LIFT_TO_CONTRADICT = 3 * MARGIN
_MOST_UNANSWERED, _MOST_UNEVENLY_UNANSWERED = 0.1, 0.05
_CLEAR_SPREAD = 1.645  # standard errors
_STRETCH = 1.35  # from a 95% interval to one of 99%
_SIMULATIONS, _SHARE_SETTLED = 4000, 0.85
_STUDY_SIZES = [size * 10**power for power in (1, 2, 3) for size in (2, 3, 4, 5, 6, 8, 10, 15)]


class Diagnosis(StrEnum):
    READING = "reading"
    WORDING = "wording"
    NO_ASYMMETRY = "no_asymmetry"


@dataclass(frozen=True)
class Verdict:
    finding: Finding
    reason: str
    tasks_needed: int | None = None
    diagnosis: Diagnosis | None = None
    diagnosis_reason: str = ""


PARTIAL = Verdict(
    Finding.INCONCLUSIVE, "The run was cut short, and its finished tasks are no fair sample."
)
NOT_ASKED = Verdict(
    Finding.INCONCLUSIVE,
    "This run has none of the questions that a verdict needs. To ask them, run the study with "
    "--questions or --controls.",
)


def decide_verdict(evidence: Evidence) -> Verdict:
    metrics = evidence.metrics
    if evidence.lost > _MOST_UNANSWERED:
        return _unsettled(f"Errors kept {evidence.lost:.0%} of the calls from being answered")
    if "reading_gap" not in metrics:
        return _unsettled(
            "No task has a call that can be asked, which takes short literals as its arguments "
            "and its answer"
        )
    gap = metrics["reading_gap"]
    found = (
        f"The model answers {metrics['right_from_text'].value:.0%} right from the text and "
        f"{metrics['right_from_code'].value:.0%} from the code, a gap of {gap}"
    )
    if flaw := _flaw(evidence):
        return _unsettled(f"{found}, but {flaw}")
    if not (_supports(gap) or gap.high < MARGIN) or gap.count < FEWEST_TASKS:
        return _too_few(found, evidence)
    if doubt := (_doubt_of_a_gap if _supports(gap) else _doubt_of_no_gap)(evidence):
        return _unsettled(f"{found}, but {doubt}")
    alone = [f"the {kind} {name}" for kind, name, _, others in evidence.styles if not others]
    scope = f" This holds only for {' and '.join(alone)}, as no other was asked." if alone else ""
    if _supports(gap):
        return Verdict(Finding.SUPPORTS, f"{found}, so it gets less from code.{scope}")
    how = "it gets more from code" if gap.high < 0 else f"any lead of text is below {MARGIN}"
    return Verdict(Finding.CONTRADICTS, f"{found}, so {how}.{scope}")


def _supports(gap: Estimate) -> bool:
    return gap.low > 0 and round(gap.value, 9) >= MARGIN


def _flaw(evidence: Evidence) -> str:
    """Returns what rules out either finding, or "" if nothing does."""
    metrics = evidence.metrics
    text, code = (metrics[f"unanswered_from_{source}"].value for source in ("text", "code"))
    if max(text, code) > _MOST_UNANSWERED or abs(text - code) > _MOST_UNEVENLY_UNANSWERED:
        return (
            f"{text:.0%} of the replies from text and {code:.0%} of those from code were cut "
            "short or held no literal"
        )
    if not evidence.is_masked:
        return "names and comments were not masked"
    if metrics["reading_lift"].low <= 0:
        guessing = _without_a_function(evidence)
        return f"{guessing}, which the text does not clearly beat, so try easier tasks or more"
    if _least_right(evidence) > _CEILING:
        return "that is a ceiling, so the tasks must be harder"
    return ""


def _doubt_of_a_gap(evidence: Evidence) -> str:
    answered = evidence.metrics["reading_gap_answered"]
    if not _supports(answered):
        return f"it is {answered} without the replies that were cut short or held no literal"
    if _is_uneven(evidence) and not _is_beyond_operations(evidence.metrics["reading_gap"]):
        return _on_operations(evidence)
    return _one_style_alone(evidence)


def _one_style_alone(evidence: Evidence) -> str:
    for kind, name, gap, others in evidence.styles:
        if others and others.low <= 0 and gap.value - others.value > _apart(gap, others):
            return f"that rests on one {kind}, {name}, and in the others it is {others}"
    return ""


def _doubt_of_no_gap(evidence: Evidence) -> str:
    gap, answered = (evidence.metrics[name] for name in ("reading_gap", "reading_gap_answered"))
    if doubt := _bar_to_contradicting(evidence):
        return doubt
    if answered.high >= MARGIN and answered.value > gap.value:
        return f"it is {answered} without the replies that were cut short or held no literal"
    return _one_style_with_a_gap(evidence)


def _one_style_with_a_gap(evidence: Evidence) -> str:
    for kind, name, its_gap, _ in evidence.styles:
        if its_gap.low > MARGIN:
            return f"in one {kind}, {name}, it is {its_gap}"
    return ""


def _bar_to_contradicting(evidence: Evidence) -> str:
    """Returns what would rule out "contradicts" however many tasks there were, or ""."""
    gap = evidence.metrics["reading_gap"]
    if not evidence.is_complete:
        return (
            "a text that leaves cases open lowers the gap. Only generated tasks are known to "
            "leave none, so try --generate"
        )
    if round(evidence.metrics["reading_lift"].value, 9) < _LIFT_TO_CONTRADICT:
        return (
            f"{_without_a_function(evidence)}, and the text adds under "
            f"{100 * _LIFT_TO_CONTRADICT:.0f} points to that. This is too near the floor to rule "
            "out a gap"
        )
    if _is_uneven(evidence) and not (gap.value <= -MARGIN and _is_beyond_operations(gap)):
        return _on_operations(evidence)
    return ""


def _is_uneven(evidence: Evidence) -> bool:
    return evidence.spread.z > _CLEAR_SPREAD and evidence.spread.deviation >= MARGIN


def _is_beyond_operations(gap: Estimate) -> bool:
    """Says whether a wider interval still excludes 0. Chance could give either finding here."""
    return abs(gap.value) > _STRETCH * (gap.high - gap.low) / 2


def _on_operations(evidence: Evidence) -> str:
    return (
        "some operations seem easier from text and others from code (a standard deviation of "
        f"{evidence.spread.deviation:.2f}), so the mean depends on which are asked"
    )


def _too_few(found: str, evidence: Evidence) -> Verdict:
    gap = evidence.metrics["reading_gap"]
    doubt = f"which may be none, or {MARGIN} or more"
    if gap.count < FEWEST_TASKS:
        doubt = f"but on fewer than {FEWEST_TASKS} tasks"
    elif gap.low > 0:
        doubt = f"which may be less than the {MARGIN} that matters"
    needed = _tasks_needed(evidence)
    remedy = f"; {needed:,} tasks would very likely settle it, and fewer may" if needed else ""
    return Verdict(Finding.INCONCLUSIVE, f"{found}, {doubt}{remedy}.", needed)


def _tasks_needed(evidence: Evidence) -> int | None:
    """Returns the fewest tasks with which most simulated studies reach a finding, if any do.

    Each study draws the true gap from what is known of it, since the estimate may be lucky. More
    tasks do not narrow the part of the interval that is owed to operations.
    """
    gap, reach = evidence.metrics["reading_gap"], evidence.spread.reach
    if _least_right(evidence) > _NEAR_THE_CEILING:
        return None
    error = math.sqrt(max(0, ((gap.high - gap.low) / 2) ** 2 - reach**2)) / 1.96
    truth, noise = np.random.default_rng(0).standard_normal((2, _SIMULATIONS))
    stretch = _STRETCH if _is_uneven(evidence) else 1
    can_support = not _one_style_alone(evidence)
    can_contradict = not (_bar_to_contradicting(evidence) or _one_style_with_a_gap(evidence))
    for size in (size for size in _STUDY_SIZES if gap.count < size <= evidence.most_tasks):
        its_error = error * math.sqrt(gap.count / size)
        values = gap.value + error * truth + its_error * noise
        half = math.hypot(1.96 * its_error, reach)
        settled = ((values >= max(MARGIN, stretch * half)) & can_support) | (
            (values + half < MARGIN) & can_contradict
        )
        if settled.mean() >= _SHARE_SETTLED:
            return size
    return None


def _least_right(evidence: Evidence) -> float:
    return min(evidence.metrics[name].value for name in ("right_from_text", "right_from_code"))


def _apart(one: Estimate, other: Estimate) -> float:
    """Returns the least difference that is clear, allowing for a look at each of seven styles."""
    return 1.25 * math.hypot(one.value - one.low, other.high - other.value)


def _without_a_function(evidence: Evidence) -> str:
    return f"it answers {evidence.metrics['right_from_nothing'].value:.0%} with no function shown"


def _unsettled(reason: str) -> Verdict:
    return Verdict(Finding.INCONCLUSIVE, f"{reason}.")
