"""The rule of a sweep, on scores whose truth is known."""

import numpy as np
import pytest
from scipy.stats import beta

from driftloop_server.experiments.sweep.recommendation import Candidate, recommend
from driftloop_server.stats.difference import Pair, decide
from driftloop_server.stats.estimate import rate_estimate, upper_bound


def recommended(baseline, *runs, sizes=None, operations=None, margin=0.05, **other_metrics):
    """Each run is its `drift_code` by task. `other_metrics` are the same for every candidate."""

    def pairs(before, after):
        shared = operations or [()] * len(before)
        return [Pair(*each[:2], 1, each[2]) for each in zip(before, after, shared, strict=True)]

    options = {"metric": "drift_code", "losses": {"drift_code"}, "margin": margin, "flipped": []}
    others = {name: pairs(*both) for name, both in other_metrics.items()}
    comparisons = [
        decide(
            {"drift_code": pairs(baseline, run), **others},
            **options,
            same_weights=False,
            guards=list(others),
            candidates=len(runs),
        )
        for run in runs
    ]
    sizes = sizes or range(9, 0, -1)
    return recommend(list(map(Candidate, "ABCDEF", sizes, comparisons)))


def failing(count, tasks=200):
    return [1.0] * count + [0.0] * (tasks - count)


@pytest.mark.parametrize("failures", [0, 3, 20])
def test_the_bound_on_passes_and_failures_is_clopper_and_pearsons(failures):
    found = upper_bound(np.array(failing(failures, 60)), np.ones(60), 1, 0.05)
    assert found == pytest.approx(beta.ppf(0.95, failures + 1, 60 - failures), rel=0.05)


def test_the_smallest_within_the_margin_is_recommended_whatever_the_order():
    found = recommended(failing(0), failing(1), failing(0), failing(40), sizes=[2, 3, 1])
    assert (found.name, found.tasks_needed) == ("A", None)
    assert [each.standing for each in found.judgements] == [*["within the margin"] * 2, "worse"]
    assert "C is worse, by 0.20" in found.reason


def test_without_sizes_the_last_is_taken_for_the_smallest():
    assert recommended(failing(0), failing(0), failing(0), sizes=[5, 0]).name == "B"


def test_more_candidates_need_more_tasks():
    same = failing(10, 70)
    assert recommended(same, same).name == "A"
    found = recommended(same, *[same] * 5)
    assert (found.name, found.tasks_needed > 70) == ("", True)


def test_a_dozen_tasks_on_which_nothing_changed_show_nothing():
    found = recommended(failing(3, 12), failing(3, 12))
    assert found.name == ""
    assert f"about {found.tasks_needed} tasks would tell" in found.reason


def test_a_baseline_that_always_fails_vouches_for_nobody():
    found = recommended(failing(195), failing(195))
    assert (found.name, found.tasks_needed) == ("", None)
    assert "always fails" in found.reason


def test_a_candidate_that_keeps_code_but_cannot_write_from_text_is_not_recommended():
    found = recommended(failing(0), failing(0), pass_at_1=(failing(180), failing(90)))
    assert (found.name, found.judgements[0].standing) == ("", "worse")
    assert "worse in pass_at_1" in found.reason


def test_losses_that_go_by_operation_are_not_averaged_away_by_many_tasks():
    operations = [(str(n % 10),) for n in range(1000)]
    baseline, run = ([float(n % 10 == each) for n in range(1000)] for each in (0, 1))
    assert recommended(baseline, run).name == "A"
    found = recommended(baseline, run, operations=operations)
    assert (found.name, found.tasks_needed) == ("", None)


@pytest.mark.thorough
@pytest.mark.parametrize(("tasks", "gains"), [(85, 0), (150, 0.1)])
def test_candidates_just_past_the_margin_are_seldom_recommended(tasks, gains):
    random, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        baseline = random.random(tasks) < 0.3
        chances = np.where(baseline, gains / 0.3, (gains + 0.051) / 0.7)
        runs = [baseline ^ (random.random(tasks) < chances) for _ in range(3)]
        wrong += bool(recommended(baseline * 1.0, *(run * 1.0 for run in runs)).name)
    assert wrong <= 5


@pytest.mark.thorough
@pytest.mark.parametrize("flips", [0, 0.03, 0.1])
def test_tasks_needed_settles_a_candidate_that_is_as_good(flips):
    random, settled = np.random.default_rng(0), []

    def swept(tasks):
        baseline = random.random(tasks) < 0.5
        return recommended(baseline * 1.0, (baseline ^ (random.random(tasks) < flips)) * 1.0)

    for _ in range(40):
        first = swept(30)
        if first.judgements[0].loss.value < 0.05 and first.tasks_needed:
            settled.append(bool(swept(first.tasks_needed).name))
    assert sum(settled) >= 0.75 * len(settled) > 15


def test_a_rate_is_over_tokens_and_its_interval_over_tasks():
    found = rate_estimate([1e-7, 9e-6], [10, 90])
    assert (found.value, found.count) == (pytest.approx(9.1e-8), 2)
    assert 0 <= found.low < 1e-8 < 1e-7 < found.high < 1e-6
    assert rate_estimate([50, 50], [50, 50], ceiling=1).low < 1


def test_the_interval_of_a_rate_covers_with_a_dozen_uneven_tasks():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        tokens = random.integers(40, 300, 12)
        found = rate_estimate(tokens * random.gamma(4, 0.25, 12), tokens)
        covered += found.low <= 1 <= found.high
    assert covered >= 184
