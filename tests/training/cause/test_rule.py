"""The rule on planted figures. It must be able to say each of its three answers."""

from collections import Counter

import numpy as np
import pytest
import scipy

from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.summary import summarize_seeds
from driftloop_server.training.cause.verdict import decide_verdict


def judged(
    first=(0.8, 0.8),
    second=(0.8, 0.8),
    *,
    arms="0,100",
    seeds=5,
    noise=0.004,
    by_seed=0.0,
    bag=0.5,
    untrained=(0.6, 0.6),
    pairing=0.95,
    trial=0,
):
    """Each arm is planted as its readouts from text and from code."""
    design, random = CauseDesign(arms=arms, seeds=seeds), np.random.default_rng(trial)
    shifts = random.normal(0, by_seed, seeds)

    def seeds_of(text, code, **more):
        return [
            {
                "from_text": text + random.normal(shift, noise),
                "from_code": code + random.normal(shift, noise),
                **more,
            }
            for shift in shifts
        ]

    learned = {"code_for_text": pairing, "text_for_code": pairing}
    scores = {arm.name: seeds_of(0.7, 0.7, **learned) for arm in design.all_arms}
    for arm, planted in zip(design.compared, (first, second), strict=True):
        scores[arm.name] = seeds_of(*planted, **learned)
    scores["untrained"] = seeds_of(*untrained, bag_from_text=bag, bag_from_code=bag)
    summary = summarize_seeds(design, scores)
    return summary, decide_verdict(design, summary), scores


EFFECT = {"first": (0.8, 0.7)}


@pytest.mark.parametrize(
    ("planted", "finding", "reason"),
    [
        (EFFECT, "supports", "reaches the margin of 0.02."),
        (EFFECT | {"by_seed": 0.05}, "supports", ""),  # only if the seeds are paired
        ({}, "contradicts", "below the margin"),
        ({"first": (0.8, 0.79)}, "contradicts", "below the margin"),
        ({"second": (0.8, 0.7)}, "contradicts", "below the margin"),
        ({"first": (0.9, 0.7), "second": (0.9, 0.7)}, "contradicts", "below the margin"),
        (EFFECT | {"arms": "100,50,0,mismatched"}, "supports", "arm 100 minus that in arm 0"),
        (EFFECT | {"arms": "50,scrambled"}, "supports", "These arms are a control"),
        ({"arms": "50,50"}, "inconclusive", "cannot contradict"),
        ({"arms": "mismatched-0,mismatched-100"}, "inconclusive", "cannot contradict"),
        ({"first": (0.9, 0.8)}, "contradicts", "below the margin"),  # only text gains
        ({"first": (0.7, 0.7)}, "supports", ""),  # the gap does not change
        ({"first": (0.98, 0.7), "second": (0.98, 0.8)}, "supports", ""),
        ({"first": (0.8, 0.79), "noise": 0.06}, "inconclusive", "neither shown nor ruled out"),
        (EFFECT | {"seeds": 4}, "inconclusive", "takes 5 seeds"),
        (EFFECT | {"seeds": 1}, "inconclusive", "[-2.000, 2.000]"),
        (EFFECT | {"bag": 0.77}, "inconclusive", "a bag of tokens"),
        ({"bag": 0.8}, "inconclusive", "a bag of tokens"),
        ({"untrained": (0.79, 0.79)}, "inconclusive", "an untrained model"),
        ({"first": (0.98, 0.98), "second": (0.98, 0.98)}, "inconclusive", "at the ceiling"),
        ({"first": (0.8, 0.99), "second": (0.7, 0.99)}, "inconclusive", "code are at the ceiling"),
        ({"untrained": (0.76, 0.76)}, "inconclusive", "added too little"),
        ({"untrained": (0.5, 0.8)}, "inconclusive", "added too little"),
        ({"pairing": 0.55}, "inconclusive", "hardly learned"),
    ],
)
def test_planted_figures_get_their_finding(planted, finding, reason):
    _, verdict, _ = judged(**planted)
    assert verdict.finding == finding
    assert reason in verdict.reason


def test_the_interval_is_that_of_a_paired_t_test_and_the_parts_add_up():
    summary, _, scores = judged((0.82, 0.7), noise=0.02, by_seed=0.05)
    readouts = [[seed["from_code"] for seed in scores[arm]] for arm in ("100", "0")]
    effect, text, code = (summary.metrics[f"{name}_effect"] for name in ("order", "text", "code"))
    wanted = scipy.stats.ttest_rel(*readouts).confidence_interval()
    assert (code.low, code.high, code.count) == pytest.approx((*wanted, 5))
    assert code.value + text.value == pytest.approx(effect.value)


@pytest.mark.parametrize(("effect", "wrong"), [(0, "supports"), (0.02, "contradicts")])
def test_noise_seldom_gives_the_wrong_finding(effect, wrong):
    trials = (judged((0.8, 0.8 - effect), noise=0.04, trial=n)[1] for n in range(100))
    assert Counter(verdict.finding for verdict in trials)[wrong] <= 5


def test_a_gain_of_text_alone_does_not_support_the_thesis():
    """The gain is about that of real runs, with no effect on code."""
    trials = [judged((0.834, 0.8), seeds=6, noise=0.01, trial=n) for n in range(200)]
    assert sum(summary.metrics["order_effect"].low > 0 for summary, *_ in trials) >= 160
    assert sum(verdict.finding == "supports" for _, verdict, _ in trials) <= 10
