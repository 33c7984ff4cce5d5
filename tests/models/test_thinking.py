"""Local models that think: with real templates, and with GGUFs whose every token is scripted."""

import json
from dataclasses import replace

import pytest

from doubling import DOUBLE, of_kind, request
from driftloop import Client, InvalidRequestError, Run
from driftloop import messages as m
from driftloop_server.core.backend import Prompt, Sampling, Thinking
from driftloop_server.core.errors import PromptTooLongError
from driftloop_server.core.reasoning import LAST_THOUGHT
from driftloop_server.core.settings import Settings
from driftloop_server.models.llama.chat_template import learn_turn
from generating import replies, watching, without_shortcuts
from in_process import in_process
from processes import driftloop
from random_models import random_model
from thinkers import DRAFT, TEMPLATE, THINKER, fed, real_template, thinker

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
COHERE = "<|START_THINKING|>", "<|END_THINKING|>"
APRIEL = "[BEGIN FINAL RESPONSE]"
# What opens the reasoning unless the prompt has, what closes it, and how a direct prompt ends.
REAL = {
    "Qwen-Qwen3-0.6B": ("<think>", "</think>", "<think>\n\n</think>\n\n"),
    "Qwen3.5-4B": ("", "</think>", "<think>\n\n</think>\n\n"),
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": ("", "</think>", "<think>\n\n</think>\n\n"),
    "HuggingFaceTB-SmolLM3-3B": ("<think>", "</think>", "<think>\n\n</think>\n"),
    "openai-gpt-oss-120b": (ANALYSIS, "<|end|>", "assistant" + FINAL),
    "mistralai-Ministral-3-14B-Reasoning-2512": ("[THINK]", "[/THINK]", "[THINK][/THINK]"),
    "Cohere2MoE": ("", COHERE[1], "".join(COHERE) + "<|START_TEXT|>"),
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": (*COHERE, COHERE[1] + "<|START_RESPONSE|>"),
    "Apriel-1.6-15b-Thinker-fixed": ("", APRIEL, APRIEL + "\n"),
    "unsloth-Apriel-1.5": ("", APRIEL, APRIEL + "\n"),
    "google-gemma-4-31B-it": ("<|channel>thought", "<channel|>", "thought\n<channel|>"),
    "ByteDance-Seed-OSS": ("<seed:think>", "</seed:think>", "reflect>\n</seed:think>"),
    "Apertus-8B-Instruct": ("<|inner_prefix|>", "<|inner_suffix|>", "<|assistant_start|>"),
    "tencent-Hy3": ("", "</think:opensource>", "<think:opensource></think:opensource>"),
    "ibm-granite-granite-3.3-2B-Instruct": ("<think>", "</think>", "<|end_of_role|>"),
}


@pytest.mark.parametrize("name", REAL)
def test_markers_are_learned_from_real_templates(name):
    turn = learn_turn(real_template(name), bos="<s>", eos="</s>")
    opening, closing, direct = REAL[name]
    assert (turn.thinking.opening.strip(), turn.thinking.closing) == (opening, closing)
    assert turn.after.endswith(direct)


@pytest.mark.parametrize(
    "name", ["Qwen-Qwen2.5-7B-Instruct", "Qwen3-Coder", "unsloth-mistral-Devstral-Small-2507"]
)
def test_other_templates_have_no_reasoning(name):
    assert learn_turn(real_template(name), bos="<s>", eos="</s>").thinking is None


ASKED, SHORT = Prompt("Say it.", "This function"), Sampling(max_tokens=8, max_thinking_tokens=16)


@pytest.fixture
def scripted(tmp_path):
    return lambda script: thinker(tmp_path / "thinker.gguf", script)


def test_the_answer_is_begun_after_the_reasoning_and_counted_apart(scripted, load):
    reply, text = fed(load(scripted(THINKER)), ASKED, SHORT)
    assert (reply.reasoning, reply.reasoning_tokens) == (DRAFT + " hm", 4)
    assert (reply.text, reply.tokens, reply.truncated) == (" doubles it", 2, False)
    assert text.endswith(" hm<done><say>This function doubles it<said>")


@pytest.mark.parametrize(
    ("script", "thinking", "reasoning"),
    [
        (THINKER, Thinking.OFF, ""),
        (THINKER | {"<assistant>": "<say>"}, Thinking.AUTO, ""),
        (THINKER | {"<assistant>": "<say>"}, Thinking.ON, DRAFT + " hm"),
    ],
    ids=["off", "it declines", "it is made to"],
)
def test_thinking_can_be_switched(tmp_path, load, script, thinking, reasoning):
    path = thinker(tmp_path / "t.gguf", script, "{{ 'Think.' if enable_thinking }}" + TEMPLATE)
    reply, text = fed(load(path), ASKED, replace(SHORT, thinking=thinking))
    assert (reply.reasoning, bool(reply.reasoning_tokens)) == (reasoning, bool(reasoning))
    assert (reply.text, text.count("<say>"), "<muse>" in text) == (
        " doubles it",
        1,
        bool(reasoning),
    )


def test_a_reply_that_ends_inside_its_reasoning_is_truncated(scripted, load):
    [reply] = replies(load(scripted(THINKER | {" hm": "</s>"})), (ASKED, SHORT))
    assert (reply.text, reply.truncated, reply.reasoning_tokens) == ("", True, 4)
    assert (reply.reasoning, reply.reasoning_closed) == (DRAFT + " hm", False)


@pytest.mark.parametrize(
    ("budget", "thought", "is_closed"),
    [(1, "", True), (2, DRAFT, True), (3, DRAFT + " hm", True), (4, DRAFT + " hm", False)],
)
def test_reasoning_is_closed_at_its_budget(scripted, load, budget, thought, is_closed):
    reply, text = fed(load(scripted(THINKER)), ASKED, replace(SHORT, max_thinking_tokens=budget))
    assert (reply.text, reply.truncated) == (" doubles it", False)
    assert (reply.reasoning, reply.reasoning_tokens) == (thought, budget)
    assert reply.reasoning_closed == is_closed
    last = LAST_THOUGHT if is_closed else ""
    assert text.endswith(f"<muse>{thought}{last}<done><say>This function doubles it<said>")


def test_reasoning_needs_room_only_when_it_is_allowed(scripted, load):
    model, long = load(scripted(THINKER), context=64), replace(SHORT, max_thinking_tokens=60)
    with pytest.raises(PromptTooLongError, match=r"60 for reasoning.*--max-thinking-tokens"):
        replies(model, (ASKED, long))
    assert replies(model, (ASKED, replace(long, thinking=Thinking.OFF)))[0].text == " doubles it"


@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_batching_and_drafts_change_no_bit_of_a_reply_that_thinks(make, load, kind):
    """Random weights close their reasoning soon, if its marker is the commonest byte of theirs."""
    sampled = [replace(SHORT, temperature=1, seed=n, max_thinking_tokens=300) for n in range(6)]
    sampled += [replace(each, max_thinking_tokens=9 + each.seed) for each in sampled[:3]]
    requests = [(Prompt("Again and again and again.", "So"), each) for each in sampled]
    template = TEMPLATE.replace("<muse>", "").replace("<done>", "[w]")
    path = make(kind, template=template, layers=2, pieces=["[w]", *(f"[w]{n}" for n in range(12))])
    with watching() as together:
        batched = replies(load(path, context=512), *requests)
    model = without_shortcuts(load(path, context=512, parallel=1))
    with watching() as alone:
        assert [replies(model, each)[0] for each in requests] == batched
    assert together.logits == alone.logits
    closed = [reply.reasoning_closed for reply in batched if reply.reasoning and reply.text]
    assert (closed.count(False) >= 3, closed.count(True) >= 1) == (True, True)


def test_a_study_over_grpc_records_reasoning_and_never_passes_it_on(scripted):
    settings = Settings(models=(str(scripted(THINKER)),), threads=1)
    with in_process(settings) as server, Client(server.address) as client:
        events = list(client.run_study(request(cycles=2)))
    made = [step.generation for step in of_kind(events, "step") if step.index]
    started, summary = events[0].started, events[-1].summary
    assert all("SECRET" in each.reasoning for each in made)
    assert not any("SECRET" in each.prompt.message + each.reply for each in made)
    assert any(
        "def func(n):" in each.prompt.message for each in made if "Write" in str(each.prompt)
    )
    assert (summary.metrics["drift_code"].value, summary.metrics["pass_at_1"].value) == (0, 1)
    assert (summary.usage.reasoning_tokens, summary.usage.requests) == (4 * len(made), len(made))
    assert (started.model.thinks, started.model.name) == (True, "thinker.gguf")
    assert started.sampling.max_thinking_tokens == (4096 - 2 * 512) // 2


def test_a_thought_that_runs_long_is_not_drift_and_is_counted_apart(scripted, tmp_path):
    task = {"id": "d", "text": DOUBLE.text, "code": DOUBLE.code, "entry_point": "double"}
    (tmp_path / "d.jsonl").write_text(json.dumps(task | {"tests": [{"input": "3"}]}))
    flags = "--start=code", "--cycles=1", "--max-thinking-tokens=9", "--cache-dir", tmp_path
    model = scripted(THINKER | {" hm": DRAFT})
    finished = driftloop("run", "d.jsonl", "--model", model, *flags, "--out=r.jsonl", cwd=tmp_path)
    printed = " ".join(finished.stdout.split())
    assert "Warning: In 2 of 2 replies the reasoning was closed at --max-think" in printed
    assert "Reasoning was closed at its limit in 2." in printed
    summary = Run.load(tmp_path / "r.jsonl").events[-1].summary
    assert (summary.usage.closed_reasoning_requests, summary.usage.truncated_requests) == (2, 0)
    assert summary.metrics["drift_code"].value == 0


def test_a_model_that_never_closes_its_reasoning_is_not_told_to_raise_a_limit(scripted):
    settings = Settings(models=(str(scripted(THINKER | {" hm": "</s>"})),), threads=1)
    with in_process(settings) as server, Client(server.address) as client:
        *_, last = client.run_study(request(cycles=1))
    assert "2 of 2 replies were truncated, most of them since the model ended" in str(last.summary)


def test_a_model_that_cannot_think_is_not_measured_as_if_it_did(tmp_path):
    settings = Settings(models=(str(random_model(tmp_path / "plain.gguf", layers=1)),), threads=1)
    asked = request(sampling=m.Sampling(thinking=m.THINKING_ON))
    with in_process(settings) as server, Client(server.address) as client:
        events = client.run_study(asked)
        with pytest.raises(InvalidRequestError, match=r"plain.gguf cannot think"):
            next(events)
