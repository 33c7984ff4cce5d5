"""Decides whether code gains from coming first in training, by the rule in docs/verdict.md."""

from driftloop_server.experiments.cycle.verdict import Verdict
from driftloop_server.stats.asymmetry import Finding
from driftloop_server.stats.estimate import Estimate
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.summary import CauseSummary

MARGIN = 0.02
FEWEST_SEEDS = 5
_CEILING = 0.95
_LIFT_TO_CONTRADICT = 3 * MARGIN
_PAIRING = 0.75  # halfway from chance to always right
_BASELINES = {"lift_over_bag": "a bag of tokens", "lift_over_untrained": "an untrained model"}


def decide_verdict(design: CauseDesign, summary: CauseSummary) -> Verdict:
    first, second = design.compared
    effect = summary.metrics["code_effect"]
    found = (
        f"The readout from code in arm {second.name} minus that in arm {first.name} is "
        f"{_in_words(effect)}"
    )
    is_control = first.share == second.share or first.control or second.control
    if flaw := _flaw(design, summary):
        return Verdict(Finding.INCONCLUSIVE, f"{found}, but {flaw}.")
    if _matters(effect):
        reason = f"{found}, which is above 0 and reaches the margin of {MARGIN}."
        if is_control:
            reason += " These arms are a control, so that is not about the thesis."
        return Verdict(Finding.SUPPORTS, reason)
    learned = summary.arms[first.name]["code_for_text"], summary.arms[second.name]["text_for_code"]
    if effect.high >= MARGIN:
        doubt = f"a gain of {MARGIN}, the margin, is neither shown nor ruled out"
    elif is_control:
        doubt = "these arms are a control, which cannot contradict the thesis"
    elif min(each.value for each in learned) < _PAIRING:
        doubt = "the models hardly learned which text goes with which code. Train them longer"
    elif summary.metrics["code_lift"].value < _LIFT_TO_CONTRADICT:
        doubt = "training added too little to the readout from code for the order to show"
    else:
        return Verdict(Finding.CONTRADICTS, f"{found}, which lies below the margin of {MARGIN}.")
    return Verdict(Finding.INCONCLUSIVE, f"{found}, and {doubt}.")


def _in_words(estimate: Estimate) -> str:
    return f"{estimate.value:z.3f} [{estimate.low:z.3f}, {estimate.high:z.3f}]"


def _flaw(design: CauseDesign, summary: CauseSummary) -> str:
    if design.seeds < FEWEST_SEEDS:
        return f"a finding takes {FEWEST_SEEDS} seeds"
    if min(summary.arms[arm.name]["from_code"].value for arm in design.compared) >= _CEILING:
        return "the readouts from code are at the ceiling. The tasks need to be harder"
    for name, baseline in _BASELINES.items():
        if not _matters(summary.metrics[name]):
            return (
                f"the trained models do not clearly beat {baseline}. The tasks need to be harder "
                "for it, or the training longer"
            )
    return ""


def _matters(difference: Estimate) -> bool:
    return difference.value >= MARGIN and difference.low > 0
