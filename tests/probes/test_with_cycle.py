import numpy as np
import pytest
from scipy.stats import spearmanr

from driftloop_server.metrics.estimate import Estimate
from driftloop_server.probes.with_cycle import (
    Drifted,
    cause_of,
    gap_of,
    prediction_of,
    rank_correlation,
)

GAPS = "answer_gap", "features_gap", "features_gap_beyond_tokens"


@pytest.mark.parametrize(
    ("finding", "gaps", "answer_from_code", "cause"),
    [
        ("supports", (0, 0, -0.1), 0.6, "decoding"),
        ("supports", (0.2, 0, 0), 0.25, "representation"),
        ("supports", (0, 0.2, 0.12), 0.6, "representation"),
        ("supports", (0, 0.2, 0.02), 0.6, "neither"),
        ("supports", (0.2, -0.2, 0), 0.6, "neither"),
        ("supports", (0.07, 0, 0), 0.6, "neither"),
        ("supports", (0, 0, 0), 0.27, "neither"),
        ("supports", (0.2,), 0.6, "neither"),
        ("inconclusive", (0.2, 0, 0), 0.6, "neither"),
        ("contradicts", (0, 0, 0), 0.6, "neither"),
    ],
)
def test_the_cause(finding, gaps, answer_from_code, cause):
    values = dict(zip(GAPS, gaps, strict=False))
    values |= {"answer_from_code": answer_from_code, "features_code_to_code": 0.8}
    metrics = {name: Estimate(own, own - 0.05, own + 0.05, 200) for name, own in values.items()}
    assert cause_of(finding, metrics)[0] == cause


def test_a_gap_is_of_shares_among_the_outputs():
    assert gap_of(np.log([6, 2, 1, 1]) - 50, [-3] * 4, 0) == pytest.approx(np.log(0.6 / 0.25))


def drifted(strength, seed=0, count=200):
    """The four tasks of a group are much alike."""
    random = np.random.default_rng(seed)
    shape = 2, count // 4
    gaps, noise = random.standard_normal(shape).repeat(4, axis=1) + random.random((2, count))
    return [*map(Drifted, np.arange(count) // 4, gaps, (strength * gaps + noise > 1) * 1.0)]


@pytest.mark.parametrize(
    ("tasks", "says"),
    [
        (drifted(1), "goes with more drift"),
        (drifted(-1), "goes with less drift"),
        (drifted(0), "does not clearly predict"),
        (drifted(1, count=16), "there are 16"),
        ([own._replace(drift=1.0) for own in drifted(1)], "nothing to predict"),
    ],
)
def test_the_prediction(tasks, says):
    assert says in prediction_of(tasks)


def test_the_correlation_is_spearmans_and_its_interval_allows_for_groups():
    _, gaps, drifts = zip(*(tasks := drifted(1)), strict=True)
    assert rank_correlation(tasks).value == pytest.approx(spearmanr(gaps, drifts).statistic)
    unrelated = [rank_correlation(drifted(0, seed)) for seed in range(100)]
    assert sum(own.low > 0 or own.high < 0 for own in unrelated) <= 10
