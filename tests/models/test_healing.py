"""A begun reply and a scored continuation, where the text ends inside a token."""

import asyncio

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

from driftloop_server.core.backend import Passage, Prompt, Sampling
from driftloop_server.models.llama.context import Span
from driftloop_server.tasks.suite import suite_tasks
from generating import replies, watching, without_shortcuts
from vocabularies import fed_and_written, real_tokenizer

BEGUN = [
    ("```python\ndef func(xs):", "\n    return xs\n"),
    ("```python\ndef func(xs) -> List[int]:", "\n\treturn xs\n"),
    ("```python\ndef func():", " return 1"),
    ("```python\ndef func(a='x'):", "\r\n    pass"),
    ("This function", " sums the numbers."),
    ("This function", "'s result is a sum."),
    (">>> f([1, 2])\n", "[1, 4]\n"),
    (">>> f('')\n", "\n"),
    ('{"output": "', '"}'),
    ("The answer is 12", "345."),
    ("結果は", "です。"),
]
# Half of a vocabulary can follow a space, so these take seconds.
AFTER_A_SPACE = [("def f():\n    ", "return 1"), ('{"output": ', '"aab"}')]
# With these tokens, `x):` can end in three ways.
PIECES = [")", ":", "\n", "):", "):\n", ":\n", ":a", "):\n\n"]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["qwen2", "llama-bpe", "llama-spm"])
@pytest.mark.parametrize("texts", [BEGUN, pytest.param(AFTER_A_SPACE, marks=pytest.mark.slow)])
def test_the_tokens_fed_are_a_prefix_of_those_of_the_natural_text(name, texts):
    tokenizer = real_tokenizer(name)
    headers = [task.code.partition(":\n") for task in suite_tasks("easy")]
    for begun, rest in texts + [(head + ":", "\n" + body) for head, _, body in headers]:
        natural = tokenizer.tokens(begun + rest)
        assert fed_and_written(tokenizer, begun, rest) == (natural, rest), begun


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["qwen2", "llama-bpe"])
def test_these_vocabularies_would_split_a_header_wrongly(name):
    tokenizer, (begun, rest) = real_tokenizer(name), BEGUN[0]
    unhealed = tokenizer.tokens(begun)
    assert tokenizer.tokens(begun + rest)[: len(unhealed)] != unhealed


def chance_of(model, tokens):
    """From the context that writes replies, a token at a time."""
    context = model._engine._context
    seq_id = context.kv_cache.open()
    logits = [context.decode([Span(seq_id, [token])])[0][0].copy() for token in tokens[:-1]]
    context.kv_cache.close(seq_id)
    return log_softmax(logits, axis=1)[range(len(logits)), tokens[1:]].sum()


def endings_by_hand(model, start):
    """Each way to write `start` and then `):`, with what it writes beyond that."""
    token = {model.tokenizer.piece(n).decode(errors="replace"): n for n in range(259, 259 + 8)}
    before = model.tokenizer.prompt_tokens(Prompt("Hi", start))
    ways = {"": ["):"], "\n": ["):\n"], "\n\n": ["):\n\n"]}
    return {more: before + [token[piece] for piece in way] for more, way in ways.items()}


@pytest.mark.parametrize("kind", ["dense", "recurrent"])
def test_a_greedy_reply_begins_with_the_likeliest_ending(make, load, kind):
    path, starts, chosen = make(kind, layers=2, width=128, pieces=PIECES), "abcdefgh", set()
    model, twin = load(path), load(path, parallel=1)
    begun = replies(model, *((Prompt("Hi", f"{s}):"), Sampling(max_tokens=4)) for s in starts))
    for start, reply in zip(starts, begun, strict=True):
        endings = endings_by_hand(twin, start)
        chosen.add(best := max(endings, key=lambda more: chance_of(twin, endings[more])))
        assert reply.text.startswith(best)
    assert len(chosen) > 1


@pytest.mark.parametrize("kind", ["dense", "sliding window", "recurrent"])
def test_going_back_from_an_ending_leaves_no_trace(make, load, kind):
    # The engine reads `)` to weigh `)` and `:\n` against `):`, and at times has to take it back.
    path = make(kind, layers=2, width=128, pieces=[")", ":", "\n", ":\n", ":a", "):"])
    requests = [
        (Prompt("Hi", f"f({n}):"), Sampling(max_tokens=6, temperature=1, seed=n)) for n in range(12)
    ]
    alone = without_shortcuts(load(path, parallel=1))
    assert len(alone._endings.find_endings(alone.tokenizer.tokens("f(1):")).children) > 1
    expected = [replies(load(path, parallel=1), request)[0] for request in requests[:3]]
    with watching() as seen:
        in_turn = replies(alone, *requests)
    assert in_turn[:3] == expected
    if kind != "recurrent":  # which is exact with one slot only
        with watching() as together:
            assert replies(load(path, parallel=4), *requests) == in_turn
        assert together.logits == seen.logits


def test_a_score_does_not_depend_on_where_the_tokens_split(make, load):
    model = load(make(layers=2, width=128, pieces=PIECES))
    text = "f(x):\n\n    x"
    cuts = [Passage(text[:at], text[at:]) for at in range(2, 8)]
    steps = [Passage(text[:at], text[at]) for at in range(2, 7)]
    rests, each = (asyncio.run(model.log_likelihoods(passages)) for passages in (cuts, steps))
    # The chain rule holds at each character, and no character is more than certain.
    np.testing.assert_allclose(rests[:-1] - rests[1:], each, atol=0.02)
    assert each.max() < 1e-3
    plain = model.tokenizer.plain_tokens
    ways = [chance_of(model, plain("f(x" + end)) for end in ("):", "):\n", "):\n\n")]
    assert rests[3] == pytest.approx(chance_of(model, plain(text)) - logsumexp(ways), abs=0.02)
