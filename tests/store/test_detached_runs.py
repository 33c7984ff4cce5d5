"""Runs that outlive their connection and their server."""

import asyncio
import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import endpoints
from doubling import of_kind
from driftloop import AsyncClient, Client, InvalidRequestError, NotFoundError, NotReadyError, Run
from driftloop import messages as m
from driftloop_server.core.errors import ListenError, WithheldReplyError
from driftloop_server.store import folder
from dropping import Relay
from processes import driftloop, error_from, eventually, json_from, serving
from stores import REPLIES, STUDY, TASKS, HeldBackend, keeping, start_held
from typescript import result_of

RTCE = m.RunInversionRequest(
    item_set={"codecs": ["rle"], "limit": 2}, tasks=["output"], no_cache=True
)
SWEEP = m.RunSweepRequest(study=STUDY, margin=0.45, no_noise=True)
VERDICT = m.RunVerdictRequest(limit=4, difficulty=1, no_cache=True)


@pytest.fixture
def kept(tmp_path):
    with keeping(tmp_path / "store", aliases="ab") as kept:
        yield kept


def finish(client, run_id):
    events = list(client.watch_run(run_id))
    assert [event.number for event in events] == list(range(1, len(events) + 1))
    return events


def content_of(events):
    """Counts the events of runs, without what differs between two tries."""
    found = Counter()
    for event in events:
        if event.WhichOneof("event") not in ("run_info", "started"):
            event.ClearField("number")
            found[event.SerializeToString(deterministic=True)] += 1
    return found


def test_a_run_outlives_its_caller_and_gives_what_a_stream_does(kept, tmp_path):
    with Client(kept.server.address) as leaving:
        run_id = leaving.start_run(STUDY).run_id
    events = finish(kept.client, run_id)
    assert [each.state for each in of_kind(events, "run_info")] == [
        m.STATE_QUEUED,
        m.STATE_FINISHED,
    ]
    found = kept.client.get_run(run_id)
    assert (found.run.done, found.run.total, found.run.last_event) == (4, 4, len(events))
    assert found.summary.metrics["survival"].value == 1
    assert Run(events).metrics == Run.load(tmp_path / "store" / run_id / "run.jsonl").metrics
    assert content_of(events) == content_of(kept.client.run_study(STUDY))


def test_it_can_be_watched_from_any_event_and_across_a_drop(kept):
    run_id, relay = start_held(kept, 3), Relay(kept.server.address)
    with Client(relay.address) as client:
        stream = client.watch_run(run_id)
        events = [next(stream) for _ in range(4)]
        relay.drop()
        kept.model.allowed = REPLIES
        events += stream
    relay.close()
    assert events == finish(kept.client, run_id)
    for after in (1, 7, len(events), len(events) + 5):
        assert list(kept.client.watch_run(run_id, after=after)) == events[after:]


def test_the_same_key_gives_the_same_run_even_at_once_and_after_a_restart(tmp_path):
    with keeping(tmp_path) as kept, ThreadPoolExecutor(8) as threads:
        started = threads.map(lambda _: kept.client.start_run(STUDY, key="k"), range(8))
        [run_id] = {info.run_id for info in started}
        finish(kept.client, run_id)
        assert kept.model.given == REPLIES
    with keeping(tmp_path) as kept:
        assert kept.client.start_run(STUDY, key="k").run_id == run_id
        with pytest.raises(InvalidRequestError, match=f"that of run {run_id}") as raised:
            kept.client.start_run(RTCE, key="k")
        assert raised.value.reason == "NOT_THE_SAME_RUN"
        assert (len(kept.client.list_runs().runs), kept.model.given) == (1, 0)


@pytest.mark.parametrize(
    "wanted", [STUDY, RTCE, SWEEP, VERDICT], ids=lambda each: type(each).__name__
)
def test_a_new_server_goes_on_and_asks_for_no_reply_twice(tmp_path, wanted):
    with keeping(tmp_path / "whole", aliases="ab") as kept:
        whole = finish(kept.client, run_id := kept.client.start_run(wanted).run_id)
        expected, replies = kept.client.get_run(run_id), kept.model.given
    model = HeldBackend()
    with keeping(tmp_path / "cut", model, "ab") as kept:
        run_id = start_held(kept, replies // 2, wanted)
        eventually(lambda: count_replies(tmp_path / "cut" / run_id) >= model.given)
    for path in (tmp_path / "cut" / run_id).glob("*.jsonl"):
        with path.open("ab") as file:
            file.write(b'{"step": {"task_id": "torn')
    model.allowed = 10**9
    with keeping(tmp_path / "cut", model, "ab") as kept:
        events, found = finish(kept.client, run_id), kept.client.get_run(run_id)
    assert (found.run.state, model.given) == (m.STATE_FINISHED, replies)
    for kind in ("step", "prediction", "attempt", "chain_finished", "task"):
        assert len(of_kind(events, kind)) == len(of_kind(whole, kind))
    assert found.WhichOneof("result") == expected.WhichOneof("result") is not None
    assert found.summary.metrics == expected.summary.metrics
    assert found.verdict_summary.metrics == expected.verdict_summary.metrics
    assert found.sweep_summary.recommendation == expected.sweep_summary.recommendation


def count_replies(path):
    return sum(each.read_text().count('"generation": {') for each in path.glob("*.jsonl"))


def test_a_kill_just_before_the_note_of_the_end_doubles_no_summary(tmp_path):
    with keeping(tmp_path) as kept:
        whole = finish(kept.client, run_id := kept.client.start_run(STUDY).run_id)
    journal = tmp_path / run_id / folder.JOURNAL
    journal.write_bytes(journal.read_bytes()[:-20])
    with keeping(tmp_path) as kept:
        assert (finish(kept.client, run_id), kept.model.given) == (whole, 0)


def test_the_limit_on_tokens_is_not_renewed_by_a_restart_but_by_resuming(tmp_path):
    limited, model = m.RunStudyRequest(max_total_tokens=50), HeldBackend()
    limited.MergeFrom(STUDY)
    with keeping(tmp_path, model) as kept:
        run_id = start_held(kept, 3, limited)
        eventually(lambda: count_replies(tmp_path / run_id) == 3)
    model.allowed = 10**9
    with keeping(tmp_path, model) as kept:
        assert finish(kept.client, run_id)[-1].run_info.state == m.STATE_STOPPED
        assert model.given == 5
        kept.client.resume_run(run_id)
        assert finish(kept.client, run_id)[-1].run_info.state == m.STATE_FINISHED
    assert model.given == REPLIES
    assert json_from("score", tmp_path / run_id / "run.jsonl")["task_count"] == len(TASKS)


def test_a_cancelled_run_stays_so_until_it_is_resumed(tmp_path):
    model = HeldBackend()
    with keeping(tmp_path, model) as kept:
        run_id = start_held(kept, 3)
        eventually(lambda: count_replies(tmp_path / run_id) == 3)
        with pytest.raises(InvalidRequestError, match="Cancel it first"):
            kept.client.delete_run(run_id)
        assert kept.client.cancel_run(run_id).state == m.STATE_CANCELLED
    model.allowed = 10**9
    with keeping(tmp_path, model) as kept:
        assert finish(kept.client, run_id)[-1].run_info.state == m.STATE_CANCELLED
        assert model.given == 3
        kept.client.resume_run(run_id)
        events = finish(kept.client, run_id)
        assert (len(of_kind(events, "started")), model.given) == (1, REPLIES)
        assert kept.client.cancel_run(run_id).state == m.STATE_FINISHED


def test_resuming_a_finished_run_tries_its_errors_again(kept, tmp_path):
    async def withhold(*_):
        del kept.model.generate
        raise WithheldReplyError("not now")

    kept.model.generate = withhold
    finish(kept.client, run_id := kept.client.start_run(STUDY).run_id)
    assert kept.client.get_run(run_id).summary.error_total == 1
    kept.model.allowed = kept.model.given + 1
    kept.client.resume_run(run_id)
    eventually(kept.model.is_waiting.is_set)
    assert json_from("score", tmp_path / "store" / run_id / "run.jsonl")["partial"]
    kept.model.allowed = 10**9
    finish(kept.client, run_id)
    assert (kept.client.get_run(run_id).summary.error_total, kept.model.given) == (0, REPLIES)


def test_runs_wait_for_their_turn(tmp_path):
    with keeping(tmp_path, parallel_runs=1) as kept:
        first, second, third = (
            start_held(kept, 1),
            *(kept.client.start_run(STUDY).run_id for _ in "ab"),
        )
        states = [info.state for info in kept.client.list_runs().runs]
        assert states == [m.STATE_QUEUED, m.STATE_QUEUED, m.STATE_RUNNING]
        kept.client.cancel_run(second)
        kept.client.cancel_run(first)
        kept.model.allowed = 10**9
        assert finish(kept.client, third)[-1].run_info.state == m.STATE_FINISHED
        assert kept.model.given == 1 + REPLIES


def test_a_full_store_refuses_and_removes_nothing_unasked(tmp_path):
    with keeping(tmp_path, max_runs=1) as kept:
        finish(kept.client, run_id := kept.client.start_run(STUDY, key="k").run_id)
        with pytest.raises(NotReadyError, match="--max-runs"):
            kept.client.start_run(STUDY)
        assert kept.client.start_run(STUDY, key="k").run_id == run_id
    (tmp_path / run_id / "ballast").write_bytes(bytes(1 << 20))
    with keeping(tmp_path, max_runs_mib=1) as kept:
        with pytest.raises(NotReadyError, match="--max-runs-mib"):
            kept.client.start_run(STUDY)
        kept.client.delete_run(run_id)
        assert not (tmp_path / run_id).exists()
        assert kept.client.start_run(STUDY, key="k").run_id != run_id


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (m.RunStudyRequest(options={"cycles": 0}), "`cycles` must be at least 1"),
        (m.RunStudyRequest(options={"stream_tokens": True}), "keeps no tokens"),
        (m.RunStudyRequest(resume={"content": b"x"}), "takes no earlier run"),
        (m.RunSweepRequest(earlier_runs=[{}]), "takes no earlier run"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(kept, tmp_path, wanted, words):
    with pytest.raises(InvalidRequestError, match=words):
        kept.client.start_run(wanted)
    assert [path.name for path in (tmp_path / "store").iterdir()] == [".lock"]


def test_a_later_fault_fails_the_run_with_its_reason(kept):
    run_id = kept.client.start_run(m.RunVerdictRequest(limit=1)).run_id
    info = finish(kept.client, run_id)[-1].run_info
    assert (info.state, info.error.reason) == (m.STATE_FAILED, "BAD_REQUEST")
    watched = driftloop("runs", "watch", run_id, "--server", kept.server.address)
    assert watched.returncode == 1
    assert "must be at least 4" in " ".join(watched.stdout.split())


def test_an_id_never_becomes_a_path(kept, tmp_path):
    finish(kept.client, run_id := kept.client.start_run(STUDY).run_id)
    shutil.copytree(tmp_path / "store" / run_id, tmp_path / "beside")
    for wrong in (
        "",
        ".",
        "../beside",
        str(tmp_path / "beside"),
        f"{run_id}/",
        f"./{run_id}",
        "\0",
    ):
        for call in ("get_run", "cancel_run", "resume_run", "delete_run", "watch_run", "fetch_run"):
            with pytest.raises(NotFoundError):
                next(getattr(kept.client, call)(wrong))
    assert (tmp_path / "beside" / "run.jsonl").exists()


def test_two_servers_cannot_share_a_store(tmp_path):
    with keeping(tmp_path), pytest.raises(ListenError, match="another server"), keeping(tmp_path):
        pass


def test_a_server_without_a_store_says_how_to_get_one(server):
    assert "--runs-dir" in error_from("runs", "list", "--server", server.address)


def test_a_damaged_run_is_listed_as_failed_and_harms_no_other(tmp_path):
    with keeping(tmp_path) as kept:
        finish(kept.client, whole := kept.client.start_run(STUDY).run_id)
        damaged = start_held(kept, 1)
    (tmp_path / damaged / "run.jsonl").write_text("edited\n")
    with keeping(tmp_path) as kept:
        states = {info.run_id: info.state for info in kept.client.list_runs().runs}
        assert states == {whole: m.STATE_FINISHED, damaged: m.STATE_FAILED}
        kept.client.delete_run(damaged)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.text(max_size=9), st.booleans())), st.integers(0, 9)
)
def test_the_files_merge_into_the_stream_that_was_written(tmp_path_factory, written, after):
    path, names = tmp_path_factory.mktemp("run"), ["a", "b"]
    reader, read, expected = folder.EventReader(path, names, after), [], []
    for number, (run, text, is_read) in enumerate(written, start=1):
        body = {"run_info": {"key": text}} if run == 2 else {"step": {"content": text}}
        if run == 1:
            body["id"] = {"run": 1}
        expected.append(m.Event(number=number, **body))
        folder.append(path, names, m.Event(number=number, **body))
        if is_read:
            read += reader.read(until=number - 1)
    assert read + reader.read() == expected[after:]


def test_the_commands_start_list_watch_and_get(kept, tmp_path):
    server = "--server", kept.server.address
    start = "run", "--generate", 3, "--difficulty", "auto", "--no-cache", "--detach", *server
    run_id = driftloop(*start, "--key", "nightly").stdout.strip()
    assert json_from(*start, "--key", "nightly")["run_id"] == run_id
    watched = driftloop("runs", "watch", run_id, *server)
    assert watched.returncode == 0
    assert "Q8_0: 3 tasks, 3 cycles" in watched.stdout
    [_, _, row] = driftloop("runs", "list", *server).stdout.splitlines()
    assert row.split() == [run_id, "study", "a", "finished", "6/6"]
    lines = driftloop("runs", "watch", run_id, "--after", 2, *server).stdout.splitlines()
    assert json.loads(lines[0])["number"] == 3

    out = tmp_path / "got.jsonl"
    for _ in range(2):
        summary = json_from("runs", "get", run_id, "--out", out, *server)["summary"]
    assert json_from("score", out)["metrics"] == summary["metrics"]
    assert driftloop("report", out).returncode == 0
    assert json_from("check", out)["passed_count"] == 3
    out.write_text("my notes")
    assert "holds other work" in error_from("runs", "get", run_id, "--out", out, *server)
    assert "does not go with --detach" in driftloop(*start, "--out", out).stderr
    assert "needs the --server" in driftloop("run", "--detach").stderr


def test_a_fetched_sweep_is_a_sweeps_folder(kept, tmp_path):
    server = "--server", kept.server.address
    sweep = (
        "sweep",
        "--model=a",
        "--model=b",
        "--generate=4",
        "--margin=0.45",
        "--no-noise",
        *server,
    )
    run_id = json_from(*sweep, "--no-cache", "--detach")["run_id"]
    expected = json_from("runs", "watch", run_id, *server)["sweep_summary"]
    json_from("runs", "get", run_id, "--out", tmp_path / "got", *server)
    replies = kept.model.given
    again = json_from(*sweep, "--no-cache", "--out", tmp_path / "got")
    assert (again["recommendation"], kept.model.given) == (expected["recommendation"], replies)


def test_the_asyncio_and_typescript_clients_have_every_call(kept):
    async def use():
        async with AsyncClient(kept.server.address) as client:
            run_id = (await client.start_run(STUDY)).run_id
            numbers = [event.number async for event in client.watch_run(run_id, after=2)]
            names = [piece.name async for piece in client.fetch_run(run_id) if piece.name]
            return numbers[0], names, (await client.delete_run(run_id)).state

    assert asyncio.run(use()) == (3, ["run.jsonl"], m.STATE_FINISHED)
    body = """
        const { Run } = await import("driftloop-client");
        const { runId } = await client.startRun({ run: { case: "study", value: request } });
        await client.cancelRun(runId);
        await client.resumeRun(runId);
        const run = await Run.of(client.watchRun(runId));
        const { value: third } = await client.watchRun(runId, { after: 2 }).next();
        const names = [];
        for await (const { name } of client.fetchRun(runId)) if (name) names.push(name);
        const listed = (await client.listRuns()).runs.length;
        const { result } = await client.getRun(runId);
        await client.deleteRun(runId);
        const gone = await client.getRun(runId).catch((error) => error.reason);
        return [run.metric("survival").value, third.number, names, listed, result.case, gone];
    """
    expected = [1, 3, ["run.jsonl"], 1, "summary", "UNKNOWN_RUN"]
    assert result_of(kept.server.address, body, STUDY) == expected


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_a_server_that_is_killed_or_drained_loses_no_run_and_pays_once(tmp_path, ending):
    """A reply in flight is lost to a kill, so here that comes while none has been answered."""
    is_released, held_at = [], 5

    def respond(fields):
        if len(endpoint.requests) == held_at:
            eventually(lambda: is_released)
            if ending == "kill":
                return endpoints.refusal("gone", 500)
        return endpoints.completion(endpoints.doubler(fields))

    with endpoints.serving(respond) as endpoint:
        flags = "--model", f"a={endpoint.url}#m", "--runs-dir", tmp_path
        with serving(*flags, real_encoder=False) as server, Client(server.address) as client:
            run_id = client.start_run(STUDY).run_id
            eventually(lambda: len(endpoint.requests) == held_at)
            getattr(server.process, ending)()
            eventually(lambda: ending == "kill" or '"draining"' in "".join(server.logs))
            is_released.append(True)
            server.process.wait()
        with serving(*flags, real_encoder=False) as server, Client(server.address) as client:
            events = finish(client, run_id)
    assert events[-1].run_info.state == m.STATE_FINISHED
    written = [step for step in of_kind(events, "step") if step.index]
    assert len(endpoint.answered) == len(written) == 3 * len(TASKS)
