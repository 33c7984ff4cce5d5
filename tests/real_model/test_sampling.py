"""A trained model reads the system prompt, and follows the settings of sampling."""

import pytest

from doubling import CODE, of_kind, request


@pytest.mark.slow
def test_each_setting_reaches_the_model(client):
    def described(**sampling):
        study = request(starts=[CODE], cycles=1, sampling={"max_tokens": 24, **sampling})
        events = list(client.run_study(study))
        return events[0].started, of_kind(events, "step")[1].generation

    _, greedy = described()
    assert described(temperature=5)[1].reply != greedy.reply
    assert described(temperature=5, top_k=1)[1].reply == greedy.reply
    assert described(temperature=5, min_p=1)[1].reply == greedy.reply
    assert described(repeat_penalty=5)[1].reply != greedy.reply
    started, told = described(system="Be brief.")
    assert started.rendered_prompts["describe"].startswith(
        "<|im_start|>system\nBe brief.<|im_end|>"
    )
    assert told.prompt_tokens < greedy.prompt_tokens  # it replaces a longer one
