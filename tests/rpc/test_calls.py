import asyncio
import socket

import grpc
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from driftloop import AsyncClient, Client, InvalidRequestError, NotFoundError, UnavailableError
from driftloop import messages as m
from driftloop.v1.cycle_pb2_grpc import CycleServiceStub

TESTS = [m.Test(input="2", output="4"), m.Test(input="0"), m.Test(input="3", output="6")]


def test_execute_gives_each_tests_outcome(client):
    code = "def f(n):\n    print('n is', n)\n    return 8 // n if n < 3 else '\\ud800'"
    execution = client.execute(m.ExecuteRequest(code=code, entry_point="f", tests=TESTS)).execution
    assert (execution.passed, execution.status) == (False, m.STATUS_EXCEPTION)
    assert [(test.status, test.value, test.printed) for test in execution.tests] == [
        (m.STATUS_PASSED, "4", "n is 2\n"),
        (m.STATUS_EXCEPTION, "", "n is 0\n"),
        (m.STATUS_WRONG_VALUE, "'\\ud800'", "n is 3\n"),
    ]


def test_compare_code_goes_by_behaviour(client):
    def similarity(first, second):
        first, second = (f"def f(n): return {body}" for body in (first, second))
        request = m.CompareCodeRequest(first=first, second=second, entry_point="f", tests=TESTS)
        return client.compare_code(request).similarity

    assert similarity("n * 2", "n + n") == 1
    assert similarity("n * 2", "n ** 2") == pytest.approx(2 / 3)
    assert similarity("1 / 0", "1 / 0") == 0
    first, second = "def f(n): return n * 2", "def f(k): return k * 2"
    trees = client.compare_code(
        m.CompareCodeRequest(first=first, second=second, entry_point="f", tests=TESTS)
    )
    assert (trees.tree_equal, trees.tree_similarity) == (True, 1)


@pytest.mark.parametrize(
    ("fields", "reason", "message"),
    [
        ({"options": {"cycles": 0}}, "BAD_REQUEST", "`cycles` must be at least 1"),
        ({"options": {"cycles": 10**6}}, "LIMIT_EXCEEDED", r"limit of 1,000 \(cycles\)"),
        ({"options": {"sampling": {"temperature": float("nan")}}}, "BAD_REQUEST", "temperature"),
        ({"options": {"sampling": {"top_p": 0}}}, "BAD_REQUEST", "top_p"),
        ({"repeats": 2}, "BAD_REQUEST", "greedy repeats are all the same"),
        ({"starts": [1], "controls": True}, "BAD_REQUEST", "the controls need both starts"),
        ({"options": {"prompts": {"write": {"message": "Go"}}}}, "BAD_REQUEST", r"hold \$text"),
        ({"options": {"prompts": {"write": {"message": "$code"}}}}, "BAD_REQUEST", r"has \$code"),
        ({"options": {"prompts": {"write": {"message": "$text $5"}}}}, "BAD_REQUEST", "dollar"),
        ({"task_set": {"generate": {}}}, "BAD_REQUEST", "`count` of at least 1"),
        ({"task_set": {"generate": {"count": 10**6}}}, "LIMIT_EXCEEDED", "tasks"),
        ({"starts": [0]}, "BAD_REQUEST", "`starts` must be"),
        ({"task_set": {"suite": "../easy"}}, "BAD_REQUEST", "there is no suite"),
        ({"task_set": {"suite": "easy", "file": {}}}, "BAD_REQUEST", "only one of"),
        ({"task_set": {"tasks": [{"id": "a"}]}}, "BAD_TASK", "task 1: `text` is empty"),
        ({"task_set": {"file": {"name": "é", "content": b"\n{"}}}, "BAD_FILE", "é, line 2"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(client, model, fields, reason, message):
    with pytest.raises(InvalidRequestError, match=message) as raised:
        next(client.run_study(m.RunStudyRequest(**fields)))
    assert (raised.value.reason, model.calls) == (reason, [])


@pytest.mark.parametrize("alias", ["q4", "/etc/passwd", "owner/repo:Q8_0"])
def test_a_request_names_a_model_only_by_alias(client, alias):
    with pytest.raises(NotFoundError, match="This server has: scripted"):
        next(client.run_study(m.RunStudyRequest(options={"model": alias})))


def test_an_error_has_standard_details_and_the_callers_request_id(server):
    with grpc.insecure_channel(server.address) as channel:
        request = m.RunStudyRequest(options={"model": "q4"})
        call = CycleServiceStub(channel).RunStudy(request, metadata=[("x-request-id", "mine-1")])
        with pytest.raises(grpc.RpcError):
            next(call)
    rpc_status.from_call(call).details[0].Unpack(info := ErrorInfo())
    assert (info.reason, info.domain) == ("UNKNOWN_MODEL", "driftloop")
    assert ("x-request-id", "mine-1") in call.trailing_metadata()


def test_an_absent_server_is_unavailable():
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_but_not_listening.getsockname()[1]}"
        with Client(address) as client, pytest.raises(UnavailableError):
            client.get_info()


def test_the_asyncio_client_matches_the_blocking_one(server, client, model):
    model.script = {"```": " adds", "": "\n    return a + b"}
    study = m.RunStudyRequest(task_set={"limit": 1}, parallel=1, options={"no_cache": True})
    texts = m.CompareTextRequest(first="a b", second="b c")

    async def main():
        async with AsyncClient(server.address) as other:
            with pytest.raises(NotFoundError) as raised:
                await anext(other.run_study(m.RunStudyRequest(options={"model": "q4"})))
            events = [event async for event in other.run_study(study)]
            return events, await other.compare_text(texts), raised.value.reason

    expected = list(client.run_study(study)), client.compare_text(texts), "UNKNOWN_MODEL"
    assert asyncio.run(main()) == expected
    assert expected[1].similarity == 0.5
