"""Resuming a run from its file, and knowing and limiting what it costs."""

import json
import queue
import signal
import subprocess
import threading
from contextlib import closing

import pytest

import endpoints
from doubling import DECAY, of_kind, request
from driftloop import Client, InvalidRequestError, resume_file, resumption
from driftloop import messages as m
from driftloop_server.cli import output
from driftloop_server.core.settings import Settings
from dropping import Relay, asynchronous, blocking, typescript
from endpoints import completion, doubler, refusal
from hosted import answering, events_in, flags_for, resumed_by, study, times_paid
from in_process import in_process
from processes import INTERRUPTIBLE_COMMAND, driftloop, eventually


@pytest.fixture
def seen():
    with endpoints.serving(answering) as seen:
        yield seen


def require_whole(path):
    events = events_in(path)
    steps = [(s.task_id, s.start, s.index) for s in of_kind(events, "step")]
    assert len(set(steps)) == len(steps) == 24
    kinds = [event.WhichOneof("event") for event in events]
    assert [kinds.count(k) for k in ("started", "task", "chain_finished", "summary")] == [
        1,
        3,
        6,
        1,
    ]
    assert driftloop("compare", path, path).returncode == 0


@pytest.mark.parametrize(
    "cut",
    [
        lambda lines: b"".join(lines[:14]),
        lambda lines: b"".join(lines[:14]).rstrip(),
        lambda lines: b"".join(lines[:15])[:-40],
        lambda lines: b"".join(lines[:14]) + bytes(100),
        lambda lines: (
            b"\xef\xbb\xbf" + b"".join(lines[:15])[:-40].replace(b"\n", b"\r\n") + b"\n\n"
        ),
        lambda lines: b"".join(lines),
        lambda lines: b"".join(lines)[:-9],
        lambda lines: lines[0][:50],
        lambda lines: b"",
    ],
    ids=[
        "cut",
        "no line end",
        "torn",
        "zeros",
        "edited",
        "whole",
        "torn summary",
        "start",
        "empty",
    ],
)
def test_only_the_replies_that_a_file_lacks_are_asked_for(seen, tmp_path, cut):
    whole, path = study(seen, tmp_path, "--out=run.jsonl", "--json").stdout, tmp_path / "run.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(left := cut(lines))
    kept = sum(b'"generation"' in line and line.strip() in left for line in lines)
    estimate = study(seen, tmp_path, "--resume=run.jsonl", "--dry-run", "--json")
    assert (json.loads(estimate.stdout)["requests"], path.read_bytes()) == (18 - kept, left)
    assert study(seen, tmp_path, "--resume=run.jsonl", "--json").stdout == whole
    assert len(seen.requests) == 18 + 18 - kept
    path.write_text(path.read_text("utf-8-sig").replace("\n\n", "\n"))
    require_whole(path)


@pytest.mark.parametrize(
    ("flag", "named"),
    [
        ("--cycles=2", "`cycles` is 1 in run.jsonl and 2 in this request"),
        ("--seed=5", "`seed` is 0 in run.jsonl and 5"),
        ("--thinking=off", "`thinking` is THINKING_AUTO in run.jsonl and THINKING_OFF"),
        ("--controls", "`controls` is False"),
        ("--limit=2", "the number of tasks is 3"),
        ("--endpoint-field=top_k=1", "--endpoint-field is unset in run.jsonl"),
        ("--model=it={url}#other", "the model is real-name in run.jsonl and other"),
        ("take 0", "the tasks double0 are missing or have changed"),
        ("take 2", "the tasks that it has not reached yet differ"),
    ],
)
def test_another_study_is_refused_by_its_difference(seen, tmp_path, flag, named):
    study(seen, tmp_path, "--out=run.jsonl")
    path, tasks = tmp_path / "run.jsonl", tmp_path / "tasks.jsonl"
    path.write_text(left := "".join(path.read_text().splitlines(keepends=True)[:2]) + '{"torn')
    flags = [flag.format(url=seen.url)] * flag.startswith("--")
    tasks.write_text(tasks.read_text().replace(flag, "take 9"))
    refused = study(seen, tmp_path, "--resume=run.jsonl", *flags)
    assert (refused.returncode, named in refused.stderr) == (1, True), refused.stderr
    assert (path.read_text(), len(seen.requests)) == (left, 18)


def test_what_is_no_run_file_is_never_written_to(seen, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes")
    assert "not a run file" in study(seen, tmp_path, "--resume=notes.txt").stderr
    assert (notes.read_text(), seen.requests) == ("my notes", [])


def test_an_empty_account_keeps_the_replies_in_flight_and_says_how_to_go_on(seen, tmp_path):
    refused, lock, numbers = threading.Event(), threading.Lock(), []

    def emptying(fields):
        with lock:
            numbers.append(number := len(numbers))
        if number >= 3:
            refused.set()
            return refusal("Top up", 402)
        assert number == 0 or refused.wait(60)
        return answering(fields)

    seen.respond = emptying
    failed = study(seen, tmp_path, "--out", "my run.jsonl")
    assert (failed.returncode, "no credit or quota left" in failed.stderr) == (1, True)
    seen.respond = answering
    assert resumed_by(failed, seen, tmp_path).returncode == 0
    assert list(times_paid(seen).values()) == [1] * 18
    require_whole(tmp_path / "my run.jsonl")


def test_a_limit_on_tokens_stops_within_one_reply_and_each_resume_gets_further(seen, tmp_path):
    finished, spent = study(seen, tmp_path, "--max-total-tokens=200", "--out=run.jsonl"), []
    assert (finished.stdout, "used 7 requests and 203 tokens" in finished.stderr) == ("", True)
    assert "did not finish" in driftloop("compare", "run.jsonl", "run.jsonl", cwd=tmp_path).stderr
    assert driftloop("report", "run.jsonl", cwd=tmp_path).returncode == 0
    while finished.returncode == 3:
        spent.append(len(seen.requests))
        finished = resumed_by(finished, seen, tmp_path)
    assert (spent, finished.returncode) == ([7, 14], 0)
    assert list(times_paid(seen).values()) == [1] * 18
    assert "Used 18 requests and 522 tokens: 360 in prompts, 162 in replies." in finished.stdout
    require_whole(tmp_path / "run.jsonl")


@pytest.mark.thorough
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_command_is_resumed(seen, tmp_path, number):
    release, path = threading.Event(), tmp_path / "run.jsonl"
    seen.respond = lambda f: (len(seen.requests) < 8 or release.wait(60)) and answering(f)
    with in_process(Settings(models=(f"it={seen.url}",), parallel=1)) as server:
        flags = [*flags_for(seen, tmp_path), "--model=it", "--server", server.address]
        command = [*INTERRUPTIBLE_COMMAND, *flags, "--out", path]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            eventually(lambda: path.exists() and path.read_text().count('"generation"') == 7)
            busy = driftloop(*flags, "--resume", path, cwd=tmp_path)
            process.send_signal(number)
            ended = subprocess.CompletedProcess((), 1, "", process.stderr.read())
        release.set()
        assert "another command is writing" in busy.stderr
        if number == signal.SIGKILL:
            assert driftloop(*flags, "--resume", path, cwd=tmp_path).returncode == 0
        else:
            assert resumed_by(ended, seen, tmp_path).returncode == 0
    assert len(seen.requests) <= 18 + 1  # the one that was in flight
    require_whole(path)


def test_rtce_resumes_with_its_critiques_and_its_dry_run_counts_them(seen, tmp_path):
    seen.respond = lambda _: completion('[ANSWER]{"output": [["a", 2]]}[/ANSWER]')
    flags = "rtce", "run", f"--model=it={seen.url}", "--codec=rle", "--limit=2", "--rounds=1"
    estimate = json.loads(driftloop(*flags, "--dry-run", "--json", cwd=tmp_path).stdout)
    assert (seen.requests, list(tmp_path.iterdir())) == ([], [])
    whole = driftloop(*flags, "--out=run.jsonl", "--json", cwd=tmp_path).stdout
    assert (
        estimate["requests"] == json.loads(whole)["usage"]["requests"] == len(seen.requests) == 26
    )
    path = tmp_path / "run.jsonl"
    path.write_text(left := "".join(path.read_text().splitlines(keepends=True)[:-6]))
    assert "`blind` is False" in driftloop(*flags, "--resume", path, "--blind").stderr
    assert driftloop(*flags, "--resume", path, "--json").stdout == whole
    assert len(seen.requests) == 2 * 26 - left.count('"reply_tokens"')
    assert driftloop("compare", path, path).returncode == 0


def test_a_local_model_and_a_callers_resume_from_events(client, model):
    model.script, wanted = DECAY, request()
    whole = list(client.run_study(wanted))
    wanted.resume.CopyFrom(resume_file(whole[:8]))
    model.calls.clear()
    first, *rest = client.run_study(wanted)
    assert (first.started.resumed, rest[-1]) == (True, whole[-1])
    assert sorted(map(str, whole[:8] + rest)) == sorted(map(str, whole))
    assert len(model.calls) == sum(step.index > 0 for step in of_kind(rest, "step"))

    def answer(question):
        asked.append(question)
        return m.Completion(reply=doubler({"messages": [{"content": question.prompt.message}]}))

    asked = []
    with pytest.raises(InvalidRequestError, match=r"the model is Q8_0 0+ in") as raised:
        list(client.drive_study(wanted, answer))
    assert (raised.value.reason, asked) == ("NOT_THE_SAME_RUN", [])
    whole = list(client.drive_study(wanted := request(), answer))
    wanted.resume.CopyFrom(resume_file(whole[:8]))
    _, *rest = client.drive_study(wanted, answer)
    assert (rest[-1], len(asked)) == (whole[-1], 14 + sum(e.step.index > 0 for e in rest))


@pytest.mark.parametrize("run", [blocking, asynchronous, typescript])
def test_a_client_whose_stream_drops_pays_only_for_what_was_in_flight(
    seen, tmp_path, monkeypatch, run
):
    def dropping(fields):
        if (number := len(seen.requests)) == 5:
            eventually(lambda: marker.read_text() == "4")
            relay.drop()
            eventually(lambda: len(seen.requests) > 5)
        return completion(f"{doubler(fields)}\nTry {number}")  # so no reply comes twice

    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 0.01)
    seen.respond, marker = dropping, tmp_path / "index"
    wanted = request(starts=[m.MODALITY_TEXT])
    with in_process(Settings(models=(f"it={seen.url}",))) as server:
        with Client(server.address) as client:
            wanted.max_total_tokens = 58
            earlier = list(client.run_study(wanted))
        wanted.ClearField("max_total_tokens")
        wanted.resume.CopyFrom(resume_file(earlier))
        with closing(relay := Relay(server.address)):
            events = list(run(relay.address, wanted, marker))
    assert [step.index for step in of_kind(earlier + events, "step")] == list(range(8))
    assert (len(seen.requests), events[-1].summary.usage.requests) == (8, 7)


def test_piped_progress_is_a_plain_line(seen, tmp_path, monkeypatch):
    printed, echo = threading.Event(), output.click.echo

    def noting(text, **options):
        echo(text, **options)
        if "chains:" in text:
            printed.set()

    monkeypatch.setattr(output, "_FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(output.click, "echo", noting)
    seen.respond = lambda fields: printed.wait(60) and answering(fields)
    finished = study(seen, tmp_path, "--json")
    assert "0 steps, chains: 0/6 0:" in finished.stderr
    assert json.loads(finished.stdout)["task_count"] == 3


def test_piped_progress_begins_while_a_model_loads(monkeypatch):
    lines = queue.SimpleQueue()
    monkeypatch.setattr(output, "_FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(output.click, "echo", lambda text, err: lines.put(text))
    with output.progress() as progress:
        progress.add_task("Loading", total=None)
        assert lines.get(timeout=60).startswith("Loading 0:")
