"""Tokens are drawn with the stated probabilities."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import chisquare

from driftloop_server.core.backend import Sampling
from driftloop_server.models.llama.sampler import Sampler


def shares_by_sorting(logits, temperature, top_p, top_k, min_p):
    kept = np.where(logits >= np.sort(logits)[-min(top_k, len(logits))], logits, -np.inf)
    shares = softmax(kept.astype(np.float64) / temperature)
    descending = np.sort(shares)[::-1]
    least = descending[min(descending.cumsum().searchsorted(top_p), len(shares) - 1)]
    shares[shares < max(least, min_p * shares.max())] = 0
    return shares / shares.sum()


@pytest.mark.parametrize(
    ("temperature", "top_p", "top_k", "min_p"),
    [
        *[(*pair, 0, 0) for pair in [(1, 1), (0.5, 1), (4, 1), (1, 0.9), (2, 0.3), (0.7, 0.6)]],
        *[(1, 1, 7, 0), (1, 1, 9999, 0), (1, 1, 0, 0.4), (0.5, 1, 0, 0.4)],
        *[(2, 0.6, 12, 0), (2, 0.7, 0, 0.7), (0.6, 0.8, 15, 0.3)],
    ],
)
def test_draws_follow_the_nucleus_that_sorting_gives(temperature, top_p, top_k, min_p):
    random, logits = np.random.default_rng(0), np.full(1300, -np.inf, np.float32)
    possible = [0, 511, 512, 1299, *random.choice(range(513, 1299), 20, replace=False)]
    logits[possible] = random.integers(0, 8, len(possible)) / 4  # so that some are tied
    sampler = Sampler(Sampling(temperature=temperature, top_p=top_p, top_k=top_k, min_p=min_p))
    counts = np.bincount([sampler.choose(logits) for _ in range(4000)], minlength=len(logits))
    shares = shares_by_sorting(logits, temperature, top_p, top_k, min_p)
    assert not counts[shares == 0].any()
    assert chisquare(counts[shares > 0], 4000 * shares[shares > 0]).pvalue > 0.001


@pytest.mark.parametrize(
    "sampling", [Sampling(), Sampling(temperature=1e-300), Sampling(temperature=1, top_p=1e-9)]
)
def test_the_extremes_take_the_likeliest_token(sampling):
    sampler, logits = Sampler(sampling), np.array([30, 30.01, -40], np.float32)
    assert {sampler.choose(logits) for _ in range(50)} == {1}


@pytest.mark.parametrize(
    ("penalty", "logits", "written"),
    [
        ({}, [4, 3, 2.5], [0, 0, 0, 0, 0]),
        ({"repeat_penalty": 2}, [4, 3, 2.5], [0, 2, 0, 0, 0]),
        ({"repeat_penalty": 2}, [-1, -1.2, -1.5], [0, 2, 0, 0, 0]),
        ({"presence_penalty": 2}, [4, 3, 2.5], [0, 1, 2, 0, 0]),
        ({"frequency_penalty": 0.8}, [4, 3, 2.5], [0, 0, 1, 2, 0]),
    ],
)
def test_only_the_repeat_penalty_counts_the_prompt(penalty, logits, written):
    sampler, row = Sampler(Sampling(**penalty)), np.array(logits, np.float32)
    sampler.read([1])
    assert [sampler.next_token(row) for _ in written] == written
    assert row.tolist() == pytest.approx(logits)
