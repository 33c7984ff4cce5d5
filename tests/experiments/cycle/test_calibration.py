"""Runs the instrument on models of known skill: single trials of `make calibration`."""

from dataclasses import replace

import pytest

import planted
from calibration import (
    CASES,
    LOSSY,
    easy,
    findings,
    outcomes,
    settled_as_promised,
)
from driftloop_server.runs.ids import Modality
from planted import Plant


@pytest.fixture(scope="module")
def bench():
    with planted.bench() as bench:
        yield bench


@pytest.mark.thorough
@pytest.mark.xdist_group("planted")
@pytest.mark.parametrize(
    ("plant", "finding", "reason"),
    [
        (CASES["misreads a fifth"].plant, "supports", "text leads by at least"),
        (easy(is_steady=True, traces=True, tasks=60), "contradicts", "less than 15%"),
        (easy(thinks=(0.25, 1.4), tasks=100), "inconclusive", "unanswered"),
        (easy(code=0.2, texts="vague", tasks=30), "inconclusive", "takes generated tasks"),
    ],
    ids=["misreads", "traces aloud", "thinks", "vague texts"],
)
def test_one_whole_study(bench, plant, finding, reason):
    verdict = bench.study(plant, seed=0)[0].verdict
    assert verdict.finding == finding
    assert reason in verdict.reason


@pytest.mark.thorough
@pytest.mark.xdist_group("planted")
def test_a_model_that_spells_code_out_is_flagged_and_never_wins(bench):
    summary, _ = bench.study(
        Plant(code=0, write=1, spells_out=True, starts=tuple(Modality), tasks=30), seed=0
    )
    assert summary.metrics["round_trip_correctness"].value == summary.metrics["copied"].value == 1
    assert summary.verdict.finding == "supports"
    plants = replace(LOSSY, tasks=30), Plant(write=1, spells_out=True, tasks=30)
    assert outcomes(bench, plants, trials=1) == {"worse": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_false_findings_are_rare_and_bounds_hold(name):
    counts = findings(CASES[name], trials=200)
    assert counts["false"] <= 10
    assert counts["bounds hold"] >= 186
    wanted = {"misreads a fifth": "supports", "equal skill": "contradicts"}.get(name)
    assert not wanted or counts[wanted] >= 160


@pytest.mark.slow
def test_tasks_needed_is_mostly_enough():
    counts = settled_as_promised(CASES["a gap of 0.15"], trials=100)
    assert counts["settled"] >= 0.7 * counts["promised"] > 0


@pytest.mark.slow
def test_a_run_seldom_differs_from_its_own_resample(bench):
    counts = outcomes(bench, (LOSSY, LOSSY), trials=40)
    assert counts["worse"] + counts["better"] <= 3
