"""One model's reply is recorded, and replayed through another."""

import numpy as np
import pytest
from scipy.special import log_softmax

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.traces import Divergence
from driftloop_server.models.llama.context import Span
from driftloop_server.models.llama.distributions import compared, pooled_distribution
from generating import in_lockstep, replies, rows_in, watching

PROMPT, GREEDY = Prompt("Tell a story. " * 6, "Once"), Sampling(max_tokens=70)


def log_chances_after(model, tokens):
    context = model._engine._context
    seq_id = context.kv_cache.open()
    rows = [context.decode([Span(seq_id, [token])])[0][0].copy() for token in tokens]
    return log_softmax(np.array(rows, np.float64), axis=1)


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_the_divergence_is_that_of_the_whole_distributions(make, load, kind):
    baseline, candidate = (load(make(kind, each, layers=2)) for each in (None, "Q4_0"))
    reply, trace = in_lockstep(baseline.traced(PROMPT, GREEDY))
    assert [reply] == replies(baseline, (PROMPT, GREEDY))
    found = in_lockstep(candidate.replay(trace))
    p, q = (
        log_chances_after(each, trace.tokens)[-reply.tokens :] for each in (baseline, candidate)
    )
    assert found.tokens == reply.tokens
    assert found.nats == pytest.approx(np.sum(np.exp(p) * (p - q)), rel=1e-3)
    assert found.agreeing == np.sum(p.argmax(axis=1) == q.argmax(axis=1)) < found.tokens


def test_a_model_does_not_diverge_from_itself_and_needs_no_pass_more(make, load):
    first, second = (load(make("dense", "Q8_0", layers=2)) for _ in range(2))
    reply, trace = in_lockstep(first.traced(PROMPT, GREEDY))
    with watching() as seen:
        both = in_lockstep(second.replay_and_generate(trace, PROMPT, GREEDY))
    assert both == (Divergence(reply.tokens, 0.0, reply.tokens, (0.0,) * reply.tokens), reply)
    assert rows_in(seen.passes) == len(trace.tokens)


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
@pytest.mark.parametrize("temperature", [0, 0.7])
def test_replaying_beside_a_reply_changes_neither(make, load, kind, temperature):
    baseline, candidate = (load(make(kind, each, layers=2)) for each in (None, "Q4_0"))
    sampling = Sampling(max_tokens=70, temperature=temperature)
    theirs, trace = in_lockstep(baseline.traced(PROMPT, sampling))
    divergence, reply = in_lockstep(candidate.replay_and_generate(trace, PROMPT, sampling))
    assert [reply] == replies(candidate, (PROMPT, sampling)) != [theirs]
    assert divergence == in_lockstep(candidate.replay(trace))


def test_other_rounding_changes_the_bits_and_next_to_nothing_else(make, load):
    path = make(layers=2)
    usual, other = load(path), load(path, other_rounding=True)
    _, trace = in_lockstep(usual.traced(PROMPT, GREEDY))
    found = in_lockstep(other.replay(trace))
    assert 0 < found.nats / found.tokens < 1e-4
    assert other.provenance.exact
    assert other.provenance.identity != usual.provenance.identity


def test_pooling_the_unlikely_tokens_of_a_large_vocabulary_loses_little():
    random = np.random.default_rng(0)
    first = (-1.6 * np.log(random.permutation(150_000) + 1)).astype(np.float32)  # Zipf's law
    second = first + random.normal(0, 0.5, first.size).astype(np.float32)
    p, q = log_softmax(np.array([first, second], np.float64), axis=1)
    whole, kept = np.sum(np.exp(p) * (p - q)), pooled_distribution(first)
    assert 0.95 * whole < compared(kept, second).nats < whole
    assert kept.tokens.nbytes + kept.logits.nbytes < 9000
