"""What can go wrong under a real server process with the real model."""

import json
import os
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import grpc
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from driftloop import Access, Client, UnavailableError
from driftloop import messages as m
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.models.weights.conversion_cache import converted
from processes import (
    COMMAND,
    SANDBOX,
    WORKER,
    children_of,
    driftloop,
    error_from,
    eventually,
    json_from,
    logged,
    serving,
)

AS_PID_1 = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
TOKEN = "open-sesame"


def study(seed=0, **options):
    sampling = {"max_tokens": 24, "temperature": 0.7, "seed": seed}
    options = {"cycles": 1, "sampling": sampling, **options}
    return m.RunStudyRequest(task_set={"limit": 1}, options=options)


def steps_of(events):
    """Sorted, and with any that came twice."""
    steps = [event.step for event in events if event.HasField("step")]
    return sorted((own.task_id, own.start, own.index, own.content, own.status) for own in steps)


def replayed(events):
    return {own.step.generation.cached for own in events if own.step.HasField("generation")}


@pytest.fixture(scope="module")
def expected(server):
    with Client(server.address) as client:
        return steps_of(client.run_study(study(no_cache=True)))


def test_a_native_crash_changes_no_step_and_no_token(server, expected):
    events = []
    with grpc.insecure_channel(server.address) as channel:  # our client would hide a repeat
        for event in CycleServiceStub(channel).RunStudy(study(no_cache=True, stream_tokens=True)):
            if event.HasField("token") and not any(own.HasField("token") for own in events):
                [crashed] = children_of(server.process, WORKER)
                crashed.send_signal(signal.SIGSEGV)
            events.append(event)
    assert steps_of(events) == expected
    assert logged(server, "the inference process ended")["exit_code"] == -signal.SIGSEGV
    for step in (event.step for event in events if event.step.index):
        place = step.task_id, step.start, step.index
        pieces = [
            e.token for e in events if (e.token.task_id, e.token.start, e.token.index) == place
        ]
        assert "".join(piece.text for piece in pieces) == step.generation.reply


def test_a_worker_that_always_crashes_ends_the_call_but_not_the_server(server, client, expected):
    with ThreadPoolExecutor() as threads:
        call = threads.submit(list, client.run_study(study(no_cache=True)))
        while not call.done():
            for worker in children_of(server.process, WORKER):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
    with pytest.raises(UnavailableError) as raised:
        call.result()
    assert raised.value.reason == "BACK_END_DOWN"
    assert steps_of(client.run_study(study(no_cache=True))) == expected


def test_a_sandbox_killed_under_a_program_comes_back_and_changes_no_result(server, client):
    code = "import time\ndef f():\n    while time.process_time() < 1: pass\n    return 7"
    request = m.ExecuteRequest(code=code, entry_point="f", tests=[{"output": "7"}])

    def busy():
        return [
            own
            for own in children_of(server.process, SANDBOX)
            if own.ppid() != server.process.pid and own.cpu_times().user > 0.1
        ]

    with ThreadPoolExecutor() as threads:
        call = threads.submit(client.execute, request)
        eventually(busy)[0].parent().kill()
    assert call.result().execution.passed
    assert client.get_info().sandbox.isolated


@pytest.fixture(scope="module")
def damaged(safetensors, cache, tmp_path_factory):
    """A server as PID 1, with a token, whose cache has bad bytes in the weights and the replies."""
    if subprocess.run([*AS_PID_1, "true"]).returncode:
        pytest.skip("this user cannot make a PID namespace")
    (folder := tmp_path_factory.mktemp("damaged") / "models").mkdir()
    sound = converted(safetensors, "Q8_0", cache, name="it")
    for path in (sound, sound.with_suffix(".sha256")):
        shutil.copy(path, folder)
    with (folder / sound.name).open("r+b") as weights:
        weights.seek(-(1 << 20), os.SEEK_END)
        weights.write(bytes(1 << 19))
    (folder.parent / "replies-2.sqlite").write_text("not a database" * 1000)
    flags = "--cache-dir", folder.parent, "--metrics-listen=127.0.0.1:0", "--drain-seconds=600"
    environment = os.environ | {"DRIFTLOOP_TOKEN": TOKEN}
    with (
        serving(*flags, env=environment, prefix=AS_PID_1) as server,
        Client(server.address, access=Access(token=TOKEN), retries=0) as server.client,
    ):
        [server.itself] = psutil.Process(server.process.pid).children()
        yield server


def test_a_corrupt_cache_changes_no_step_and_mends_itself(damaged, expected):
    first, again = (list(damaged.client.run_study(study())) for _ in range(2))
    assert steps_of(first) == steps_of(again) == expected
    assert (replayed(first), replayed(again)) == ({False}, {True})
    assert logged(damaged, "converting")["model"] in QUICK_START_MODEL


def test_a_disk_that_takes_no_more_changes_no_step(damaged, client):
    request, unlimited = study(seed=1), damaged.itself.rlimit(resource.RLIMIT_FSIZE)
    damaged.itself.rlimit(resource.RLIMIT_FSIZE, (0, unlimited[1]))
    try:
        full = list(damaged.client.run_study(request))
    finally:
        damaged.itself.rlimit(resource.RLIMIT_FSIZE, unlimited)
    assert steps_of(full) == steps_of(client.run_study(request))
    assert [replayed(damaged.client.run_study(request)) for _ in range(2)] == [{False}, {True}]


def test_metrics_count_a_study_and_the_log_is_json_without_its_text_or_token(damaged):
    def counts():
        url = f"http://{logged(damaged, 'listening')['metrics']}/metrics"
        page = build_opener(ProxyHandler({})).open(url).read().decode()
        samples = (own for family in text_string_to_metric_families(page) for own in family.samples)
        return {(own.name, *sorted(own.labels.values())): own.value for own in samples}

    before, events = counts(), list(damaged.client.run_study(study(seed=2)))
    grown = {key: value - before.get(key, 0) for key, value in counts().items()}
    made = [own.step.generation for own in events if own.step.HasField("generation")]
    alias = events[0].started.model.alias
    assert grown["driftloop_tokens_total", alias, "reply"] == sum(g.reply_tokens for g in made)
    assert grown["driftloop_cache_lookups_total", "miss"] == len(made)
    assert grown["driftloop_call_seconds_count", "OK", "RunStudy"] == 1
    assert grown["driftloop_sandbox_tests_total", "passed"] > 0
    log = json.dumps([json.loads(line) for line in damaged.logs])
    assert (TOKEN in log, events[1].task.task.text[:20] in log) == (False, False)


def test_sigterm_to_pid_1_lets_calls_finish_and_leaves_nothing(damaged, expected):
    short = damaged.client.run_study(study(no_cache=True))
    waiting = damaged.client.drive_study(study(), lambda _: m.Completion())
    begun, _ = next(short), next(waiting)
    family = damaged.itself.children(recursive=True)
    damaged.itself.terminate()
    logged(damaged, "draining")
    assert "loading or stopping" in error_from("health", "--server", damaged.address)
    with pytest.raises(UnavailableError) as refused:
        damaged.client.get_info()
    assert (refused.value.reason, steps_of([begun, *short])) == ("DRAINING", expected)
    assert list(waiting)[-1].summary.task_count == 1
    assert damaged.process.wait(60) == 0
    assert not any(own.is_running() for own in family)


def test_a_call_that_outlasts_the_drain_is_unavailable():
    items = m.RunInversionRequest(item_set={"limit": 1})
    with (
        serving("--no-model", "--drain-seconds=0.1", until="listening") as server,
        Client(server.address, retries=0) as client,
    ):
        next(unanswered := client.drive_inversion(items, lambda _: m.Completion()))
        server.process.terminate()
        assert server.process.wait(60) == 0
        with pytest.raises(UnavailableError, match="stopped before this call could end"):
            list(unanswered)


def test_ctrl_c_leaves_no_process_and_a_run_file_that_opens_as_partial(server, cache, tmp_path):
    out = tmp_path / "run.jsonl"
    flags = ["--suite=all", "--start=text", "--cycles=1", "--max-tokens=32", "--parallel=1"]
    as_in_a_terminal = "env", "--default-signal=INT"
    command = [*as_in_a_terminal, *COMMAND, "run", *flags, "--out", out, "--cache-dir", cache]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        eventually(lambda: out.exists() and "chain_finished" in out.read_text())
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait() == 1
        assert not [own for own in family if own.is_running() and own.status() != "zombie"]
        said = run.stderr.read()
    assert ("holds a partial run" in said, "Traceback" in said) == (True, False)
    finished = out.read_text().count('"chain_finished"')
    out.write_text(out.read_text() + '{"step": {"task_')
    summary = json_from("score", out, "--server", server.address)
    assert (summary["partial"], summary["task_count"]) == (True, finished)
    assert driftloop("report", out).returncode == 0
    assert "run.jsonl (partial)" in out.with_suffix(".html").read_text()
