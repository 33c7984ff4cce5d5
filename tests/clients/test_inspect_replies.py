"""What Inspect's providers say when they give no reason for stopping."""

import asyncio

import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from driftloop import inspect_tasks
from driftloop import messages as m


@pytest.fixture
def answer(monkeypatch):
    def answer(text, tokens):
        output = ModelOutput.from_content("mockllm", text, stop_reason="unknown")
        output.usage = ModelUsage(output_tokens=tokens)
        model = get_model("mockllm/model", custom_outputs=[output])
        monkeypatch.setattr(inspect_tasks, "get_model", lambda: model)
        return asyncio.run(inspect_tasks._answer(8, m.Question(prompt={"message": "Go."})))

    return answer


def test_a_reply_that_used_every_token_is_truncated_and_an_empty_one_is_a_fault(answer):
    assert (answer("a", 7).truncated, answer("a", 8).truncated) == (False, True)
    with pytest.raises(RuntimeError, match="no reply"):
        answer("", 0)
