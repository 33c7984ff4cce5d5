"""What can go wrong under a real server process."""

import json
import os
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from driftloop import Access, Client, UnavailableError
from driftloop import messages as m
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub
from processes import (
    INTERRUPTIBLE_COMMAND,
    SANDBOX,
    SCORERS,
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
    return sorted(
        (step.task_id, step.start, step.index, step.content, step.status) for step in steps
    )


def replayed(events):
    return {event.step.generation.cached for event in events if event.step.HasField("generation")}


def health_of(server):
    with grpc.insecure_channel(server.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


@pytest.fixture
def small_server(tiny, tmp_path):
    """Starts a server of the tiny model, for one test to do with as it likes."""
    with ExitStack() as stack:

        def start(*flags, model=tiny, token="", prefix=()):
            flags = "--model", model, "--cache-dir", tmp_path, *flags
            env = os.environ | ({"DRIFTLOOP_TOKEN": token} if token else {})
            server = stack.enter_context(
                serving(*flags, env=env, prefix=prefix, real_encoder=False)
            )
            client = Client(server.address, access=Access(token=token), retries=0)
            server.client = stack.enter_context(client)
            return server

        yield start


@pytest.mark.slow
def test_a_native_crash_changes_no_step_and_no_token(server, client):
    events, expected = [], steps_of(client.run_study(study(no_cache=True)))
    with grpc.insecure_channel(server.address) as channel:  # our client would hide a repeat
        for event in CycleServiceStub(channel).RunStudy(study(no_cache=True, stream_tokens=True)):
            if event.HasField("token") and not any(event.HasField("token") for event in events):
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


def test_a_worker_that_always_crashes_ends_the_call_but_not_the_server(small_server):
    client = (server := small_server()).client
    expected = steps_of(client.run_study(study(no_cache=True)))
    children_of(server.process, WORKER)[0].kill()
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


@pytest.mark.slow
def test_a_server_is_unhealthy_while_its_worker_cannot_serve(small_server, tiny, tmp_path):
    server = small_server(model=(model := Path(shutil.copy(tiny, tmp_path))))
    assert health_of(server) == "SERVING"
    hidden = model.rename(tmp_path / "hidden")
    children_of(server.process, WORKER)[0].kill()
    eventually(lambda: health_of(server) == "NOT_SERVING")
    hidden.rename(model)
    eventually(lambda: health_of(server) == "SERVING")
    assert steps_of(server.client.run_study(study()))


def test_a_crash_of_the_encoder_changes_no_similarity(server, client):
    def similarity():
        request = m.CompareTextRequest(first="Add the numbers.", second="Sum the values.")
        return client.compare_text(request).similarity

    before, [crashed] = similarity(), children_of(server.process, SCORERS)
    crashed.send_signal(signal.SIGSEGV)
    eventually(lambda: not crashed.is_running())
    assert similarity() == before
    eventually(lambda: health_of(server) == "SERVING")


def test_a_sandbox_killed_under_a_program_comes_back_and_changes_no_result(small_server, tmp_path):
    server = small_server("--cpu-seconds=60")
    # It holds 100 MB, by which it is found, and so does the run after it, which is left alone.
    code = "import time\ndef f():\n    held = b'x' * 10**8\n    time.sleep(2)\n    return 7"
    request = m.ExecuteRequest(code=code, entry_point="f", tests=[{"output": "7"}])

    def holding():
        with suppress(psutil.NoSuchProcess):
            family = children_of(server.process, SANDBOX)
            return [each for each in family if each.memory_info().rss > 10**8]

    with ThreadPoolExecutor() as threads:
        call = threads.submit(server.client.execute, request)
        (parent := eventually(holding)[0].parent()).kill()
    assert call.result().execution.passed
    assert server.client.get_info().sandbox.isolated
    assert not parent.is_running()


def test_a_corrupt_cache_changes_no_step_and_mends_itself(small_server, tmp_path):
    (tmp_path / "replies-2.sqlite").write_text("not a database" * 1000)
    client = small_server().client
    first, again = (list(client.run_study(study())) for _ in range(2))
    assert steps_of(first) == steps_of(again) == steps_of(client.run_study(study(no_cache=True)))
    assert (replayed(first), replayed(again)) == ({False}, {True})


def test_a_disk_that_takes_no_more_changes_no_step(small_server):
    client = (server := small_server()).client
    expected = steps_of(client.run_study(study(no_cache=True)))
    process = psutil.Process(server.process.pid)
    unlimited = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited[1]))
    assert steps_of(client.run_study(study())) == expected
    process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    assert [replayed(client.run_study(study())) for _ in range(2)] == [{False}, {True}]


def test_metrics_count_a_study_and_the_log_is_json_without_its_text_or_token(small_server):
    server = small_server("--metrics-listen=127.0.0.1:0", token=TOKEN)

    def counts():
        url = f"http://{logged(server, 'listening')['metrics']}/metrics"
        page = build_opener(ProxyHandler({})).open(url).read().decode()
        samples = (
            sample for family in text_string_to_metric_families(page) for sample in family.samples
        )
        return {(sample.name, *sorted(sample.labels.values())): sample.value for sample in samples}

    before, events = counts(), list(server.client.run_study(study(seed=2)))
    eventually(lambda: ("driftloop_call_seconds_count", "OK", "RunStudy") in counts())
    grown = {key: value - before.get(key, 0) for key, value in counts().items()}
    made = [event.step.generation for event in events if event.step.HasField("generation")]
    assert grown["driftloop_tokens_total", "reply", "tiny"] == sum(g.reply_tokens for g in made)
    assert grown["driftloop_cache_lookups_total", "miss"] == len(made)
    assert grown["driftloop_call_seconds_count", "OK", "RunStudy"] == 1
    assert grown["driftloop_sandbox_tests_total", "passed"] > 0
    log = json.dumps([json.loads(line) for line in server.logs])
    assert (TOKEN in log, events[1].task.task.text[:20] in log) == (False, False)


def test_sigterm_to_pid_1_lets_calls_finish_and_leaves_nothing(small_server):
    if subprocess.run([*AS_PID_1, "true"]).returncode:
        pytest.skip("this user cannot make a PID namespace")
    server = small_server("--drain-seconds=600", prefix=AS_PID_1)
    [itself] = psutil.Process(server.process.pid).children()
    expected = steps_of(server.client.run_study(study(no_cache=True)))
    short = server.client.run_study(study(no_cache=True))
    waiting = server.client.drive_study(study(), lambda _: m.Completion())
    begun, _ = next(short), next(waiting)
    family = itself.children(recursive=True)
    itself.terminate()
    logged(server, "draining")
    assert "loading or stopping" in error_from("health", "--server", server.address)
    with pytest.raises(UnavailableError) as refused:
        server.client.get_info()
    assert (refused.value.reason, steps_of([begun, *short])) == ("DRAINING", expected)
    assert list(waiting)[-1].summary.task_count == 1
    assert server.process.wait(60) == 0
    assert not any(process.is_running() for process in family)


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


@pytest.mark.slow
def test_ctrl_c_leaves_no_process_and_a_run_file_that_opens_as_partial(tiny, tmp_path):
    out = tmp_path / "run.jsonl"
    flags = ["--generate=1000", "--start=text", "--cycles=1", "--max-tokens=200", "--parallel=1"]
    command = [*INTERRUPTIBLE_COMMAND, "run", *flags, "--out", out, "--model", tiny, "--no-cache"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        eventually(lambda: out.exists() and "chain_finished" in out.read_text())
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait() == 1
        assert not [
            process for process in family if process.is_running() and process.status() != "zombie"
        ]
        said = run.stderr.read()
    assert ("holds a partial run" in said, "Traceback" in said) == (True, False)
    finished = out.read_text().count('"chain_finished"')
    out.write_text(out.read_text() + '{"step": {"task_')
    summary = json_from("score", out)
    assert (summary["partial"], summary["task_count"]) == (True, finished)
    assert driftloop("report", out).returncode == 0
    assert "run.jsonl (partial)" in out.with_suffix(".html").read_text()
