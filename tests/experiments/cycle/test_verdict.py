"""Each clause of the rule, one at a time."""

import pytest

from driftloop_server.experiments.cycle.evidence import Evidence, StyleGap
from driftloop_server.experiments.cycle.verdict import decide_verdict
from driftloop_server.stats.estimate import Estimate
from driftloop_server.stats.shared_operations import Spread


def around(value, reach=0.05, count=200):
    return Estimate(value, value - reach, value + reach, count)


def verdict(gap, changes=(), **evidence):
    gap = gap if isinstance(gap, Estimate) else around(gap)
    metrics = {
        "right_from_text": around(0.6),
        "right_from_code": around(0.6 - gap.value),
        "right_from_nothing": around(0.05),
        "reading_lift": around(0.55),
        "reading_gap": gap,
        "reading_gap_answered": gap,
        "unanswered_from_text": around(0),
        "unanswered_from_code": around(0),
    }
    changed = {name: around(value) for name, value in dict(changes).items()}
    return decide_verdict(Evidence(metrics=metrics | changed, **evidence))


UNEVEN = Spread(deviation=0.2, z=3)


@pytest.mark.parametrize(
    ("gap", "evidence", "finding", "reason"),
    [
        (0.2, {}, "supports", "60% right from the text and 40% from the code"),
        (0.1, {}, "supports", "a gap of 0.10 [0.05, 0.15]"),
        (0.2, {"is_complete": False}, "supports", "less from code"),
        (0.2, {"spread": UNEVEN}, "supports", "less from code"),
        (
            0.2,
            {"styles": [StyleGap("form", "loop", around(0.2), None)]},
            "supports",
            "only for the form loop",
        ),
        (0, {}, "contradicts", "any lead of text is below 0.1"),
        (-0.2, {}, "contradicts", "more from code"),
        (-0.2, {"spread": UNEVEN}, "contradicts", "more from code"),
    ],
)
def test_what_settles_it(gap, evidence, finding, reason):
    found = verdict(gap, **evidence)
    assert (found.finding, found.tasks_needed) == (finding, None)
    assert reason in found.reason


@pytest.mark.parametrize(
    ("gap", "changes", "evidence", "reason"),
    [
        (0.08, {}, {}, "less than the 0.1 that matters"),
        (around(0.2, reach=0.3), {}, {}, "may be none"),
        (around(0.3, count=19), {}, {}, "fewer than 20 tasks"),
        (0.2, {}, {"is_masked": False}, "not masked"),
        (0.2, {}, {"lost": 0.2}, "Errors kept 20%"),
        (0.2, {"reading_lift": 0.04}, {}, "does not clearly beat"),
        (0.2, {"unanswered_from_code": 0.06}, {}, "6% of those from code"),
        (0, {"unanswered_from_code": 0.11, "unanswered_from_text": 0.11}, {}, "cut short"),
        (0.12, {"reading_gap_answered": 0.08}, {}, "without the replies"),
        (0.04, {"reading_gap_answered": 0.08}, {}, "without the replies"),
        (0, {"right_from_text": 0.97, "right_from_code": 0.97}, {}, "ceiling"),
        (0, {"reading_lift": 0.29}, {}, "too near the floor"),
        (-0.2, {}, {"is_complete": False}, "leaves cases open"),
        (around(0.2, reach=0.18), {}, {"spread": UNEVEN}, "depends on which are asked"),
        (around(-0.2, reach=0.18), {}, {"spread": UNEVEN}, "depends on which are asked"),
        (0, {}, {"spread": UNEVEN}, "depends on which are asked"),
        (
            0.15,
            {},
            {"styles": [StyleGap("form", "loop", around(0.6), around(0))]},
            "one form, loop",
        ),
        (
            0,
            {},
            {"styles": [StyleGap("form", "loop", around(0.3), around(-0.1))]},
            "one form, loop",
        ),
    ],
)
def test_what_leaves_it_open(gap, changes, evidence, reason):
    found = verdict(gap, changes, **evidence)
    assert found.finding == "inconclusive"
    assert reason in found.reason


def test_tasks_needed_is_given_only_where_more_tasks_would_settle_it():
    wide = around(0, reach=0.15, count=40)
    assert 150 <= verdict(wide).tasks_needed <= 600
    assert verdict(wide, most_tasks=100).tasks_needed is None
    assert verdict(wide, {"right_from_text": 0.93, "right_from_code": 0.93}).tasks_needed is None
    assert verdict(wide, is_complete=False).tasks_needed is None
    assert verdict(wide, {"reading_lift": 0.2}).tasks_needed is None
    assert verdict(wide, spread=Spread(0.05, 1, reach=0.14)).tasks_needed is None
