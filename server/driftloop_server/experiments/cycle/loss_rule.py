"""Decides whether round trips lose more in reading code, by the rule in docs/method.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from driftloop_server.core.language import Masking
from driftloop_server.core.protocols import Vector
from driftloop_server.core.words import counted
from driftloop_server.experiments.cycle.design import Job, Study
from driftloop_server.experiments.cycle.step_losses import StepLosses
from driftloop_server.experiments.cycle.verdict import PARTIAL, Verdict
from driftloop_server.stats.asymmetry import (
    TOLERATED_SHARE,
    Finding,
    Obstacle,
    confidence_for,
    format_points,
)
from driftloop_server.stats.estimate import Estimate

_FEWEST_TASKS = 20
_FEWEST_SOLVED = 0.1  # a writer that solves a smaller share is at the floor
_LEAST_LOSS = 0.05
_MANY_UNKNOWN = 0.1
_REPLIES = {
    Job.WRITE: "programs from text",
    Job.PARAPHRASE: "paraphrases",
    Job.REWRITE: "rewrites",
    Job.DESCRIBE: "descriptions",
}


@dataclass(frozen=True)
class _Bounds:
    """This bounds means over tasks at one confidence. Where no task counts, it gives -1 and 1."""

    steps: StepLosses
    confidence: float

    def interval(self, scores: Vector) -> Estimate:
        return self.steps.estimate_mean(scores, -1, self.confidence) or Estimate(0, -1, 1, 0)

    def least(self, job: Job) -> Vector:
        """Returns the job's losses, where a reply that proves nothing has lost nothing."""
        return np.nan_to_num(self.steps.lost[job], nan=0)

    def most(self, job: Job) -> Vector:
        """Returns the job's losses, where a reply that proves nothing has lost everything."""
        return np.nan_to_num(self.steps.lost[job], nan=1)

    def on_solved(self, scores: Vector) -> Estimate:
        return self.interval(self.steps.where_solved(scores))

    def beyond_tolerance(self, from_code: Vector, from_text: Vector) -> Vector:
        tolerated = TOLERATED_SHARE * (self.steps.from_signature - from_text)
        excess: Vector = np.clip(from_code - from_text - tolerated, -1, 1)
        return excess


def judge_losses(steps: StepLosses, study: Study, *, has_examples: bool) -> Verdict:
    """Applies the rule to a study that it suits, sharing the error rate among planned looks."""
    if study.partial:
        return PARTIAL
    if study.masking is Masking.NONE:
        flaw = "Without masking, names and comments can carry the meaning of the code."
    elif study.has_describer:
        flaw = "With --describer, the two columns are about two models."
    elif has_examples and not study.examples_removed:
        flaw = "The texts kept their worked examples, which the code lacks."
    else:
        return decide_losses(steps, confidence_for(len(study.looks)))
    return Verdict(Finding.INCONCLUSIVE, flaw)


def decide_losses(steps: StepLosses, confidence: float = 0.95) -> Verdict:
    """Returns the finding, with a sentence that gives its bounds at that confidence."""
    bounds = _Bounds(steps, confidence)
    least, most = bounds.least, bounds.most
    to_code_at_most = bounds.interval(most(Job.REWRITE) - least(Job.WRITE)).high
    to_text_at_most = bounds.on_solved(most(Job.DESCRIBE) - least(Job.PARAPHRASE)).high
    bound = (
        f"Describing code loses {_word_upper_bound(to_text_at_most)} than paraphrasing text, and "
        f"rewriting it {_word_upper_bound(to_code_at_most)} than writing it from text"
    )
    if found := _find_flaw(bounds):
        flaw, obstacle = found
        return Verdict(Finding.INCONCLUSIVE, f"{bound}, but {flaw}.", obstacle=obstacle)

    rewriting = bounds.beyond_tolerance(least(Job.REWRITE), most(Job.WRITE))
    describing = bounds.beyond_tolerance(most(Job.DESCRIBE), least(Job.PARAPHRASE))
    is_describing_tolerable = bounds.on_solved(describing).high < 0
    if is_describing_tolerable and bounds.interval(rewriting).low <= 0:
        reason = f"{bound}, so a round trip loses little or no more for reading code"
        return Verdict(Finding.CONTRADICTS, f"{reason}{_blame_text(bounds)}.")

    to_code_at_least = bounds.interval(least(Job.REWRITE) - most(Job.WRITE)).low
    to_text = least(Job.DESCRIBE) - most(Job.PARAPHRASE)
    to_text_at_least = bounds.on_solved(to_text).low
    # Solved tasks are those whose text is easy, which flatters the paraphrase. So all must agree.
    is_describing_worse = to_text_at_least > 0 and bounds.interval(to_text).low > 0
    if is_describing_worse and to_code_at_least > 0 and not is_describing_tolerable:
        reason = (
            "Reading code loses more than reading text, whatever is written: at least "
            f"{format_points(to_text_at_least)} more in writing text, and "
            f"{format_points(to_code_at_least)} more in writing code"
        )
        return Verdict(Finding.SUPPORTS, f"{reason}{_blame_text(bounds)}.")

    rewriting_at_most = bounds.beyond_tolerance(most(Job.REWRITE), least(Job.WRITE))
    shortage = None
    if is_describing_tolerable:
        limit = "the columns disagree, since only rewriting loses more"
    elif is_describing_worse and bounds.interval(rewriting_at_most).high < 0:
        limit = "the columns disagree, since only describing loses more"
    elif to_text_at_least > 0 and not is_describing_worse:
        limit = "the tasks that the writer solves may favour text, so it takes a stronger --writer"
        if bounds.interval(to_text).value > 0:
            limit, shortage = f"{limit} or more tasks", Obstacle.TASKS
    else:
        limit, shortage = _find_shortage(bounds, describing)
    reason = f"{bound}, but {limit}{_blame_text(bounds)}."
    return Verdict(Finding.INCONCLUSIVE, reason, obstacle=shortage)


def _find_flaw(bounds: _Bounds) -> tuple[str, Obstacle] | None:
    """Says why the table can give no finding at all, or returns None if it can."""
    lift = bounds.on_solved(bounds.steps.from_signature - bounds.most(Job.PARAPHRASE))
    if lift.count < _FEWEST_TASKS:
        flaw = (
            f"the writer solves {counted(lift.count, 'task')}, and a finding takes {_FEWEST_TASKS}"
        )
        is_at_floor = lift.count < _FEWEST_SOLVED * len(bounds.steps.lost[Job.SOLVE])
        return flaw, Obstacle.FLOOR if is_at_floor else Obstacle.TASKS
    if lift.low <= 0:
        flaw = "a paraphrase is not shown to tell the writer more than the signature does"
        unknown = _name_unknown(bounds.steps, Job.PARAPHRASE)
        obstacle = Obstacle.TASKS if lift.value > _LEAST_LOSS else Obstacle.FLOOR
        return f"{flaw}, as {unknown}" if unknown else flaw, obstacle
    describing = bounds.on_solved(bounds.most(Job.DESCRIBE)).value
    if max(bounds.most(Job.WRITE).mean(), describing) < _LEAST_LOSS:
        return "a round trip loses next to nothing, so it takes harder tasks", Obstacle.CEILING
    return None


def _find_shortage(bounds: _Bounds, scores: Vector) -> tuple[str, Obstacle]:
    """Says what keeps the intervals too wide for a finding."""
    if unknown := _name_unknown(bounds.steps, *_REPLIES):
        return f"{unknown}, which counts against either finding", Obstacle.UNANSWERED
    unshared = replace(bounds, steps=replace(bounds.steps, operations=()))
    whole, from_tasks = (each.on_solved(scores) for each in (bounds, unshared))
    # Operations widen an interval in quadrature, and more tasks narrow only the rest.
    if whole.high - whole.low > math.sqrt(2) * (from_tasks.high - from_tasks.low):
        return "there are too few operations for a finding", Obstacle.OPERATIONS
    return "there are too few tasks for a finding", Obstacle.TASKS


def _name_unknown(steps: StepLosses, *jobs: Job) -> str:
    """Names the job with the most replies that prove nothing, or returns "" if they are few."""
    share, job = max((float(np.isnan(steps.lost[job]).mean()), job) for job in jobs)
    if share < _MANY_UNKNOWN:
        return ""
    return f"{share:.0%} of the {_REPLIES[job]} were copies or unfinished"


def _blame_text(bounds: _Bounds) -> str:
    """Returns a clause if writing text loses more from both sources than the writer's slips do."""
    leads = (
        bounds.on_solved(bounds.least(to_text) - bounds.most(to_code)).low
        for to_text, to_code in ((Job.PARAPHRASE, Job.WRITE), (Job.DESCRIBE, Job.REWRITE))
    )
    lead = min(leads) - float(bounds.most(Job.SOLVE).mean())
    if lead <= 0:
        return ""
    points = format_points(lead)
    return f"; writing text loses at least {points} more than writing code, whatever is read"


def _word_upper_bound(share: float) -> str:
    if share < 0:
        return f"at least {format_points(-share)} less"
    return f"at most {format_points(share, upwards=True)} more"
