"""A dry run makes every check that needs no reply."""

import json

import pytest

from processes import error_from, json_from, write_lines

TASK = {"id": "one", "text": "Return 1.", "code": "def f(): return 1", "entry_point": "f"}
TASK |= {"tests": [{"input": "", "output": "1"}]}


@pytest.fixture
def dry_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return "--dry-run", "--cache-dir", tmp_path / "cache", "--threads=1", "--max-tokens=16"


@pytest.mark.slow
def test_a_model_that_cannot_be_converted_is_refused(dry_run, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "unheard_of"}))
    (folder / "model.safetensors").touch()
    for command in (["run"], ["rtce", "run"], ["sweep", "--quants=Q8_0,Q4_0"]):
        assert "unheard_of" in error_from(*command, "--model", folder, *dry_run)


@pytest.mark.slow
def test_tasks_must_fit_the_context_and_one_must_be_fit_to_run(dry_run, tiny, tmp_path):
    def tasks(**changes):
        path = write_lines(tmp_path / "tasks.jsonl", [TASK | changes])
        return "run", path, "--model", tiny, "--context=384", *dry_run

    estimate = json_from(*tasks())
    assert estimate["requests"] == 2 * 7
    assert estimate["seconds"] > 0
    assert "task one" in error_from(*tasks(text="Return 1. " * 200))
    assert "every task would be set aside" in error_from(*tasks(code="def f(): return 2"))
    assert "think" in error_from(*tasks(), "--thinking=on")
    assert "item " in error_from("rtce", "run", "--limit=1", *tasks()[2:])
    assert not (tmp_path / "runs").exists()
