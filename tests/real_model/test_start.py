"""What a command does not need, it does not import or load."""

import asyncio
import json
import os

import numpy as np
import pytest

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models import files
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.scorers.provenance import ScorerProvenance
from folders import STORED
from processes import spawned
from scripted import WordEncoder

RUN = STORED / "version_1/cycle.jsonl.gz"


def imports_of(*command, **options):
    """Returns the modules that the command and all its processes import."""
    finished = spawned(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}, **options)
    assert finished.returncode in (0, 2), finished.stderr[-1000:]
    return {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}


@pytest.mark.parametrize(
    "command", [("check", "--limit=1"), ("compare", RUN, RUN), ("report", RUN, "--out=a.html")]
)
def test_a_command_without_a_model_imports_no_torch(command, tmp_path):
    imported = imports_of(*command, cwd=tmp_path)
    assert ("driftloop_server.runs.reader" in imported, "torch" in imported) == (True, False)


@pytest.mark.slow
def test_a_replay_imports_no_torch_and_gives_the_same_figures(cache, tmp_path):
    study = "run", "--generate=1", "--task-seed=314", "--start=text", "--cycles=1"
    study += "--cache-dir", cache
    assert "torch" in imports_of(*study, "--out=1.jsonl", cwd=tmp_path)
    assert "torch" not in imports_of(*study, "--out=2.jsonl", cwd=tmp_path)
    first, second = ((tmp_path / f"{n}.jsonl").read_text().splitlines()[-1] for n in (1, 2))
    assert json.loads(first)["summary"]["metrics"] == json.loads(second)["summary"]["metrics"]


@pytest.fixture
def embed(tmp_path, monkeypatch):
    """Embeds a text on a fresh server, and returns the vector and whether the encoder loaded."""
    (folder := tmp_path / "encoder").mkdir()
    (folder / "weights").write_text("1")

    def run(text):
        loads = []
        monkeypatch.setattr(Catalog, "_load_scorer", lambda *_: loads.append(1) or WordEncoder())

        async def main():
            catalog = Catalog(Settings(models=(), encoder=str(folder), cache_dir=str(tmp_path)))
            encoder = await catalog.encoder.get()
            assert encoder.provenance.device == "cpu"
            return await encoder.embed(text)

        return asyncio.run(main()), bool(loads)

    return run


def test_the_encoder_loads_only_for_a_new_text_or_new_files(embed, tmp_path):
    (first, loaded), (again, loaded_again) = embed("a b"), embed("a b")
    assert (loaded, loaded_again, np.array_equal(first, again)) == (True, False, True)
    assert embed("a c")[1]
    (tmp_path / "encoder/tokenizer").write_text("2")
    assert embed("a b")[1]


def test_an_encoder_that_is_not_the_one_announced_gives_no_figure(embed, monkeypatch):
    embed("a")
    monkeypatch.setattr(WordEncoder, "provenance", ScorerProvenance("9" * 64, "cpu"))
    with pytest.raises(ModelLoadError, match="just changed"):
        embed("b")
    assert embed("b")[1]


def test_a_digest_is_remembered_only_while_the_file_is_unchanged(tmp_path, monkeypatch):
    (path := tmp_path / "weights").write_bytes(b"a")
    before, stat = files.remembered_sha256([path], tmp_path), path.stat()
    assert not (tmp_path / "notes").exists()  # it is too fresh to be trusted
    monkeypatch.setattr(files, "_SETTLED_SECONDS", -60)
    assert files.remembered_sha256([path], tmp_path) == before == files.hash_files([path])
    with monkeypatch.context() as patched:
        patched.setattr(files, "hash_files", None)
        assert files.remembered_sha256([path], tmp_path) == before
    while path.stat().st_ctime_ns == stat.st_ctime_ns:
        path.write_bytes(b"b")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert files.remembered_sha256([path], tmp_path) == files.hash_files([path]) != before
