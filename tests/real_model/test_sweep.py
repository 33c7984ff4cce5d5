"""Sweeps of real GGUF files, and their divergence beside llama-perplexity's."""

import asyncio
import json
import re
import shutil
import subprocess
from contextlib import closing

import pytest

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.settings import QUICK_START_MODEL, Settings
from driftloop_server.core.traces import Trace
from driftloop_server.models.llama.context import Span
from driftloop_server.models.llama.distributions import pooled_distribution
from driftloop_server.models.llama.model import LlamaModel
from driftloop_server.models.weights.source import LocalSource
from processes import json_from
from random_models import random_model

MODEL = QUICK_START_MODEL.partition(":")[0]
GROUP = pytest.mark.xdist_group("torch")  # since converting needs it


def divergences(summary, name="kl_divergence"):
    return [each["metrics"][name] for each in summary["candidates"]]


@GROUP
def test_two_tasks_tell_two_quantizations_from_noise(cache, tmp_path):
    flags = "--limit", 2, "--cycles", 1, "--max-tokens", 12, "--cache-dir", cache
    summary = json_from(
        "sweep", "--quants", "q8_0,Q4_0", "--suite=easy", "--parallel=2", *flags, "--out", tmp_path
    )
    [candidate], noise = summary["candidates"], summary["noise"]["metrics"]["kl_divergence"]
    assert candidate["model"]["weights_bytes"] < summary["baseline"]["model"]["weights_bytes"]
    assert 0 < noise["value"] < candidate["metrics"]["kl_divergence"]["value"] / 10
    mean, *tail = (
        candidate["metrics"][f"kl_divergence{n}"]["value"] for n in ("", "_p99", "_p999")
    )
    assert mean < tail[0] <= tail[1]
    assert candidate["tokens_per_second"] > 0
    assert (summary["recommendation"], candidate["standing"]) == ("", "STANDING_UNDECIDED")


@pytest.mark.slow
def test_a_dozen_tasks_set_three_quantizations_apart(cache, tmp_path):
    flags = (
        "--suite=easy",
        "--limit",
        12,
        "--cycles",
        1,
        "--no-noise",
        "--cache-dir",
        cache,
        "--out",
        tmp_path,
    )
    q8, q5, q4 = divergences(json_from("sweep", "--quants", "F16,Q8_0,Q5_0,Q4_0", *flags))
    assert q8["high"] < q5["low"] < q5["high"] < q4["low"]


@pytest.mark.slow
def test_cached_and_resumed_sweeps_give_the_same_divergence(tmp_path):
    files = [
        random_model(tmp_path / f"{q}.gguf", quantization=q, layers=1) for q in ("F16", "Q4_0")
    ]
    files.append(random_model(tmp_path / "other.gguf", layers=1, pieces=["ab"]))
    flags = "--limit", 2, "--cycles", 1, "--max-tokens", 12, "--temperature", 0.5, "--threads", 1
    sweep = "sweep", *(f"--model={file}" for file in files), *flags, "--cache-dir", tmp_path
    sweep = *sweep, "--suite=easy"
    first = json_from(*sweep, "--out", tmp_path / "a")
    alike, unlike = (each["metrics"] for each in first["candidates"])
    assert (alike["kl_divergence_writing"]["value"] > 0, "kl_divergence" in unlike) == (True, False)
    assert any("no divergence for other" in warning for warning in first["warnings"])
    cached = json_from(*sweep, "--out", tmp_path / "b")
    assert [each["metrics"] for each in cached["candidates"]] == [alike, unlike]

    lines = (run := tmp_path / "a" / "01-Q4_0.jsonl").read_text().splitlines(keepends=True)
    assert [next(iter(json.loads(line))) for line in lines[-4:-2]] == ["replayed"] * 2
    run.write_text("".join(lines[:-3]))
    resumed = json_from(*sweep, "--out", tmp_path / "a")
    assert [each["metrics"] for each in resumed["candidates"]] == [alike, unlike]


@GROUP
@pytest.mark.skipif(
    not shutil.which("llama-perplexity"), reason="llama-perplexity is not installed"
)
@pytest.mark.slow
def test_the_divergence_is_llama_perplexitys_on_the_same_tokens(cache, tmp_path):
    paths, size = [LocalSource.parse(f"{MODEL}:{q}").gguf(cache) for q in ("Q8_0", "Q4_0")], 64
    with closing(LlamaModel(paths[0], Settings(threads=1))) as baseline:
        asking = Prompt("Write a Python function that sorts words, and explain it at length.")
        text = asyncio.run(baseline.generate(asking, Sampling(max_tokens=2 * size + 8))).text
        tokens = baseline.tokenizer.plain_tokens(text)
        traces = [trace_of(baseline, tokens[at : at + size]) for at in (0, size)]
    with closing(LlamaModel(paths[1], Settings(threads=1))) as candidate:
        first, second = (asyncio.run(candidate.replay(trace)) for trace in traces)
    (source := tmp_path / "text").write_text(text)
    command = ["llama-perplexity", "-t", "1", "-c", str(size), "-b", str(size), "--no-escape"]
    command += ["-f", source, "--kl-divergence-base", tmp_path / "base", "--no-warmup", "-m"]
    subprocess.run([*command, paths[0]], check=True, capture_output=True)
    printed = subprocess.run(
        [*command, paths[1], "--kl-divergence"], check=True, capture_output=True, text=True
    ).stdout
    # Its last row has the means so far, each with an error: two of PPL, KL, one more, and top-1.
    *_, last = (line for line in printed.splitlines() if line.count("±") == 5)
    _, _, divergence, _, agreement = map(float, re.findall(r"([\d.]+) ±", last))
    ours = first + second
    assert ours.nats / ours.tokens == pytest.approx(divergence, rel=0.1)
    assert 100 * ours.agreeing / ours.tokens == pytest.approx(agreement, abs=5)


def trace_of(model, chunk):
    """Records the places that llama-perplexity scores: the second half, but for the last."""
    context, half = model._engine._context, len(chunk) // 2
    context.decode([Span(seq_id := context.kv_cache.open(), chunk[:half], 0)])
    [rows] = context.decode([Span(seq_id, chunk[half:-1], half - 1)])
    return Trace(chunk[:-1], list(map(pooled_distribution, rows)))
