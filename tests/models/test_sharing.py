"""Work that is done once, and slots that callers share."""

import asyncio
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.llama.drafts import Drafter
from driftloop_server.models.llama.sampler import Sampler
from generating import in_lockstep, replies, rows_in, settled, watching

STORY, SHORT = Prompt("Tell a story."), Sampling(max_tokens=20)


@pytest.fixture
def model(make, load, monkeypatch):
    """Its replies run to their limit."""
    loaded = load(make(layers=2), parallel=4, context=4096)
    monkeypatch.setattr(loaded.tokenizer, "ends_reply", lambda _: False)
    return loaded


def test_the_start_of_an_earlier_prompt_is_not_read_again(model):
    start = "A long instruction. " * 10
    replies(model, (Prompt(start + "A"), Sampling(max_tokens=1)))
    with watching() as seen:
        replies(model, (Prompt(start + "B"), Sampling(max_tokens=1)))
    assert rows_in(seen.passes) == len("B\n\n")


def test_a_reply_like_an_earlier_one_takes_few_passes(model):
    long = Sampling(max_tokens=100)
    first = replies(model, (STORY, long))
    with watching() as seen:
        assert replies(model, (STORY, long)) == first
    assert len(seen.passes) < 50


@given(st.lists(st.integers(0, 2**18), min_size=2, max_size=80, unique=True), st.integers(0, 6))
def test_a_draft_goes_on_as_the_text_it_has_read(tokens, most):
    drafter, half = Drafter(), len(tokens) // 2
    drafter.read(tokens)
    assert [guess.token for guess in drafter.guesses(tokens[:half], most)] == tokens[half:][:most]


def test_many_replies_share_passes_that_are_wider_than_a_ragged_one(make, load):
    model = load(make(layers=1))
    hot = [replace(SHORT, temperature=5, seed=n) for n in range(96)]
    with watching() as seen:
        replies(model, *((Prompt(f"{n} is the start of a prompt."), hot[n]) for n in range(96)))
    wide = [spans for spans in seen.passes if rows_in([spans]) > 60]
    assert all(len({len(span.tokens) for span in spans}) == 1 for spans in wide)
    assert rows_in(wide) > 0.8 * rows_in(seen.passes)


def test_a_function_is_read_once_for_all_the_questions_about_it(make, load):
    model = load(make(layers=1))
    functions = [f"Read this. {letter * 50} " for letter in "abcdef"]
    asked = [(Prompt(f"{each}{n}"), Sampling(max_tokens=1)) for n in range(8) for each in functions]
    with watching() as seen:
        replies(model, *asked)
    assert rows_in(seen.passes) < sum(map(len, functions)) + 5 * len(asked)


def test_a_prompt_goes_on_when_the_one_that_it_waited_for_is_cancelled(model):
    start = "A long instruction. " * 100

    async def main():
        first, second = (
            asyncio.create_task(model.generate(Prompt(start + end), SHORT)) for end in "AB"
        )
        await settled()
        await model.generate(STORY, Sampling(max_tokens=1), call_id="another")
        assert model._engine._leaders
        first.cancel()
        return await second

    reply = in_lockstep(main())
    assert [reply] == replies(model, (Prompt(start + "B"), SHORT))


def test_prompts_that_arrive_together_share_their_start(model):
    start = "A shared instruction. "
    with watching() as seen:
        replies(model, *((Prompt(start + end), Sampling(max_tokens=1)) for end in "ABCD"))
    assert rows_in(seen.passes) < 2 * len(start)


def test_equal_prompts_in_flight_are_generated_once(model, tmp_path):
    with watching() as seen:
        first, *others = replies(
            CachingBackend("m", model, DiskCache(tmp_path / "r")), *[(STORY, SHORT)] * 3
        )
    assert others == [replace(first, cached=True)] * 2
    assert seen.logits.total() == first.tokens


def test_an_equal_prompt_outlives_the_cancelled_one_that_it_waited_for(model, tmp_path):
    async def main():
        store = DiskCache(tmp_path / "replies")
        first, second = (
            asyncio.create_task(CachingBackend("m", model, store).generate(STORY, SHORT))
            for _ in range(2)
        )
        await asyncio.sleep(0)
        first.cancel()
        return await second

    assert [in_lockstep(main())] == replies(model, (STORY, SHORT))


def test_a_small_caller_does_not_wait_behind_a_large_one(model):
    async def main():
        large, small = (partial(model.generate, call_id=number) for number in (1, 2))
        many = [asyncio.create_task(large(Prompt(str(n)), SHORT)) for n in range(200)]
        await many[0]
        for _ in range(3):
            await small(STORY, SHORT)
        finished = sum(task.done() for task in many)
        for task in many:
            task.cancel()
        return finished

    assert in_lockstep(main()) < 50


def test_a_lone_chain_and_a_study_take_turns(model):
    async def main():
        large, small = (partial(model.generate, call_id=number) for number in (1, 2))
        hot = Sampling(max_tokens=200, temperature=5)
        prompts = (Prompt(f"{n} is a long prompt. " * 5) for n in range(200))
        many = [asyncio.create_task(large(prompt, SHORT)) for prompt in prompts]
        await many[0]
        with watching() as seen:
            await small(STORY, hot)
        for task in many:
            task.cancel()
        return sum(len(spans) > 1 for spans in seen.passes)

    # By slots alone, each of its 200 tokens would wait for a pass of the study's.
    assert 10 < in_lockstep(main()) < 120


def test_a_cancelled_caller_frees_its_slots_and_its_queue(model):
    async def main():
        begun, endless = asyncio.Event(), Sampling(max_tokens=4000, temperature=1)

        async def on_text(_):
            begun.set()

        many = asyncio.gather(*(model.generate(STORY, endless, on_text) for _ in range(50)))
        await begun.wait()
        many.cancel()
        await model.generate(STORY, replace(SHORT, seed=1))

    with watching() as seen:
        in_lockstep(main())
    assert seen.logits.total() < 1000
    assert len(seen.passes[-1]) == 1


def test_logits_that_are_not_finite_fail_only_their_own_reply(model, monkeypatch):
    expected, choose = replies(model, (STORY, SHORT)), Sampler.choose

    def spoiling(sampler, logits):
        return choose(sampler, logits * np.nan if sampler._sampling.seed else logits)

    async def main():
        calls = (model.generate(STORY, replace(SHORT, seed=seed)) for seed in (0, 1))
        return await asyncio.gather(*calls, return_exceptions=True)

    monkeypatch.setattr(Sampler, "choose", spoiling)
    sound, spoiled = in_lockstep(main())
    assert ([sound], str(spoiled.__cause__)) == (expected, "the model's logits are not finite")


def test_a_failed_pass_fails_its_replies_and_the_engine_goes_on(model, monkeypatch):
    expected = replies(model, (STORY, SHORT))
    with monkeypatch.context() as patched:
        patched.setattr("llama_cpp.llama_decode", lambda *_: -3)
        with pytest.raises(RuntimeError, match="generation failed"):
            replies(model, (STORY, SHORT))
    assert replies(model, (STORY, SHORT)) == expected
