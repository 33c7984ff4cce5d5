import math

import numpy as np
import pytest

from driftloop_server.stats.asymmetry import Item, confidence_for, decide_asymmetry
from driftloop_server.stats.estimate import estimate


def planted(text, code, baseline=0.0, count=200, **unanswered):
    """Returns items with exactly these means, where an item right from the weaker is from both."""
    places = (np.arange(count) + 0.5) / count
    return [Item(float(at < text), float(at < code), baseline, **unanswered) for at in places]


@pytest.mark.parametrize(
    ("items", "finding", "obstacle"),
    [
        (planted(0.6, 0.6), "contradicts", None),
        (planted(0.5, 0.7), "contradicts", None),
        (planted(0.35, 0.28), "supports", None),
        (planted(0.8, 0.76, count=1000), "contradicts", None),
        (planted(0.8, 0.76, baseline=0.6, count=1000), "supports", None),
        (planted(0.2, 0.05, baseline=0.2), "inconclusive", "floor"),
        (planted(0.99, 0.98), "inconclusive", "ceiling"),
        (planted(1, 0.7), "supports", None),
        (planted(0.6, 0.6, count=10), "inconclusive", "tasks"),
        (planted(0.6, 0.4, unanswered_code=0.2), "inconclusive", "unanswered"),
        (planted(0.6, 0.4, unanswered_text=0.2), "supports", None),
        (planted(0.6, 0.6, unanswered_text=0.2), "inconclusive", "unanswered"),
        (planted(0.6, 0.6, unanswered_code=0.2), "contradicts", None),
    ],
)
def test_the_rule(items, finding, obstacle):
    ruling = decide_asymmetry(items)
    assert (ruling.finding, ruling.obstacle) == (finding, obstacle)
    assert ruling.lead_at_least <= ruling.gap.low <= ruling.gap.high <= ruling.lead_at_most


def test_a_few_uneven_operations_limit_any_number_of_tasks():
    items = [Item(0.6, 0.3 + 0.1 * (n % 6), 0, (str(n % 6),)) for n in range(600)]
    assert decide_asymmetry(items).obstacle == "operations"
    assert decide_asymmetry([item._replace(operations=()) for item in items]).obstacle is None


def test_a_sample_of_the_baseline_is_as_uncertain_as_its_size():
    items = [Item(0.8, 0.8, n % 2 if n < 40 else math.nan) for n in range(400)]
    lift, sample = decide_asymmetry(items).lift, estimate([0, 1] * 20)
    assert lift.value == pytest.approx(0.3)
    assert lift.high - lift.low == pytest.approx(sample.high - sample.low, rel=0.1)


def test_planned_looks_widen_the_bound_that_the_reason_gives():
    one, three = (decide_asymmetry(planted(0.6, 0.58), confidence_for(n), "chance") for n in (1, 3))
    assert three.lead_at_most > one.lead_at_most
    points = math.ceil(1000 * three.lead_at_most) / 10
    assert three.reason.startswith(f"text leads by at most {points} points, so code loses less")
    assert three.reason.endswith("over chance")
