"""The built packages, away from the checkout. Their dependencies are the tests' own."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from folders import ROOT


def installed(project, folder):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-compile", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, project], check=True)
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("with_a_model", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_wheel_has_its_code_tasks_and_pages(tmp_path, cache, with_a_model):
    options = {"env": installed(ROOT, tmp_path / "site"), "cwd": tmp_path, "text": True}

    def command(*arguments):
        return subprocess.check_output([tmp_path / "site/bin/driftloop", *arguments], **options)

    where = "import driftloop as a, driftloop_sandbox as b, driftloop_server as c; print(a, b, c)"
    assert str(ROOT) not in subprocess.check_output([sys.executable, "-c", where], **options)
    assert (tmp_path / "site/driftloop_converter/convert_hf_to_gguf.py").is_file()
    assert "3 of 3 references passed" in command("check", "--limit=3")
    run = next((ROOT / "tests/stored").glob("**/*rtce*"))
    if with_a_model:
        summary = command("run", "--limit=1", "--cycles=1", "--json", "--cache-dir", cache)
        assert json.loads(summary)["metrics"]["pass_at_1"]["value"] == 1
        [run] = tmp_path.glob("runs/*.jsonl")
    command("report", run, "--out", "page.html")
    assert "<table" in (tmp_path / "page.html").read_text()


def test_a_source_package_with_another_hash_gives_no_converter(tmp_path, monkeypatch):
    def download(command, env):
        Path(command[command.index("--dest") + 1], "other.tar.gz").write_bytes(b"other")

    for name in ("hatch_build.py", "pyproject.toml"):
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    monkeypatch.setattr(subprocess, "call", download)
    with pytest.raises(SystemExit, match="whose SHA-256 is not"):
        runpy.run_path(str(tmp_path / "hatch_build.py"))["fetch_source"]()
    assert not list(tmp_path.glob("build/*"))
