"""Each clause of the rule, one at a time."""

import pytest

from driftloop_server.experiments.cycle.verdict import verdict_of
from driftloop_server.metrics.estimate import Estimate


def around(value, reach=0.05, count=200):
    return Estimate(value, value - reach, value + reach, count)


SUPPORTING = {
    "pass_at_1": around(0.9),
    "round_trip_correctness": around(0.5),
    "writing_loss": around(0.1),
    "reading_loss": around(0.4),
    "asymmetry": around(0.3),
    "asymmetry_on_solvable": around(0.3),
    "text_lift": around(0.8),
    "paraphrase_gap": around(0.3),
}
EVEN = {"asymmetry": around(0), "asymmetry_on_solvable": around(0)}


def verdict(changes, without_copying=None, masked=True):
    metrics = {name: value for name, value in (SUPPORTING | changes).items() if value}
    return verdict_of(metrics, metrics | (without_copying or {}), masked=masked)


@pytest.mark.parametrize(
    ("changes", "finding", "reason"),
    [
        ({}, "supports", "a difference of 0.30 [0.25, 0.35]"),
        (EVEN, "contradicts", "any excess is below 0.1"),
        (EVEN | {"asymmetry": around(-0.3)}, "contradicts", "writing loses more"),
        ({"pass_at_1": None}, "inconclusive", "both starts"),
        ({"pass_at_1": around(0.05)}, "inconclusive", "floor; about 520 easier tasks"),
        (dict.fromkeys(list(SUPPORTING)[:2], around(0.99)), "inconclusive", "ceiling"),
        ({"asymmetry": around(0.08)}, "inconclusive", "may or may not reach 0.1"),
        ({"asymmetry": around(0.3, reach=0.4)}, "inconclusive", "may be none"),
        (EVEN | {"asymmetry_on_solvable": around(0, 0.2)}, "inconclusive", "can solve; about"),
        ({"asymmetry": around(0.3, count=19)}, "inconclusive", "too few tasks"),
        ({"text_lift": None}, "inconclusive", "controls were not run"),
        ({"text_lift": around(0)}, "inconclusive", "signature alone"),
        ({"paraphrase_gap": around(0)}, "inconclusive", "paraphrasing"),
        ({"asymmetry": around(0)}, "inconclusive", "more even difficulty"),
    ],
)
def test_the_rule(changes, finding, reason):
    assert verdict(changes).finding == finding
    assert reason in verdict(changes).reason


def test_unmasked_names_or_copied_code_cannot_settle_it():
    assert "not masked" in verdict({}, masked=False).reason
    assert "copy the code" in verdict(EVEN, without_copying={"asymmetry": around(0.3)}).reason


def test_an_interval_twice_too_wide_needs_four_times_the_tasks_and_twice_that_for_power():
    assert verdict({"asymmetry": around(0.25, reach=0.5, count=50)}).tasks_needed == 400
