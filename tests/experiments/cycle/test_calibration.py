"""Runs the instrument on models of known skill: single trials of `make calibration`."""

from dataclasses import replace

import pytest

import planted
from calibration import (
    CASES,
    LOSSY,
    findings,
    outcomes,
    settled_as_promised,
)
from planted import Plant


@pytest.fixture(scope="module")
def bench():
    with planted.bench() as bench:
        yield bench


@pytest.mark.thorough
@pytest.mark.xdist_group("planted")
@pytest.mark.parametrize(
    ("name", "seed", "finding", "diagnosis", "reason"),
    [
        ("a gap of 0.15", 0, "supports", "reading", "gets less from code"),
        ("examples in the text", 0, "inconclusive", None, "leaves cases open"),
        ("answers from code cut", 0, "inconclusive", None, "--max-tokens"),
        # About one study in ten of equal skill is inconclusive, and that of seed 0 is one.
        pytest.param(
            *(
                "copies what it cannot describe",
                1,
                "contradicts",
                None,
                "any lead of text is below",
            ),
            marks=pytest.mark.slow,
        ),
        ("fails at wording", 1, "contradicts", "wording", "any lead of text is below"),
    ],
)
def test_one_trial(bench, name, seed, finding, diagnosis, reason):
    verdict = bench.study(CASES[name].plant, seed=seed)[0].verdict
    assert (verdict.finding, verdict.diagnosis) == (finding, diagnosis)
    assert reason in verdict.reason


@pytest.mark.thorough
@pytest.mark.xdist_group("planted")
def test_a_model_that_spells_code_out_is_flagged_and_never_wins(bench):
    summary, _ = bench.study(replace(CASES["spells the code out"].plant, tasks=30, write=1), seed=0)
    assert summary.metrics["round_trip_correctness"].value == summary.metrics["copied"].value == 1
    assert summary.verdict.finding == "supports"
    plants = replace(LOSSY, tasks=30), Plant(write=1, spells_out=True, tasks=30)
    assert outcomes(bench, plants, trials=1) == {"worse": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_false_findings_are_rare_and_intervals_cover(bench, name):
    counts = findings(bench, CASES[name], trials=20)
    assert counts["false"] <= 2
    assert counts["covered"] >= 17 or CASES[name].gap is None
    assert counts["supports"] >= 16 or name != "a gap of 0.15"


@pytest.mark.slow
def test_tasks_needed_is_enough(bench):
    counts = settled_as_promised(bench, Plant(code=0.45), trials=20)
    assert counts["settled"] >= 0.75 * counts["promised"] > 0


@pytest.mark.slow
def test_a_run_seldom_differs_from_its_own_resample(bench):
    counts = outcomes(bench, (LOSSY, LOSSY), trials=40)
    assert counts["worse"] + counts["better"] <= 3
