"""A sweep of endpoints pays for each reply once, whatever is done with its folder."""

import tarfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import endpoints
from doubling import of_kind, request
from driftloop import messages as m
from driftloop import resumption
from driftloop_server.cli import report_files
from driftloop_server.core.settings import Settings
from dropping import Relay, asynchronous, blocking, typescript
from folders import STORED
from hosted import answering, events_in, flags_for, times_paid
from in_process import in_process
from processes import driftloop, error_from, eventually, json_from, spawned


@pytest.fixture
def seen():
    with endpoints.serving(answering) as seen:
        yield seen


@pytest.fixture
def served(seen):
    with in_process(Settings(models=[f"{name}={seen.url}" for name in "abc"])) as server:
        yield server


@pytest.fixture
def sweep(seen, served, tmp_path, monkeypatch, request):
    """Gives the command for these models. Each takes 18 requests."""
    if "page" not in request.node.name:  # drawing it takes most of the time
        monkeypatch.setattr(report_files, "write_page", lambda *_: None)
    tasks = tmp_path / flags_for(seen, tmp_path)[1]
    flags = "sweep", tasks, "--cycles=1", "--server", served.address, "--out", tmp_path / "out"
    return lambda models: [*flags, *(f"--model={name}" for name in models)]


def models_in(folder):
    return "".join(
        events_in(path)[0].started.model.alias for path in sorted(folder.glob("*.jsonl"))
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_runs_are_known_by_model_and_the_folder_shows_only_the_present_sweep(sweep, seen, tmp_path):
    for models, shelved in (("ab", ""), ("ba", ""), ("cb", "a"), ("abc", "")):
        assert json_from(*sweep(models))["baseline"]["name"] == models[0]
        assert models_in(tmp_path / "out") == models
        assert models_in(tmp_path / "out" / "earlier") == shelved
    assert list(times_paid(seen).values()) == [1] * 3 * 18
    json_from(*sweep("ca"), "--force")
    assert (models_in(tmp_path / "out/earlier"), len(seen.requests)) == ("b", 5 * 18)


def test_another_study_is_refused_with_advice_that_works(sweep, seen, tmp_path):
    json_from(*sweep("ab"))
    before = contents(tmp_path)
    for models, flags in (("ab", []), ("cb", []), ("ab", ["--dry-run"])):
        refusal = error_from(*sweep(models), "--limit=2", *flags)
        assert ("number of tasks is 3" in refusal, "partial" in refusal) == (True, False)
        assert "name another folder, or add --force" in refusal
    assert (contents(tmp_path), len(seen.requests)) == (before, 36)
    assert driftloop(*sweep("ab"), "--limit=2", "--force").returncode == 0


@pytest.mark.parametrize("name", ["report.html", "01-b.jsonl"])
def test_someones_file_in_the_folder_is_kept(sweep, seen, tmp_path, name):
    (tmp_path / "out").mkdir()
    (theirs := tmp_path / "out" / name).write_text('{"mine": true}')
    assert f"{name} exists, and holds other work" in error_from(*sweep("ab"))
    assert (contents(tmp_path / "out"), seen.requests) == ({theirs: b'{"mine": true}'}, [])


def test_a_run_that_no_sweep_named_is_neither_used_nor_deleted(sweep, seen, tmp_path):
    json_from("run", *sweep("a")[1:5], "--model=a", "--out", mine := tmp_path / "out/24-03-x.jsonl")
    before = mine.read_bytes()
    json_from(*sweep("ab"), "--limit=1")
    json_from(*sweep("ab"), "--limit=1", "--force")
    assert mine.read_bytes() == before


@pytest.mark.slow
def test_a_live_sweep_is_left_alone_by_a_second_one(sweep, seen, tmp_path):
    release = threading.Event()
    seen.respond = lambda f: (f["model"] == "a" or release.wait(60)) and answering(f)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(spawned, *sweep("ab"))
        eventually(lambda: seen.requests and seen.requests[-1]["model"] == "b")
        finished = (baseline := tmp_path / "out" / "00-a.jsonl").read_bytes()
        resuming = "run", *sweep("a")[1:5], "--model=a", "--resume", baseline
        for second in (sweep("ab"), [*sweep("ac"), "--force"], resuming):
            assert "another command is writing" in error_from(*second)
        release.set()
    assert (first.result().returncode, baseline.read_bytes()) == (0, finished)
    assert list(times_paid(seen).values()) == [1] * 36


def test_a_dry_run_counts_what_the_sweep_then_asks(sweep, seen, tmp_path):
    assert json_from(*sweep("ab"), "--dry-run")["requests"] == 36
    assert "cannot decide" in error_from(*sweep("ab"), "--dry-run", "--metric=reading_gap")
    assert (seen.requests, (tmp_path / "out").exists()) == ([], False)
    json_from(*sweep("ab"))
    assert json_from(*sweep("cba"), "--dry-run")["requests"] == 18


@pytest.mark.thorough
def test_a_stored_folder_goes_on_and_its_page_is_replaced(sweep, seen, tmp_path):
    with tarfile.open(STORED / "fc12c78" / "endpoint_sweep.tar.gz") as stored:
        stored.extractall(tmp_path / "out", filter="data")
    old_page = (tmp_path / "out" / "report.html").read_text()
    assert json_from(*sweep("bca"))["baseline"]["metrics"]["drift_code"]["count"] == 3
    assert Counter(fields["model"] for fields in seen.requests) == {"c": 18}
    assert (tmp_path / "out" / "report.html").read_text() != old_page


@pytest.mark.parametrize("run", [blocking, asynchronous, typescript])
def test_a_dropped_sweep_pays_only_for_what_was_in_flight(seen, served, tmp_path, monkeypatch, run):
    def dropping(fields):
        if (number := len(seen.requests)) in (10, 18):
            eventually(lambda: marker.read_text() == "2")
            relay.drop()
            eventually(lambda: len(seen.requests) > number)
        return endpoints.completion(f"{endpoints.doubler(fields)}\nTry {number}")

    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 0.01)
    seen.respond, marker = dropping, tmp_path / "index"
    wanted = m.RunSweepRequest(study=request(starts=[m.MODALITY_TEXT], cycles=3))
    with closing(relay := Relay(served.address)):
        events = list(run(relay.address, wanted, marker))
    assert [step.index for step in of_kind(events, "step")] == list(range(8)) * 3
    assert (len(seen.requests), len(events[-1].sweep_summary.candidates)) == (3 * 7 + 2, 2)
