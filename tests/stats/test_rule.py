"""The rule of comparisons, on scores whose truth is known."""

import numpy as np
import pytest
from scipy.stats import beta

from driftloop_server.stats.bound import upper_bound
from driftloop_server.stats.rule import Evidence, Losses, decide, fewest_tasks, judge, plan_looks
from sweep_calibration import PLANTED, real_worlds, tally, task_runs_of_one_look

WITHIN, WORSE, UNDECIDED = "within the margin", "worse", "undecided"


def losses(lost, tasks=200, gained=0):
    scores = np.repeat([1.0, -1.0, 0.0], [lost, gained, tasks - lost - gained])
    return Losses(scores, np.ones(tasks))


def losing(*counts, left_to_lose=1, **fields):
    return Evidence(losses(*counts), left_to_lose, **fields)


def standings(decision):
    return [each.standing for each in decision.judgements]


@pytest.mark.parametrize("chance", [0.05, 0.00125])
@pytest.mark.parametrize(("failures", "tasks"), [(0, 1), (0, 59), (3, 60), (99, 100), (0, 10_000)])
def test_the_bound_on_passes_and_failures_is_clopper_and_pearsons(failures, tasks, chance):
    exact = beta.ppf(1 - chance, failures + 1, tasks - failures)
    assert losses(failures, tasks).at_most(chance) == pytest.approx(exact, abs=1e-5)


def test_the_bound_on_weighted_scores_is_the_quantile_of_their_resamples():
    random = np.random.default_rng(0)
    scores, weights = random.uniform(-1, 0.5, 12), random.integers(1, 9, 12) * 1.0
    shares = np.append(weights / np.average(weights, weights=weights), 1)
    drawn = random.exponential(size=(200_000, 13)) * shares
    resampled = np.quantile(drawn @ np.append(scores, 1) / drawn.sum(axis=1), 0.95)
    assert upper_bound(scores, weights, 1, 0.05) == pytest.approx(resampled, abs=0.003)


@pytest.mark.parametrize(("margin", "fewest"), [(0.05, 59), (0.2, 14)])
def test_the_fewest_tasks_are_the_first_that_certify(margin, fewest):
    assert fewest_tasks(margin) == fewest
    found = [judge(losing(0, tasks), margin).standing for tasks in (fewest - 1, fewest)]
    assert found == [UNDECIDED, WITHIN]


def test_looks_come_every_hundred_tasks_and_share_the_error_rate():
    assert [plan_looks(n) for n in (8, 149, 250)] == [[8], [149], [100, 200, 250]]
    assert plan_looks(5000) == list(range(100, 1001, 100))
    found = judge(losing(2, looks=10), 0.05).loss_at_most
    assert found == pytest.approx(beta.ppf(0.9875, 3, 198), abs=1e-5)


def test_candidates_go_from_largest_to_smallest_until_one_does_not_pass():
    candidates = [losing(1), losing(0), losing(40), losing(0)]
    decision = decide(candidates, [3, 4, 2, 1], 0.05)
    assert (decision.passed, decision.open) == ([1, 0], None)
    assert standings(decision) == [WITHIN, WITHIN, WORSE, WITHIN]
    assert decide(candidates, [3, 4, 0, 1], 0.05).passed == [0, 1]


def test_the_first_undecided_candidate_is_open_and_those_after_it_need_more_to_pass():
    decision = decide([losing(0, 70), losing(3, 70, 2), losing(0, 70), None], [0] * 4, 0.05)
    assert (decision.passed, decision.open) == ([0], 1)
    assert standings(decision) == [WITHIN, UNDECIDED, UNDECIDED, UNDECIDED]


def test_a_baseline_with_less_than_twice_the_margin_to_lose_vouches_for_nobody():
    decision = decide([losing(0, left_to_lose=0.09)], [0], 0.05)
    assert (standings(decision), decision.open) == ([UNDECIDED], None)
    assert judge(losing(0, left_to_lose=0.1), 0.05).standing == WITHIN
    assert judge(losing(0, 200, 90, left_to_lose=0), 0.05).is_better


def test_a_loss_from_one_start_is_not_made_up_for_by_a_gain_from_the_other():
    found = judge(losing(0, parts={"text": losses(40), "code": losses(0, 200, 40)}), 0.05)
    assert (found.standing, found.lost_part) == (WORSE, "text")


@pytest.mark.parametrize("flips", [0, 0.03, 0.1])
def test_tasks_needed_decides_a_candidate_that_is_as_good(flips):
    random, decided = np.random.default_rng(0), []

    def judged(tasks):
        lost, gained, _ = random.multinomial(tasks, [flips / 2, flips / 2, 1 - flips])
        return judge(losing(lost, tasks, gained), 0.05)

    for _ in range(40):
        if needed := judged(30).tasks_needed:
            decided.append(judged(needed).standing != UNDECIDED)
    assert sum(decided) >= 0.75 * len(decided) > 15


QUICK = "one loses 0.051, 44 tasks", "three lose 7 of 130 operations"


@pytest.mark.parametrize(
    "name",
    [each if each in QUICK else pytest.param(each, marks=pytest.mark.slow) for each in PLANTED],
)
def test_a_wrong_answer_comes_at_most_five_times_in_a_hundred(name):
    counts = tally([PLANTED[name]] * (40 if name in QUICK else 500))
    wrong = max(counts[each] for each in ("wrong_recommendation", "wrong_pass", "wrong_worse"))
    assert wrong <= 0.05 * counts["sweeps"]


@pytest.mark.slow
def test_nine_in_ten_real_pairs_are_decided_with_half_the_work_of_one_look(reference):
    counts = tally(worlds := real_worlds(reference, 1, neighbours=False))
    assert (counts["decided"] >= 0.9 * len(worlds), counts["wrong_pass"]) == (True, 0)
    one_look = task_runs_of_one_look(worlds, counts["decided"])
    assert counts["task_runs"] / len(worlds) <= one_look / 2
