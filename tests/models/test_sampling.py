"""The system prompt and the settings of sampling, from a flag to each kind of model."""

import asyncio
from dataclasses import replace

import pytest

from doubling import DOUBLE, of_kind, request
from driftloop import Client, InvalidRequestError
from driftloop import messages as m
from driftloop_server.core.backend import Prompt, Sampling, Thinking
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.settings import Settings
from driftloop_server.models.caching_backend import CachingBackend
from generating import replies, watching, without_shortcuts
from in_process import in_process
from processes import driftloop
from random_models import add_vocabulary
from thinkers import THINKER, fed, real_template, thinker

SHORT = Sampling(max_tokens=8, max_thinking_tokens=16)
EACH = {"top_k": 5, "min_p": 0.1, "repeat_penalty": 1.3, "system": "Be brief."}
EACH |= {"presence_penalty": 0.5, "frequency_penalty": 0.25}


def recommending(writer):
    writer.add_sampling_temp(0.6)
    writer.add_sampling_top_p(0.95)
    writer.add_sampling_top_k(20)
    writer.add_sampling_min_p(7.0)  # no such share exists


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    wise = thinker(folder / "wise.gguf", metadata=recommending)
    models = f"wise={wise}", f"plain={thinker(folder / 'plain.gguf')}"
    settings = Settings(models=models, threads=1, cache_dir=str(folder))
    with in_process(settings) as server, Client(server.address) as client:
        yield client


def chosen(sampling):
    return (
        sampling.temperature,
        sampling.top_p,
        sampling.top_k,
        sampling.min_p,
        sampling.recommended,
    )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, (0.6, 0.95, 20, 0, True)),
        ({"top_k": 0, "top_p": 0.5, "repeats": 2}, (0.6, 0.5, 0, 0, True)),
        ({"temperature": 0}, (0, 1, 0, 0, False)),
        ({"temperature": 0.3}, (0.3, 1, 0, 0, False)),
        ({"thinking": "off"}, (0, 1, 0, 0, False)),
        ({"model": "plain"}, (0, 1, 0, 0, False)),
    ],
)
def test_a_model_that_thinks_takes_what_its_file_recommends(client, flags, expected):
    task = {"id": "d", "text": DOUBLE.text, "code": DOUBLE.code, "entry_point": "double"}
    run = client.study(task | {"tests": [{"input": "2"}]}, cycles=1, start="code", **flags)
    assert chosen(run.events[0].started.sampling) == expected


@pytest.mark.parametrize(("sampling", "temperature"), [(None, 0.6), ({"temperature": 0}, 0)])
def test_a_request_that_says_greedy_stays_greedy(client, sampling, temperature):
    first, *_ = client.run_study(request(cycles=1, sampling=sampling))
    assert first.started.sampling.temperature == temperature


@pytest.mark.parametrize("models", [["wise", "plain"], ["plain", "wise"]])
def test_a_sweep_samples_every_model_as_its_baseline(client, models):
    sweep = m.RunSweepRequest(study=request(cycles=1), models=models, no_noise=True)
    events = list(client.run_sweep(sweep))
    expected = 0.6 if models[0] == "wise" else 0
    assert [each.sampling.temperature for each in of_kind(events, "started")] == [expected] * 2
    assert events[-1].HasField("sweep_summary")


@pytest.mark.parametrize(
    "bad",
    [
        {"min_p": 1.5},
        {"repeat_penalty": 0},
        {"presence_penalty": float("nan")},
        {"frequency_penalty": -3},
        {"system": "x" * 70_000},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_setting_out_of_range_is_refused_by_name(client, bad):
    with pytest.raises(InvalidRequestError, match=next(iter(bad))):
        list(client.run_study(request(sampling=bad)))


def test_the_caller_is_told_every_setting(client):
    asked = []

    def answer(question):
        asked.append(question.sampling)
        return m.Completion(reply="This function doubles n")

    list(client.drive_study(request(cycles=1, sampling=EACH), answer))
    assert asked
    assert all({name: getattr(each, name) for name in EACH} == EACH for each in asked)


def test_the_terminal_says_which_sampling_was_used(tmp_path):
    model = thinker(tmp_path / "wise.gguf", metadata=recommending)
    flags = "--limit=1", "--cycles=1", "--system=Be brief.", "--min-p=0.1", "--threads=1"
    finished = driftloop("run", "--model", model, *flags, "--cache-dir", tmp_path, cwd=tmp_path)
    assert (
        "temperature 0.6, top-k 20, top-p 0.95, min-p 0.1, defaults as the model's file "
        "recommends, with a system prompt"
    ) in " ".join(finished.stdout.split())


@pytest.mark.parametrize("thinking", Thinking)
def test_the_system_prompt_goes_where_the_template_puts_it(tmp_path, load, thinking):
    sampling = replace(SHORT, system="Be brief.", thinking=thinking)
    _, text = fed(load(thinker(tmp_path / "t.gguf")), Prompt("Hi"), sampling)
    assert text.startswith("<s><system>Be brief.<user>Hi<assistant>")


@pytest.mark.parametrize(
    ("template", "start"),
    [
        (None, "Be brief.\n\nHi\n\n"),
        ("[{{ messages[-1].content }}]", "[Be brief.\n\nHi]"),
        ("{{ raise_exception('no') if messages[1] }}({{ messages[0].content }})", "(Be brief.\n"),
    ],
    ids=["none", "it drops one", "it refuses one"],
)
def test_without_a_place_for_it_the_system_prompt_begins_the_message(make, load, template, start):
    tokenizer = load(make(template=template, layers=1)).tokenizer
    tokens = tokenizer.prompt_tokens(Prompt("Hi"), "Be brief.")[1:]
    assert b"".join(map(tokenizer.piece, tokens)).decode().replace("▁", " ").startswith(start)


def test_a_system_prompt_cannot_switch_thinking_behind_the_flag(make, load):
    model = load(make(template=real_template("HuggingFaceTB-SmolLM3-3B"), layers=1))
    with pytest.raises(BadRequestError, match="Use --thinking"):
        replies(model, (Prompt("Hi"), replace(SHORT, system="/no_think")))


def test_tokens_that_the_file_suppresses_are_never_written(tmp_path, load, monkeypatch):
    words = []

    def noting(*arguments):
        words.extend(add_vocabulary(*arguments))
        return words

    def suppressing(writer):
        writer.add_array("tokenizer.ggml.suppress_tokens", [words.index("▁doubles▁it")])

    monkeypatch.setattr("random_models.add_vocabulary", noting)
    model = load(thinker(tmp_path / "t.gguf", THINKER, metadata=suppressing))
    [reply] = replies(model, (Prompt("Say it.", "This function"), SHORT))
    assert (reply.text, reply.reasoning_tokens) == ("", 4)


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_batching_and_drafts_change_no_token_under_penalties(make, load, temperature):
    mild = {"repeat_penalty": 1.05, "presence_penalty": 0.05, "frequency_penalty": 0.02}
    sampling = Sampling(max_tokens=60, temperature=temperature, **EACH | mild)
    requests = [
        (Prompt(f"Again and again {n % 3}.", "So"), replace(sampling, seed=n % 3)) for n in range(6)
    ]
    path = make(layers=2)
    model = load(path)
    with watching() as together:
        batched = replies(model, *requests[:3]) + replies(model, *requests[3:])
    alone = without_shortcuts(load(path, parallel=1))
    assert [replies(alone, each)[0] for each in requests] == batched
    assert any(span.outputs > 1 for spans in together.passes for span in spans)
    unpenalized = replace(sampling, repeat_penalty=1, presence_penalty=0, frequency_penalty=0)
    assert replies(alone, (requests[0][0], unpenalized)) != batched[:1]


def test_the_cache_tells_every_setting_apart(make, load, tmp_path):
    cached = CachingBackend("it", load(make(layers=1)), DiskCache(tmp_path / "replies"))
    hot = Sampling(max_tokens=2, temperature=1)
    samplings = [hot, *(replace(hot, **{name: value}) for name, value in EACH.items())]

    async def hits():
        return [(await cached.generate(Prompt("Hi"), each)).cached for each in samplings * 2]

    assert asyncio.run(hits()) == [False] * len(samplings) + [True] * len(samplings)
