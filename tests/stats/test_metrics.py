from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from driftloop_sandbox import Result, Status, Value
from driftloop_server.core.language import Masking
from driftloop_server.experiments.cycle.copying import FLAGGED_FROM, copying
from driftloop_server.experiments.cycle.similarity import code_similarity, output_match
from driftloop_server.languages.python.language import Python
from driftloop_server.stats.estimate import (
    estimate,
    estimates,
    joint_estimate,
    percentile_estimate,
    rate_estimate,
)
from driftloop_server.stats.pass_at_k import pass_at_k
from driftloop_server.tasks.generator.drawing import graded_tasks
from driftloop_server.tasks.suite import suite_tasks


@pytest.mark.parametrize(("passes", "count"), [(3, 8), (1, 24), (115, 163)])
def test_pass_or_fail_scores_get_the_jeffreys_interval(passes, count):
    [estimate] = estimates([[1]] * passes + [[0]] * (count - passes))
    jeffreys = stats.beta(passes + 0.5, count - passes + 0.5).interval(0.95)
    assert (estimate.value, estimate.count) == (passes / count, count)
    assert (estimate.low, estimate.high) == pytest.approx(jeffreys, abs=0.012)


def test_all_passes_on_few_tasks_is_not_certainty():
    [estimate] = estimates([[1]] * 8)
    assert (estimate.low, estimate.high) == (pytest.approx(0.74, abs=0.02), 1)


@pytest.mark.parametrize(("a", "b"), [(0.2, 0.6), (2, 5)])
def test_intervals_cover_the_true_mean_of_skewed_scores(a, b):
    trials = estimates(np.random.default_rng(1).beta(a, b, size=(24, 2000)))
    covered = np.mean([trial.low <= a / (a + b) <= trial.high for trial in trials])
    assert 0.94 <= covered < 0.995


@given(st.lists(st.booleans(), min_size=3, max_size=8), st.integers(1, 3))
def test_pass_at_k_is_the_share_of_k_subsets_with_a_pass(samples, k):
    by_counting = np.mean([any(subset) for subset in combinations(samples, k)])
    assert pass_at_k([samples], [k])[f"pass_at_{k}"].value == pytest.approx(by_counting)


def test_pass_at_k_weighs_tasks_alike_and_leaves_out_what_it_cannot_measure():
    metrics = pass_at_k([[True] * 9, [False]], [1, 2])
    assert {name: estimate.value for name, estimate in metrics.items()} == {"pass_at_1": 0.5}


def test_equal_wrong_values_agree_and_equal_crashes_do_not():
    one, two = (Result(Status.WRONG_VALUE, Value(n)) for n in (1, 2))
    crash = Result(Status.EXCEPTION, detail="ZeroDivisionError")
    assert code_similarity([one, one, crash, one], [one, two, crash, crash], 1e-6) == 0.25


def test_a_score_that_was_not_measured_is_left_out_and_not_zero():
    first, second = estimates([[1, 1, np.nan], [0, np.nan, np.nan]])
    assert (first.count, second) == (2, estimate([1]))


def test_the_interval_of_a_ratio_covers_the_truth():
    random, ends = np.random.default_rng(2), [[0, 0], [0, 1], [1, 0], [1, 1]]
    trials = [
        joint_estimate(random.random((60, 2)) < [0.35, 0.7], ends, np.divide) for _ in range(500)
    ]
    assert 0.93 <= np.mean([trial.low <= 0.5 <= trial.high for trial in trials]) < 0.99
    assert joint_estimate([[1, 0]], ends, np.divide) is None


def test_a_rate_is_over_tokens_and_its_interval_over_tasks():
    found = rate_estimate([1e-7, 9e-6], [10, 90])
    assert (found.value, found.count) == (pytest.approx(9.1e-8), 2)
    assert 0 <= found.low < 1e-8 < 1e-7 < found.high < 1e-6
    assert rate_estimate([50, 50], [50, 50], ceiling=1).low < 1


def test_the_intervals_of_a_rate_and_a_percentile_cover_with_uneven_tasks():
    random, rates, percentiles = np.random.default_rng(0), 0, 0
    truth = np.quantile(random.gamma(4, 0.25, 10**6) * random.exponential(size=10**6), 0.99)
    for _ in range(200):
        tokens, scales = random.integers(40, 300, 24), random.gamma(4, 0.25, 24)
        found = rate_estimate(tokens[:12] * scales[:12], tokens[:12])
        rates += found.low <= 1 <= found.high
        found = percentile_estimate(list(map(random.exponential, scales, tokens)), 0.99)
        percentiles += found.low <= truth <= found.high
    assert min(rates, percentiles) >= 180


def test_equal_errors_match_as_outputs_and_different_ones_do_not():
    one = Result(Status.WRONG_VALUE, Value(1))
    key, index = (Result(Status.EXCEPTION, detail=name) for name in ("KeyError", "IndexError"))
    assert output_match([one, key, key, key], [one, key, index, one], 1e-6) == 0.5


@pytest.mark.parametrize(
    ("description", "share"),
    [
        ("It returns `[n * 2 for n in numbers]`.", 1),
        ("It takes n * 2 for each number.", 4 / 9),
        ("func(numbers) doubles each n in numbers.", 0),
    ],
)
def test_copying_is_the_share_of_the_body_that_is_quoted(description, share):
    code = Python().without_headers("def func(numbers):\n    return [n*2 for n in numbers]")
    assert copying(code, description) == share


@pytest.mark.parametrize(
    ("code", "description"),
    [
        (
            "return sorted(set(xs), reverse=True)[:3]",
            "sorted open paren set open paren xs close paren comma reverse equals True close paren "
            "open bracket colon three close bracket",
        ),
        (
            "return xs.filter((x) => x % 2 === 0).map((x) => x * x);",
            "It is xs dot filter, left paren, left paren, x, right paren, arrow, x mod two, is "
            "zero, right paren, dot map, left paren, left paren, x, right paren, arrow, x times x.",
        ),
        ("return [v * 2 for v in numbers if v > 5]", "It is [x * 2 for x in xs if x > 5]"),
        (
            "for (int i = 0; i < n; i++) total += v[i];",
            "First FOR, then INT, then I, next zero, then I, then N, I again, TOTAL, V and last I.",
        ),
    ],
)
def test_code_that_is_spelled_out_is_a_copy_in_any_language(code, description):
    assert copying(code, description) >= FLAGGED_FROM


def test_a_quoted_string_is_one_token():
    assert copying("return text + '.txt'", "It returns text followed by '.txt'") == 0


def test_honest_descriptions_are_seldom_taken_for_copies():
    tasks = [
        *suite_tasks("all"),
        *(t for level in (1, 2, 4, 6) for t in graded_tasks(24, 0, level)),
    ]
    masked = [Python().mask_task(task, Masking.FUNCTIONS) for task in tasks]
    flagged = [m.text for m in masked if copying(m.written_part(m.code), m.text) >= FLAGGED_FROM]
    assert flagged == []


@pytest.mark.parametrize("deviation", [0, 0.3])
def test_intervals_cover_when_tasks_are_few_operations_in_many_guises(deviation):
    random, covered, widths = np.random.default_rng(3), [], []
    for _ in range(100):
        effects, chosen = random.normal(0, deviation, 12), random.integers(12, size=(150, 2))
        scores = np.clip(effects[chosen].mean(axis=1) + random.normal(0, 0.25, 150), -1, 1)
        found = estimate(scores, -1, 1, [tuple(map(str, each)) for each in chosen])
        covered.append(found.low <= 0 <= found.high)
        widths.append(found.high - found.low)
    assert np.mean(covered) >= 0.92
    assert deviation or np.median(widths) < 0.1
