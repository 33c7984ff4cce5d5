"""The built packages, away from the checkout. Their dependencies are the tests' own."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def installed(project, folder):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, project], check=True)
    return os.environ | {"PYTHONPATH": str(folder)}


def test_the_wheel_runs_a_study(tmp_path, cache):
    options = {"env": installed(ROOT, tmp_path / "site"), "cwd": tmp_path, "text": True}
    where = "import driftloop as a, driftloop_sandbox as b, driftloop_server as c; print(a, b, c)"
    assert str(ROOT) not in subprocess.check_output([sys.executable, "-c", where], **options)
    command = [tmp_path / "site/bin/driftloop", "run", "--limit=1", "--cycles=1", "--json"]
    summary = json.loads(subprocess.check_output([*command, "--cache-dir", cache], **options))
    assert summary["metrics"]["pass_at_1"]["value"] == 1
    assert len(list(tmp_path.glob("runs/*.jsonl"))) == 1
