"""A run file is read as a stream, so it may be larger than any request."""

import asyncio
import json

import pytest

from doubling import DECAY, request, task
from driftloop import AsyncClient, Client, InvalidRequestError, file_parts
from driftloop import messages as m
from driftloop_server.core.limits import LIMITS
from driftloop_server.rpc import server as rpc_server
from in_process import in_process
from processes import driftloop, json_from

SMALL = 1 << 16


@pytest.fixture
def run(model, record):
    model.script = DECAY
    path = record("run.jsonl", request([task(id=str(n)) for n in range(12)], cycles=3))
    assert path.stat().st_size > 2 * SMALL
    return path


@pytest.fixture
def narrow(monkeypatch, run):
    """A server to which that run file is too large for a request, and to be held in memory."""
    options = dict(rpc_server._OPTIONS) | {"grpc.max_receive_message_length": SMALL}
    monkeypatch.setattr(rpc_server, "_OPTIONS", list(options.items()))
    monkeypatch.setitem(LIMITS, "request_bytes", SMALL)
    monkeypatch.setitem(LIMITS, "unpacked_file_bytes", SMALL)
    monkeypatch.setattr("driftloop_server.core.files._CHUNK", 1000)
    monkeypatch.setattr(file_parts, "_PIECE_BYTES", 5000)
    with in_process() as server:
        yield server.address


@pytest.mark.thorough
def test_score_compare_and_report_read_what_no_request_could_hold(run, narrow):
    with Client(narrow) as client, pytest.raises(InvalidRequestError, match="larger than max"):
        next(client.score_chains(m.ScoreChainsRequest(file={"content": run.read_bytes()})))
    recorded = json.loads(run.read_text().splitlines()[-1])["summary"]
    assert json_from("score", run, "--server", narrow)["metrics"] == recorded["metrics"]
    assert json_from("compare", run, run, "--server", narrow)["loss_at_most"] == 0
    assert driftloop("report", run).returncode == 0
    assert json_from("check", run, "--server", narrow)["passed_count"] == 12


@pytest.mark.thorough
def test_the_asynchronous_client_sends_files_in_parts_too(run, narrow):
    async def main():
        async with AsyncClient(narrow) as client:
            events = [event async for event in client.score_chain_file(run)]
            return events[-1].summary.task_count, (await client.compare_run_files(run, run)).metric

    assert asyncio.run(main()) == (12, "survival")


def test_a_file_past_the_limit_or_missing_is_refused(client, monkeypatch, tmp_path):
    monkeypatch.setitem(LIMITS, "run_file_mebibytes", 1)
    (path := tmp_path / "run").write_bytes(b"\n" * (2**20 + 1))
    with pytest.raises(InvalidRequestError, match=r"\(run_file_mebibytes\)"):
        client.compare_run_files(path, path)
    with pytest.raises(FileNotFoundError):
        client.score_answer_file(tmp_path / "missing")
