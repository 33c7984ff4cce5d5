"""The built packages, away from the checkout. Their dependencies are the tests' own."""

import json
import os
import subprocess
import sys

import pytest

from folders import ROOT


def installed(project, folder):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, project], check=True)
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("with_a_model", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_wheel_has_its_code_tasks_and_pages(tmp_path, cache, with_a_model):
    options = {"env": installed(ROOT, tmp_path / "site"), "cwd": tmp_path, "text": True}

    def command(*arguments):
        return subprocess.check_output([tmp_path / "site/bin/driftloop", *arguments], **options)

    where = "import driftloop as a, driftloop_sandbox as b, driftloop_server as c; print(a, b, c)"
    assert str(ROOT) not in subprocess.check_output([sys.executable, "-c", where], **options)
    assert "3 of 3 references passed" in command("check", "--limit=3")
    run = next((ROOT / "tests/stored").glob("**/*rtce*"))
    if with_a_model:
        summary = command("run", "--limit=1", "--cycles=1", "--json", "--cache-dir", cache)
        assert json.loads(summary)["metrics"]["pass_at_1"]["value"] == 1
        [run] = tmp_path.glob("runs/*.jsonl")
    command("report", run, "--out", "page.html")
    assert "<table" in (tmp_path / "page.html").read_text()
