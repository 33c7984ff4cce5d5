"""`driftloop cause` from end to end, on models that train for a few steps."""

import asyncio
import json
import shutil
import subprocess
from contextlib import closing
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from filelock import FileLock

from driftloop_server.core.backend import Passage
from driftloop_server.core.settings import Settings
from driftloop_server.models.llama.model import LlamaModel
from driftloop_server.training.cause import corpus
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.folder import CauseFolder
from driftloop_server.training.cause.held_out import held_out_items
from processes import COMMAND, driftloop, error_from, eventually, json_from, spawned

SIZES = {"arms": "0,100", "seeds": 1, "tokens": 4096, "width": 32, "functions": 100, "tasks": 2}
TINY = ["cause", *(f"--{name}={value}" for name, value in SIZES.items()), "--workers=1"]
CYCLE = {"pass_at_1", "round_trip_correctness", "loss_code"}


def with_torch(test):
    """Importing torch takes seconds, so one worker takes all such tests."""
    return pytest.mark.thorough(pytest.mark.xdist_group("torch")(test))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("cause")
    return out, json_from(*TINY, "--out", out)


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "copy")


def scores_in(out):
    """Each has the CPU time of its run, so a run that was repeated has other bytes."""
    return {str(path.relative_to(out)): path.read_bytes() for path in out.glob("*/*/scores.json")}


@with_torch
def test_it_reports_the_endpoint_the_baselines_and_each_arms_cycle(finished):
    out, result = finished
    gaps = [result["arms"][arm]["gap"]["value"] for arm in ("0", "100")]
    assert gaps[0] != gaps[1]
    effect = {"value": gaps[0] - gaps[1], "low": -2, "high": 2, "count": 1}
    assert result["metrics"]["order_effect"] == pytest.approx(effect)
    assert result["verdict"]["finding"] == "FINDING_INCONCLUSIVE"
    assert result["baselines"]["bag_of_tokens"]["from_code"]["value"] == 0.5
    assert result["baselines"]["untrained"]["from_code"]["value"] > 0.5
    assert all(arm.keys() >= CYCLE for arm in result["arms"].values())
    assert json.loads((out / "summary.json").read_text()) == result
    assert "bag of tokens" in (out / "chart.svg").read_text()


@with_torch
def test_it_repeats_only_what_is_missing_and_gets_the_same_figures(finished, copied):
    (copied / (lost := "seed-0/100/scores.json")).unlink()
    before = scores_in(copied)
    again = driftloop(*TINY, "--out", copied)
    assert "Going on after 2 of 3 runs." in again.stderr
    assert "Does code gain from coming first? Inconclusive." in again.stdout
    assert scores_in(copied).keys() - before.keys() == {lost}
    assert before.items() <= scores_in(copied).items()
    assert json.loads((copied / "summary.json").read_text()) == finished[1]


@with_torch
def test_a_folder_with_other_settings_in_use_or_damaged_is_refused(copied):
    assert "made with tokens 4096, not 5000" in error_from(*TINY, "--tokens=5000", "--out", copied)
    assert "made with arms '0,100', not '0,95'" in error_from(*TINY, "--arms=0,95", "--out", copied)
    with FileLock(copied / ".lock"):
        assert "another command is writing" in error_from(*TINY, "--out", copied)
    (copied / "seed-0/0/scores.json").write_text('{"from_text": []}')
    assert "scores.json is damaged" in error_from(*TINY, "--out", copied)
    (copied / "settings.json").unlink()
    assert "holds other work" in error_from(*TINY, "--out", copied)


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--arms=0,101"], "'101' is no arm"),
        (["--arms=0,,100"], "'' is no arm"),
        (["--arms=50"], "two or more"),
        (["--width=40"], "multiple of 16"),
        (["--width=8192", "--layers=128", "--batch=1000000"], "each worker needs about"),
    ],
)
def test_a_bad_design_is_refused_before_anything_is_written(tmp_path, flags, error):
    assert error in error_from(*TINY, *flags, "--out", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_missing_extra_is_named(tmp_path):
    with patch("driftloop_server.core.extras.find_spec", lambda _: None):
        assert "--extras tune" in error_from(*TINY, "--out", tmp_path)
    with patch("driftloop_server.core.extras.find_spec", lambda name: name != "ray"):
        assert "--extras ray" in error_from("cause", "--ray=127.0.0.1:1", "--out", tmp_path)


@with_torch
def test_a_device_that_is_not_there_is_named(tmp_path):
    assert "torch cannot use cuda:99" in error_from(*TINY, "--device=cuda:99", "--out", tmp_path)


@with_torch
def test_run_and_probe_take_a_trained_model(finished, tmp_path):
    model = "--model", finished[0] / "seed-0/0/model.gguf", "--threads=1", "--cache-dir", tmp_path
    probed = json_from("probe", *model, "--limit=4", "--out", tmp_path / "probe.jsonl")
    assert probed["metrics"]["code_for_text"]["count"] == 4
    flags = "--limit=1", "--cycles=1", "--max-tokens=8", "--out", tmp_path / "run.jsonl"
    assert json_from("run", *model, *flags)["metrics"]["pass_at_1"]["count"] == 1


@with_torch
def test_the_readouts_see_the_states_that_llama_cpp_gives_for_the_gguf(tmp_path):
    from driftloop_server.training.cause.model import hidden_states, new_model, write_model

    model = new_model(CauseDesign(), seed=0)
    write_model(model, path := tmp_path / "model.gguf")
    passages = [passage for item in held_out_items(20, 0)[::4] for passage in item.function]
    documents = [corpus.join_document(corpus.tokenize(passage), [])[:-1] for passage in passages]
    with closing(LlamaModel(path, Settings(threads=1, parallel=1))) as served:
        wanted = asyncio.run(served.hidden_states([Passage("", passage) for passage in passages]))
    np.testing.assert_allclose(hidden_states(model, documents), wanted, atol=2e-3)


@with_torch
def test_the_loss_is_that_of_each_document_alone_under_the_usual_attention():
    import torch

    from driftloop_server.training.cause.model import new_model, token_losses

    model, documents = (
        new_model(CauseDesign(), seed=0),
        corpus.make_batch(CauseDesign().all_arms[3], 0, 0, 512),
    )
    together = token_losses(model, documents).split([len(each) - 1 for each in documents])
    model.set_attn_implementation("eager")
    for losses, tokens in zip(together, (torch.tensor([each]) for each in documents), strict=True):
        assert losses.mean().item() == pytest.approx(model(tokens, labels=tokens).loss.item(), 1e-5)


@with_torch
def test_arms_of_one_order_end_with_the_same_weights_even_after_a_checkpoint(finished, tmp_path):
    from driftloop_server.training.cause.model import new_model
    from driftloop_server.training.cause.run import Pretraining, carry_out

    design = CauseDesign(**SIZES | {"arms": "0,0"})
    (folder := CauseFolder(tmp_path, design)).prepare()
    run = folder.runs[-1]
    training = Pretraining(new_model(design, run.seed), run, run.arm)
    next(training.run())
    training.save()
    with patch.object(corpus, "make_batch", wraps=corpus.make_batch) as make_batch:
        carry_out(run, "cpu")
    assert (run.name, make_batch.call_count) == ("0_2", design.steps - 1)
    same, other = ((finished[0] / f"seed-0/{arm}/model.gguf").read_bytes() for arm in (0, 100))
    assert run.model.read_bytes() == same != other


@pytest.mark.slow
def test_a_kill_leaves_no_worker_and_two_workers_give_the_figures_of_one(tmp_path):
    flags = *TINY, "--tokens=20000", "--seeds=2", "--tasks=0", "--out"
    command = [*COMMAND, *flags, out := tmp_path / "killed", "--workers=2"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: len(scores_in(out)) > 1)
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert len(workers) >= 2
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers))
    assert 1 < len(before := scores_in(out)) < 6
    resumed = json_from(*flags, out, "--workers=2", run=spawned)
    assert before.items() <= scores_in(out).items()
    assert resumed == json_from(*flags, tmp_path / "whole")
