"""A pilot's replies are recorded, counted and resumed as any others are."""

import json
from contextlib import closing

import pytest

import endpoints
from doubling import of_kind
from driftloop import Client, DriftloopError, Run, messages, resume_file, resumption
from driftloop.request_builder import build_request
from driftloop_server.cli import report_files
from driftloop_server.core.settings import Settings
from dropping import Relay
from endpoints import completion, refusal
from hosted import answering, events_in, resumed_by, times_paid
from in_process import in_process
from processes import driftloop, error_from, eventually, json_from, write_lines

pytestmark = pytest.mark.thorough

STUDY = "--generate=2", "--difficulty=auto", "--cycles=1", "--start=code"


@pytest.fixture
def seen():
    with endpoints.serving(answering) as seen:
        yield seen


def require_whole(path, seen):
    events = events_in(path)
    answers, usage = of_kind(events, "pilot_answer"), events[-1].summary.usage
    assert (events[0].started.pilot.difficulty, events[0].started.resumed) == (1, False)
    assert 100 < len(answers) == len({(each.task_id, each.test) for each in answers})
    assert events[0].started.pilot.total_tokens == 29 * len(answers)
    assert usage.requests == len(times_paid(seen)) == usage.total_tokens / 29


@pytest.mark.slow
def test_a_pilot_that_is_cut_short_again_and_again_is_paid_for_once(seen, tmp_path):
    run, path = ("run", *STUDY, f"--model=it={seen.url}"), tmp_path / "run.jsonl"
    whole = json_from(*run, "--dry-run", cwd=tmp_path)["requests"]
    stopped = driftloop(*run, "--out=run.jsonl", "--max-total-tokens=290", cwd=tmp_path)
    assert (stopped.returncode, "used 10 requests" in stopped.stderr) == (3, True)
    assert "cut short in its pilot" in error_from("report", path)
    assert Run.load(path).is_partial
    assert json_from(*run, "--resume", path, "--dry-run")["requests"] == whole - 10
    assert "`seed` is 0" in error_from(*run, "--resume", path, "--seed=1")
    assert "difficulty open" in error_from(*run, "--resume", path, "--difficulty=5")

    seen.respond = lambda f: answering(f) if len(seen.requests) < 70 else refusal("Top up", 402)
    failed = driftloop(*run, "--resume", path)
    path.write_bytes(path.read_bytes() + b'{"pilot_answer": {"task')
    seen.respond = answering
    assert (failed.returncode, resumed_by(failed, seen, tmp_path).returncode) == (1, 0)
    assert set(times_paid(seen).values()) == {1}
    require_whole(path, seen)

    assert json_from(*run, "--resume", path)["usage"]["requests"] == len(seen.answered)
    json_from("score", path, "--out", tmp_path / "again.jsonl")
    require_whole(tmp_path / "again.jsonl", seen)


def test_a_stream_that_drops_in_the_pilot_pays_only_for_what_was_in_flight(
    seen, tmp_path, monkeypatch
):
    def dropping(fields):
        if len(seen.requests) == 20:
            eventually(lambda: path.read_text().count("pilot_answer") == 19)
            relay.drop()
            eventually(lambda: len(seen.requests) > 20)
        return answering(fields)

    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 0.01)
    seen.respond, path = dropping, tmp_path / "run.jsonl"
    with (
        in_process(Settings(models=[f"it={seen.url}"], parallel=1)) as server,
        closing(relay := Relay(server.address)),
        Client(relay.address) as client,
    ):
        run = client.study(generate=2, difficulty="auto", cycles=1, out=path, progress=False)
    assert (run.events, len(seen.requests)) == (events_in(path), len(times_paid(seen)) + 1)
    require_whole(path, seen)


def test_a_sweep_keeps_its_pilots_difficulty_when_the_baseline_changes(seen, tmp_path, monkeypatch):
    monkeypatch.setattr(report_files, "write_page", lambda *_: None)

    def sweep(models):
        flags = *STUDY, "--out", tmp_path, *(f"--model={name}={seen.url}" for name in models)
        return json.loads(driftloop("sweep", *flags, "--json").stdout)

    sweep("ab")
    paid = len(seen.requests)
    assert sweep("cb")["baseline"]["name"] == "c"
    assert (
        len(seen.requests) - paid == events_in(tmp_path / "01-b.jsonl")[-1].summary.usage.requests
    )


def test_a_pilots_withheld_replies_are_counted(seen, tmp_path):
    seen.respond = lambda fields: (
        answering(fields) if len(seen.requests) % 7 else completion("", "content_filter")
    )
    usage = json_from("run", *STUDY, f"--model=it={seen.url}", cwd=tmp_path)["usage"]
    assert (usage["total_tokens"], usage["retried_tokens"] > 290) == (29 * len(seen.requests), True)


def test_a_stream_that_drops_while_the_answers_come_again_gets_the_rest(seen):
    flags = {"generate": 2, "difficulty": "auto", "cycles": 1}
    request = build_request(messages.RunStudyRequest, flags)
    with (
        in_process(Settings(models=[f"it={seen.url}"])) as server,
        Client(server.address) as client,
    ):
        request.stream_pilot = True
        events = list(client.run_study(request))
        start = [each.WhichOneof("event") for each in events].index("started")
        request.resume.CopyFrom(resume_file(events[: start + 5]))
        rest = list(client.run_study(request))
        assert of_kind(rest, "pilot_answer") == of_kind(events[start + 5 :], "pilot_answer") != []

        request.ClearField("resume")
        request.stream_pilot, request.max_total_tokens = False, 100
        request.options.no_cache = True
        with pytest.raises(DriftloopError, match="Allow more"):
            list(client.run_study(request))


def test_a_settled_pilot_resumes_without_its_ask_prompt(seen, tmp_path):
    """The candidates of older sweeps did not record it."""
    run, path = ("run", *STUDY, f"--model=it={seen.url}"), tmp_path / "run.jsonl"
    summary = json_from(*run, "--out", path)
    first, *rest = map(json.loads, path.read_text().splitlines())
    del first["started"]["prompts"]["ask"]
    write_lines(path, [first, *rest])
    assert json_from(*run, "--resume", path) == summary
