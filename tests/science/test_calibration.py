"""Runs the instrument on models with planted loss: the first trials of `make calibration`."""

import pytest

import planted
from planted import EQUAL, READING, WRITING


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (READING, "supports"),
        pytest.param(WRITING, "contradicts", marks=pytest.mark.slow),
        pytest.param(EQUAL, "inconclusive", marks=pytest.mark.slow),
    ],
)
def test_the_first_trial_of_each_kind(plant, finding):
    with planted.bench(trials=1) as bench:
        assert bench.findings(plant)[finding] == 1


@pytest.fixture(scope="module")
def bench():
    with planted.bench(trials=40) as bench:
        yield bench


@pytest.mark.slow
def test_loss_at_reading_is_found(bench):
    assert bench.findings(READING)["supports"] >= 36


@pytest.mark.slow
def test_loss_at_writing_is_not_blamed_on_reading(bench):
    findings = bench.findings(WRITING)
    assert findings["supports"] <= 2
    assert findings["contradicts"] >= 20


@pytest.mark.slow
def test_equal_loss_is_not_blamed_on_reading(bench):
    assert bench.findings(EQUAL)["supports"] <= 2


@pytest.mark.slow
def test_a_run_seldom_differs_from_its_own_resample(bench):
    outcomes = bench.outcomes(EQUAL, EQUAL)
    assert outcomes["worse"] + outcomes["better"] <= 2
