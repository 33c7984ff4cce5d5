"""Whole commands, on a kernel that cannot isolate and a Python that lacks Linux's calls."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from platformdirs import user_cache_path

from driftloop_sandbox.wasm.component import compiled_component
from driftloop_server.core import shell
from folders import ROOT
from processes import json_from, spawned, without

ELSEWHERE = {
    "prefix": without("landlock_create_ruleset", "seccomp"),
    "env": {"PYTHONPATH": str(ROOT / "tests/other_system"), "PYTHONIOENCODING": "cp1252"},
}


@pytest.mark.slow
def test_a_study_runs_there_and_measures_the_same(cache, tmp_path):
    built = compiled_component(user_cache_path("driftloop"))
    shutil.copytree(built.parent, cache / "wasm", dirs_exist_ok=True)
    study = "run", "--limit=2", "--cycles=1", "--all-metrics", "--cache-dir", cache
    finished = spawned(*study, "--out", out := tmp_path / "run.jsonl", **ELSEWHERE)
    assert finished.returncode == 0, finished.stderr
    first, *_, last = map(json.loads, out.read_text().splitlines())
    sandbox = first["started"]["sandbox"]
    assert (sandbox["kind"], sandbox["isolated"], sandbox["missing"]) == ("wasm", True, [])
    here = json_from(*study, "--sandbox=kernel", run=spawned, cwd=tmp_path)
    assert last["summary"]["metrics"] == here["metrics"]
    assert here["metrics"]["pass_at_1"]["value"] > 0


@pytest.mark.slow
def test_tasks_are_made_there(tmp_path):
    make = "tasks", ROOT / "tests/cases/module_with_table.py", "--out", tmp_path / "tasks.jsonl"
    assert json_from(*make, run=spawned, **ELSEWHERE)["task_count"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_only_the_kernels_sandbox_uses_what_another_system_lacks(system):
    mypy = sys.executable, "-m", "mypy", "--platform", system, "--cache-dir", f"build/mypy-{system}"
    errors = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True).stdout
    folders = set(re.findall(r"(?m)^\w+/(\w+/\w+)\S*: error", errors))
    allowed = {f"driftloop_sandbox/{name}" for name in ("kernel", "inside", "javascript", "cpp")}
    assert set() < folders <= allowed  # none at all would mean that mypy did not run


def test_metal_takes_all_layers_unless_told_otherwise(tiny, monkeypatch):
    from driftloop_server.core.errors import ModelLoadError
    from driftloop_server.core.settings import Settings
    from driftloop_server.models.llama import model, native

    call = native._device_call
    monkeypatch.setattr(native, "_gpus", lambda _: native._devices(native._CPU))
    assert native.default_gpu_layers() == 0
    monkeypatch.setattr(
        native, "_device_call", lambda n, *r: b"MTL0" if n == "name" else call(n, *r)
    )
    with pytest.raises(ModelLoadError, match="needs a GPU"):  # which shows that it was asked for
        model.LlamaModel(tiny, Settings())
    model.LlamaModel(tiny, Settings(gpu_layers=0)).close()


def test_a_command_line_keeps_a_windows_path(monkeypatch):
    monkeypatch.setattr(shell.sys, "platform", "win32")
    assert shell.split(r'tests\unit -k "a or b"') == [r"tests\unit", "-k", "a or b"]
    assert shell.joined(["run", r"C:\my runs\a"]) == r'run "C:\my runs\a"'


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_is_valid():
    checked = subprocess.run(["actionlint", *ROOT.glob(".github/workflows/*")], capture_output=True)
    assert (checked.returncode, checked.stdout) == (0, b"")
