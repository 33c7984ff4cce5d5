"""Says where meaning goes, by setting `description_gap` beside the verdict."""

from dataclasses import replace

from driftloop_server.core.language import Unusable
from driftloop_server.experiments.cycle.metrics import FROM_TEXT
from driftloop_server.experiments.cycle.scoring import Chain
from driftloop_server.experiments.cycle.task_scores import Copies, Results, estimate_metrics
from driftloop_server.experiments.cycle.verdict import (
    FEWEST_TASKS,
    MARGIN,
    Diagnosis,
    Verdict,
)
from driftloop_server.runs.ids import Modality
from driftloop_server.stats.asymmetry import Finding

_FEWEST_KEPT = 0.8  # of the tasks, once copies and truncated replies are left out
_IN_READING = (
    Diagnosis.READING,
    "The loss shows already in reading code, with no description asked.",
)


def diagnosed(verdict: Verdict, results: Results) -> Verdict:
    if verdict.finding is Finding.INCONCLUSIVE:
        return verdict
    diagnosis, reason = (
        _IN_READING if verdict.finding is Finding.SUPPORTS else _by_descriptions(results)
    )
    return replace(verdict, diagnosis=diagnosis, diagnosis_reason=reason)


def _by_descriptions(results: Results) -> tuple[Diagnosis | None, str]:
    unknown = "Whether it can put code into words is not known"
    whole = {
        id_: replace(result, chains=[chain for chain in result.chains if not _is_cut(chain)])
        for id_, result in results.items()
    }
    if len({chain.id.start for result in results.values() for chain in result.chains}) < 2:
        return None, f"{unknown}, since that takes chains from both starts."
    metrics = estimate_metrics(whole, Copies.LEFT_OUT)
    gap = metrics.get("description_gap")
    if not gap or gap.count < max(FEWEST_TASKS, _FEWEST_KEPT * len(results)):
        return None, f"{unknown}, since too many descriptions were copies or were cut short."
    found = f"without copies and truncated replies, description_gap is {gap}"
    if gap.low > 0 and gap.value >= MARGIN:
        return Diagnosis.WORDING, f"It reads code, and fails to put it into words: {found}."
    if metrics.get(FROM_TEXT, metrics["pass_at_1"]).value < 3 * MARGIN:
        return None, f"{unknown}, since few programs pass even from the tasks' own texts."
    if gap.high >= MARGIN:
        return None, f"{unknown}: {found}."
    # A model may copy just the code that it cannot describe.
    if (at_worst := estimate_metrics(results, Copies.LOST)["description_gap"]).high >= MARGIN:
        return None, f"{unknown}: {found}, but with those as losses it is {at_worst}."
    if metrics["reading_gap"].high < 0:
        return Diagnosis.NO_ASYMMETRY, f"Nothing shows a weakness at code: {found}."
    return Diagnosis.NO_ASYMMETRY, f"There is no asymmetry at this size: {found}."


def _is_cut(chain: Chain) -> bool:
    """Says whether the token limit ended the chain before the model had written a program."""
    given = chain.id.start is Modality.CODE
    return chain.failure is Unusable.TRUNCATED and len(chain.nodes) <= given
