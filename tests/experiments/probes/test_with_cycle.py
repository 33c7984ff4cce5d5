import numpy as np
import pytest
from scipy.stats import spearmanr

from driftloop_server.experiments.probes.with_cycle import (
    Drifted,
    describe_gap_and_drift,
    measure_gap,
    rank_correlation,
)


def test_a_gap_is_of_shares_among_the_outputs():
    assert measure_gap(np.log([6, 2, 1, 1]) - 50, [-3] * 4, 0) == pytest.approx(np.log(0.6 / 0.25))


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
        ([each._replace(drift=1.0) for each in drifted(1)], "nothing to predict"),
    ],
)
def test_the_prediction(tasks, says):
    assert says in describe_gap_and_drift(tasks)


def test_the_correlation_is_spearmans_and_its_interval_allows_for_groups():
    _, gaps, drifts = zip(*(tasks := drifted(1)), strict=True)
    assert rank_correlation(tasks).value == pytest.approx(spearmanr(gaps, drifts).statistic)
    unrelated = [rank_correlation(drifted(0, seed)) for seed in range(100)]
    assert sum(each.low > 0 or each.high < 0 for each in unrelated) <= 10
