"""The instrument, on models with planted loss, over the first 40 of `make calibration`'s trials."""

import pytest

import planted
from planted import EQUAL, READING, WRITING


@pytest.fixture(scope="module")
def bench():
    with planted.bench(trials=40) as instruments:
        yield instruments


def test_loss_at_reading_is_found(bench):
    assert bench.findings(READING)["supports"] >= 36


def test_loss_at_writing_is_not_blamed_on_reading(bench):
    findings = bench.findings(WRITING)
    assert findings["supports"] <= 2
    assert findings["contradicts"] >= 20


def test_equal_loss_is_not_blamed_on_reading(bench):
    assert bench.findings(EQUAL)["supports"] <= 2


def test_a_run_seldom_differs_from_its_own_resample(bench):
    outcomes = bench.outcomes(EQUAL, EQUAL)
    assert outcomes["worse"] + outcomes["better"] <= 2
