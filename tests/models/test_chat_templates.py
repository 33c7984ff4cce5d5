"""A model is given the prompts that it was trained on."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache

import pytest
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

import endpoints
from doubling import DOUBLE, of_kind, request
from driftloop import Client, Run
from driftloop_server.core.backend import Prompt, Sampling, Thinking
from driftloop_server.core.errors import BadRequestError, ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.llama import native
from driftloop_server.models.llama.chat_template import read_template
from driftloop_server.models.llama.tokenizer import Tokenizer
from generating import replies, watching
from in_process import in_process
from processes import driftloop
from thinkers import TEMPLATE, fed, real_template, thinker
from vocabularies import FOLDER

NAMES = sorted(path.stem for path in (FOLDER / "templates").glob("*.jinja"))
NOT_FOR_CHAT = [name for name in NAMES if name.endswith("-tts") or "translategemma" in name]
# These templates have no switch for thinking. To answer at once, they get empty reasoning, which
# a finished turn leaves out. The first only transcribes speech.
NO_SWITCH = ["Qwen3-ASR", "mistralai-Ministral-3-14B-Reasoning-2512", "unsloth-Apriel-1.5"]
NO_SWITCH += ["NVIDIA-Nemotron-Nano-v2"]
ASKED = Prompt("Say what it does.\n", "This function")
ANSWER, THOUGHT = "This function doubles n.", "It multiplies"
SHORT = Sampling(max_tokens=8, max_thinking_tokens=16)


@cache
def vocabulary(name):
    return native.load_weights(FOLDER / f"ggml-vocab-{name}.gguf", vocabulary_only=True)


class OwnRendering(Jinja2ChatFormatter):
    """Renders real texts, with none of the stand-ins that the product learns from."""

    strftime_now = datetime(2025, 1, 1).strftime

    def text(self, *answered, thinks=False, system=""):
        messages = [{"role": "system", "content": system}] if system else []
        messages += [{"role": "user", "content": ASKED.message}]
        messages += [{"role": "assistant", **each} for each in answered]
        self.add_generation_prompt = not answered
        given = dict.fromkeys(["enable_thinking", "thinking", "reasoning"], thinks)
        if not thinks:
            given["thinking_budget"] = 0
        elif "no_think'" in self.template:
            given["reasoning_effort"] = "high"
        for more in ({}, {"tools": [], "functions": "[]", "datetime": "Jan 01 2025"}):
            with suppress(Exception):
                return self(messages=messages, **given, **more).prompt
        return ""


def both(template, vocabulary_name, look):
    tokenizer = Tokenizer(vocabulary(vocabulary_name), template, look)
    bos, eos = ("<s>", "</s>") if "spm" in vocabulary_name else ("<|endoftext|>",) * 2
    return tokenizer, OwnRendering(template, eos, bos)


def begins(tokenizer, text, tokens):
    whole = tokenizer._with_bos(tokenizer.tokens(text, special=True))
    return whole[: len(tokens)] == tokens


def spelled(tokenizer, tokens):
    return b"".join(map(tokenizer.piece, tokens))


@pytest.mark.parametrize("name", [name for name in NAMES if name not in NOT_FOR_CHAT])
def test_our_tokens_begin_those_of_the_finished_turn(name):
    vocabulary_name = "llama-spm" if "istral" in name or "Phi" in name else "qwen2"
    look = (lambda *_: "") if "LFM2.5" in name else None  # this family has both kinds of model
    tokenizer, own = both(real_template(name), vocabulary_name, look)
    for system in ("", "Be brief."):
        tokens = tokenizer.prompt_tokens(ASKED, system)
        prompt, finished = own.text(system=system), own.text({"content": ANSWER}, system=system)
        assert prompt or system
        if system not in prompt:
            assert b"Be brief.\n\nSay what" in spelled(tokenizer, tokens)
        elif finished.startswith(prompt) and name not in NO_SWITCH:
            assert begins(tokenizer, finished, tokens)
        else:  # the template writes a past turn otherwise than the model wrote it
            asked = tokenizer._with_bos(tokenizer.tokens(prompt, special=True))
            assert spelled(tokenizer, tokens).startswith(spelled(tokenizer, asked))

    prompt, turn = own.text(thinks=True), tokenizer.turn.thinking
    reasoned = dict.fromkeys(["reasoning_content", "thinking", "reasoning"], THOUGHT)
    finished = own.text({"content": ANSWER, **reasoned}, thinks=True)
    if THOUGHT in finished and finished.startswith(prompt) and not look:
        written = finished[len(prompt) : finished.index(THOUGHT)]
        assert written.strip() == turn.opening.strip()
        after = turn.after + written + THOUGHT + turn.to_answer
        assert begins(
            tokenizer, finished, tokenizer.in_turn(turn.before, ASKED.message, after, ASKED.prefill)
        )
    elif turn:
        assert begins(tokenizer, prompt, tokenizer.in_turn(turn.before, ASKED.message, turn.after))


@pytest.mark.parametrize("name", NOT_FOR_CHAT)
def test_a_template_that_takes_no_plain_message_is_refused_with_the_way_out(name):
    with pytest.raises(ModelLoadError, match="--chat-template"):
        Tokenizer(vocabulary("qwen2"), real_template(name))


def test_a_space_before_the_answer_is_written_only_before_a_prefill():
    template = (
        "{% for m in messages %}{{ '[INST] ' + m.content + ' [/INST]' if m.role == 'user' "
        "else ' ' + m.content + eos_token }}{% endfor %}"
    )
    tokenizer, own = both(template, "llama-spm", None)
    finished = own.text({"content": ANSWER})
    assert begins(tokenizer, finished, tokenizer.prompt_tokens(ASKED))
    assert begins(tokenizer, finished, tokenizer.prompt_tokens(Prompt(ASKED.message)))


PLAIN = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)
# As a publisher's template for a whole family, of which only some models think.
FAMILY = PLAIN.replace(
    "{{ m.content }}",
    "{% if m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}",
)
MENTIONS = PLAIN.replace("m.content", "m.content.split('</think>')[-1]")
SWITCHED = "{{ '<|think|>' if enable_thinking }}" + PLAIN
TAGS = "<user>", "<assistant>", "<end>", "<think>", "</think>", "<|channel>", "<channel|>"
MUSES = {"<assistant>": "<think>", "<think>": " hm", " hm": "</think>", "n": " doubles it"}
CHANNELS = {"<assistant>": "<|channel>", "<|channel>": "thought", "thought": " hm"}
CHANNELS |= {" hm": "<channel|>", "n": " doubles it"}


@pytest.mark.parametrize("template", [PLAIN, FAMILY, MENTIONS], ids=["plain", "family", "mentions"])
def test_a_model_that_does_not_think_gets_one_prompt_from_every_publisher(tmp_path, load, template):
    path = thinker(tmp_path / "t.gguf", {"<assistant>": "Sure", "n": " doubles it"}, template, TAGS)
    model = load(path)
    _, text = fed(model, ASKED, replace(SHORT, thinking=Thinking.OFF))
    assert text == "<s><user>Say what it does.\n<end><assistant>This function doubles it</s>"
    assert not model.provenance.thinks
    with pytest.raises(BadRequestError, match="cannot think"):
        replies(model, (ASKED, replace(SHORT, thinking=Thinking.ON)))


@pytest.mark.parametrize(
    ("template", "script"),
    [(PLAIN, MUSES), (FAMILY, MUSES), (MENTIONS, MUSES), (SWITCHED, CHANNELS)],
    ids=["plain", "family", "mentions", "switched"],
)
def test_a_model_that_begins_to_think_is_taken_to(tmp_path, load, template, script):
    model = load(thinker(tmp_path / "t.gguf", script, template, TAGS))
    [reply] = replies(model, (ASKED, SHORT))
    assert (model.provenance.thinks, reply.reasoning, reply.text) == (True, "hm", " doubles it")


@pytest.mark.parametrize("script", [MUSES, {"<assistant>": "Sure"}])
def test_a_model_is_looked_at_only_once(tmp_path, load, monkeypatch, script):
    monkeypatch.setattr("driftloop_server.models.files._SETTLED_SECONDS", -9)
    path, found = thinker(tmp_path / "t.gguf", script, PLAIN, TAGS), []
    for _ in range(2):
        with watching() as seen:
            thinks = load(path, cache_dir=str(tmp_path), inexact=True).provenance.thinks
        found.append((thinks, bool(seen.passes)))
    assert found == [(script is MUSES, True), (script is MUSES, False)]


def test_the_wrapper_that_granite_is_asked_for_is_opened_and_taken_off(tmp_path, load):
    template = real_template("ibm-granite-granite-3.3-2B-Instruct")
    script = MUSES | {"<|end_of_role|>": "<think>", " doubles it": "</response>"}
    markers = *TAGS, "<|end_of_role|>"
    model = load(thinker(tmp_path / "t.gguf", script, template, markers), context=2048)
    reply, text = fed(model, ASKED, SHORT)
    assert text.endswith("<think> hm</think><response>This function doubles it</response>")
    assert (reply.text, reply.truncated) == (" doubles it", False)
    _, text = fed(model, ASKED, replace(SHORT, thinking=Thinking.OFF))
    assert "<response>" not in text


@pytest.mark.parametrize("start", ["<think>Hm</think><response>", "<response>\n", ""])
def test_a_wrapper_from_an_endpoint_reaches_no_step(start):
    def wrapping(fields):
        return endpoints.completion(f"{start}{endpoints.doubler(fields)}</response>")

    with (
        endpoints.serving(wrapping) as seen,
        in_process(Settings(models=(f"it={seen.url}",))) as server,
        Client(server.address) as client,
    ):
        events = list(client.run_study(request(cycles=2)))
    assert "response>" not in str([step.content for step in of_kind(events, "step")])
    assert events[-1].summary.metrics["drift_code"].value == 0
    assert not events[0].started.rendered_prompts


def test_a_given_template_replaces_a_broken_one_and_the_run_file_shows_it(tmp_path):
    task = {"id": "d", "text": DOUBLE.text, "code": DOUBLE.code, "entry_point": "double"}
    (tmp_path / "d.jsonl").write_text(json.dumps(task | {"tests": [{"input": "3"}]}))
    model = thinker(tmp_path / "t.gguf", template="{% if")
    (tmp_path / "a.jinja").write_text(TEMPLATE)
    (tmp_path / "b.jinja").write_text("Hello. " + TEMPLATE)

    def run(*flags):
        common = "d.jsonl", "--start=code", "--cycles=1", "--threads=1", "--cache-dir", tmp_path
        return driftloop("run", *common, "--model", model, *flags, cwd=tmp_path)

    assert "--chat-template FILE" in " ".join(run().stderr.split())
    for name in "ab":
        assert run(f"--chat-template={name}.jinja", f"--out={name}.jsonl").returncode == 0
    events = Run.load(tmp_path / "b.jsonl").events
    started = events[0].started
    assert started.model.chat_template == "Hello. " + TEMPLATE
    assert sorted(started.rendered_prompts) == ["describe", "paraphrase", "rewrite", "write"]
    assert started.rendered_prompts["describe"] == (
        f"Hello. <user>{started.prompts.describe.message}\n\nBegin your reply with:\n\n"
        "This function<assistant><muse>${reasoning}<done><say>This function"
    )
    assert not any(step.generation.cached for step in of_kind(events, "step"))
    assert driftloop("compare", "a.jsonl", "b.jsonl", cwd=tmp_path).returncode == 0
    resumed = run("--chat-template=a.jinja", "--resume=b.jsonl")
    assert "chat template is" in " ".join(resumed.stderr.split())


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b"x" * 600_000, None], ids=range(4))
def test_a_file_that_is_no_template_is_refused(tmp_path, content):
    path = tmp_path / "t.jinja"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ModelLoadError, match=r"chat template .*t\.jinja"):
        read_template(path)
