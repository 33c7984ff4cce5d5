"""One rule decides what any command may replace, and one lock keeps two commands apart."""

import gzip
import json
import os
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import endpoints
from driftloop_server.core.settings import Settings
from driftloop_server.workspace.destinations import Seal
from folders import ROOT
from hosted import answering, flags_for, study
from in_process import in_process
from processes import COMMAND, driftloop, error_from, eventually

STORED = ROOT / "tests/stored/version_1"
MODULE = '''
def twice(n):
    """Return twice n.

    >>> twice(2)
    4
    """
    return n * 2
'''
WRITERS = {
    "compare --markdown": ["compare", "a.jsonl", "b.jsonl", "--markdown"],
    "compare --junit": ["compare", "a.jsonl", "b.jsonl", "--junit"],
    "check --markdown": ["check", "--limit=1", "--markdown"],
    "check --junit": ["check", "--limit=1", "--junit"],
    "report --out": ["report", "a.jsonl", "--out"],
    "report --csv": ["report", "a.jsonl", "--csv"],
    "report --metrics-csv": ["report", "a.jsonl", "--metrics-csv"],
    "tasks --out": ["tasks", "mine.py", "--out"],
}


@pytest.fixture
def folder(tmp_path):
    for name in ("a.jsonl", "b.jsonl"):
        (tmp_path / name).write_bytes(gzip.decompress((STORED / "cycle.jsonl.gz").read_bytes()))
    (tmp_path / "mine.py").write_text(MODULE)
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_only_an_empty_file_or_the_commands_own_is_replaced_without_force(folder, command):
    (out := folder / "out").write_text("<!doctype html><title>my work</title>\n")
    before = contents(folder)
    assert "holds other work" in error_from(*command, "out", cwd=folder)
    assert contents(folder) == before
    assert driftloop(*command, "out", "--force", cwd=folder).returncode == 0
    assert driftloop(*command, "out", cwd=folder).returncode == 0
    assert (contents(folder).keys(), "my work" in out.read_text()) == (before.keys(), False)


def test_an_empty_file_such_as_a_jobs_summary_is_written(folder):
    (folder / "summary").touch()
    assert driftloop(*WRITERS["compare --markdown"], "summary", cwd=folder).returncode == 0
    assert (folder / "summary").read_text().startswith("## B")
    assert "holds other work" in error_from(*WRITERS["check --markdown"], "summary", cwd=folder)


@pytest.mark.parametrize("flag", ["--markdown", "--junit"])
def test_a_forgotten_name_does_not_cost_the_baseline(folder, flag):
    before = contents(folder)
    assert "a.jsonl exists" in error_from("compare", flag, "a.jsonl", *["b.jsonl"] * 2, cwd=folder)
    assert driftloop("compare", flag, *["a.jsonl"] * 3, "--force", cwd=folder).returncode == 2
    assert contents(folder) == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text + text.replace("mine.twice", "copied"),
        lambda text: json.dumps({"id": "by hand"}) + "\n" + text,
        lambda text: text.replace("Return twice n.", "Double it."),
    ],
    ids=["appended", "prepended", "reworded"],
)
def test_a_task_file_that_was_edited_is_kept(folder, edit):
    command = *WRITERS["tasks --out"], "t.jsonl"
    driftloop(*command, cwd=folder)
    (path := folder / "t.jsonl").write_text(edited := edit(path.read_text()))
    assert "--force" in error_from(*command, cwd=folder)
    assert path.read_text() == edited


@given(st.text("0a\n"), st.text("1b\n", max_size=9), st.text("c", min_size=1))
def test_a_seal_holds_until_the_text_changes(tmp_path_factory, before, after, added):
    seal, path = Seal("check"), tmp_path_factory.getbasetemp() / "sealed"
    sealed = seal.applied(f"{before}{seal.blank}{after}".encode())
    for content, is_intact in (
        (sealed, True),
        (sealed.replace(b"\n", b"\r\n"), True),
        (added.encode() + sealed, False),
        (sealed + added.encode(), False),
    ):
        path.write_bytes(content)
        assert seal.is_intact(path) == is_intact


def test_an_output_that_cannot_be_written_is_refused_before_any_reply(folder):
    with endpoints.serving(answering) as seen:
        for flags in ([], ["--dry-run"]):
            assert "cannot write" in study(seen, folder, "--out=a.jsonl/run", *flags).stderr
            assert "holds other work" in study(seen, folder, "--out=a.jsonl", *flags).stderr
        assert study(seen, folder, "--out=new/deep/run", "--dry-run").returncode == 0
    assert (seen.requests, (folder / "new").exists()) == ([], False)


@pytest.mark.thorough
def test_a_run_is_locked_whatever_the_temporary_folder_and_the_name(tmp_path):
    release, path = threading.Event(), tmp_path / "run.jsonl"
    with (
        endpoints.serving(answering) as seen,
        in_process(Settings(models=(f"it={seen.url}",))) as server,
    ):
        flags = [*flags_for(seen, tmp_path), "--model=it", "--server", server.address]
        driftloop(*flags, "--out", path, "--max-total-tokens=100", cwd=tmp_path)
        (tmp_path / "link.jsonl").symlink_to(path)
        (tmp_path / "elsewhere").mkdir()
        paid, seen.respond = len(seen.requests), lambda f: release.wait(60) and answering(f)
        env = os.environ | {"TMPDIR": str(tmp_path / "elsewhere")}
        with subprocess.Popen([*COMMAND, *flags, "--resume", path], cwd=tmp_path, env=env) as first:
            eventually(lambda: len(seen.requests) > paid)
            for second in (["--resume=link.jsonl"], ["--resume", path, "--out=copy.jsonl"]):
                assert "another command is writing" in error_from(*flags, *second, cwd=tmp_path)
            release.set()
    assert (first.returncode, len(seen.requests)) == (0, 18)
    assert not list(tmp_path.glob(".*"))
