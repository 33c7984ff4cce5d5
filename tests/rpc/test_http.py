"""The same calls as JSON over HTTP, and the pages of the runs."""

import base64
import json
import re
import shutil
import socket
import ssl
import struct
import subprocess

import pytest
import trustme
from google.protobuf import descriptor_pool
from google.rpc import error_details_pb2

from doubling import task
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.core.errors import ListenError
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.settings import Listener
from driftloop_server.rpc import ports
from in_process import in_process
from processes import eventually
from stores import REPLIES, STUDY, fetch, keeping, start_held

EXECUTE = {
    "code": "def f(n): return n",
    "entry_point": "f",
    "tests": [{"input": "1", "output": "2"}],
}
INFO = "/driftloop.v1.InfoService/GetInfo"
STREAM = {"content-type": "application/connect+json"}
SERVICES = "Cycle", "Sweep", "Verdict", "Metric", "Sandbox", "Inversion", "Probe", "Run", "Info"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with keeping(tmp_path_factory.mktemp("store")) as kept:
        yield kept


def enveloped(fields):
    content = json.dumps(fields).encode()
    return struct.pack(">BI", 0, len(content)) + content


def read_stream(body):
    """Returns the messages, and then the one that ends the stream."""
    found = []
    while body:
        _, size = struct.unpack(">BI", body[:5])
        found.append(json.loads(body[5 : 5 + size]))
        body = body[5 + size :]
    return found[:-1], found[-1]


def test_it_is_off_unless_asked_for():
    with in_process() as server:
        assert server.http_address is None


def test_a_call_gives_the_json_of_the_same_call_over_grpc(shared):
    answer = fetch(
        f"{shared.url}/driftloop.v1.SandboxService/Execute", EXECUTE, {"x-request-id": "r1"}
    )
    expected = message_to_dict(shared.client.execute(m.ExecuteRequest(**EXECUTE)))
    assert (json.loads(answer.body), answer.headers["x-request-id"]) == (expected, "r1")
    assert expected["execution"]["passed"] is False


def test_every_call_without_a_stream_from_the_client_has_a_route(shared):
    for name in SERVICES:
        service = descriptor_pool.Default().FindServiceByName(f"driftloop.v1.{name}Service")
        for method in service.methods:
            answer = fetch(f"{shared.url}/{service.full_name}/{method.name}")
            assert answer.status == (404 if method.client_streaming else 405), method.name
            assert json.loads(answer.body)["message"]


def test_a_study_streams_and_its_error_ends_the_stream(shared):
    url, wanted = f"{shared.url}/driftloop.v1.CycleService/RunStudy", message_to_dict(STUDY)
    events, end = read_stream(fetch(url, enveloped(wanted), STREAM).body)
    assert "error" not in end
    assert events[-1]["summary"] == message_to_dict(
        list(shared.client.run_study(STUDY))[-1].summary
    )
    events, end = read_stream(fetch(url, enveloped({"options": {"model": "b"}}), STREAM).body)
    assert (events, end["error"]["code"]) == ([], "not_found")
    assert end["metadata"]["driftloop-reason"] == ["UNKNOWN_MODEL"]


@pytest.mark.parametrize(
    ("body", "status", "reason", "words"),
    [
        (b"{", 400, "BAD_REQUEST", "not this call's message"),
        (b"\xff", 400, "BAD_REQUEST", "not this call's message"),
        (b"[" * 100_000, 400, "BAD_REQUEST", "not this call's message"),
        (b'{"cod": "x"}', 400, "BAD_REQUEST", 'no field named "cod"'),
        (b"", 400, "BAD_REQUEST", "`code` is empty"),
        (b'{"code": "def f(): pass", "model": "b"}', 404, "UNKNOWN_MODEL", "'b'"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_errors_have_the_reasons_that_they_have_over_grpc(shared, body, status, reason, words):
    url = f"{shared.url}/driftloop.v1.CycleService/Measure"
    answer = fetch(url, body, {"content-type": "application/json"})
    error = json.loads(answer.body)
    assert (answer.status, answer.headers["driftloop-reason"]) == (status, reason)
    assert words in error["message"]
    detail = base64.b64decode(error["details"][0]["value"] + "==")
    assert error_details_pb2.ErrorInfo.FromString(detail).reason == reason


def test_a_request_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "request_bytes", 100)
    with keeping(tmp_path) as kept:
        answer = fetch(kept.url + INFO, b"{}" + b" " * 200, {"content-type": "application/json"})
    assert (answer.status, answer.headers["driftloop-reason"]) == (400, "LIMIT_EXCEEDED")


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.com"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "example.com"},
        {"host": "localhost.example.com", "origin": "http://localhost.example.com"},
        {"host": "["},
    ],
)
def test_what_another_sites_page_could_send_is_refused(shared, headers):
    for answer in (fetch(shared.url + INFO, {}, headers), fetch(shared.url, None, headers)):
        assert (answer.status, answer.headers["driftloop-reason"]) == (403, "CROSS_SITE")


def test_a_form_is_refused_with_advice_and_a_link_is_followed(shared):
    for kind in ("text/plain", "application/x-www-form-urlencoded"):
        answer = fetch(shared.url + INFO, b"{}", {"content-type": kind})
        assert (answer.status, b"application/json" in answer.body) == (415, True)
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert fetch(shared.url, None, link).status == 200
    assert fetch(shared.url + INFO, {}, link).status == 403
    assert fetch(shared.url + INFO, {}, {"host": "localhost:1"}).status == 200


def test_the_token_and_the_certificates_are_those_of_grpc(tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca")
    issued = ca.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := str(tmp_path / "server"))
    tls = {"tls_cert": pem, "tls_key": pem, "tls_client_ca": str(tmp_path / "ca")}
    context = ssl.create_default_context(cafile=tmp_path / "ca")
    with keeping(tmp_path / "store", token="secret", **tls) as kept:
        url, bearer = kept.url.replace("http:", "https:"), {"authorization": "Bearer secret"}
        for address in (kept.url, url):
            with pytest.raises(OSError):  # noqa: PT011
                fetch(address + INFO, {}, bearer, context)
        issued.configure_cert(context)
        assert fetch(url + INFO, {}, bearer | {"host": "driftloop.example"}, context).status == 200
        assert fetch(url + INFO, {}, {}, context).headers["driftloop-reason"] == "BAD_TOKEN"
        assert "Basic" in fetch(url, None, {}, context).headers["www-authenticate"]
        for password, status in ((b":secret", 200), (b"me:wrong", 401), (b"\xff", 401)):
            basic = {"authorization": f"Basic {base64.b64encode(password).decode()}"}
            assert fetch(url, None, basic, context).status == status
            assert fetch(url + INFO, {}, basic, context).status == 401


def test_it_does_not_listen_beyond_loopback_unprotected():
    with pytest.raises(ListenError, match=r"anyone who reaches 0\.0\.0\.0:0"):
        ports.bind_http(Listener(http_listen="0.0.0.0:0"))


def test_a_call_holds_a_place_from_before_its_body_until_its_caller_leaves(tmp_path):
    body = enveloped(message_to_dict(STUDY))
    head = (
        "POST /driftloop.v1.CycleService/RunStudy HTTP/1.1\r\nhost: localhost\r\n"
        f"content-type: application/connect+json\r\ncontent-length: {len(body)}\r\n\r\n"
    )
    with keeping(tmp_path, max_calls=1) as kept:
        kept.model.allowed = 1
        host, port = kept.server.http_address.split(":")
        with socket.create_connection((host, int(port))) as caller:
            caller.sendall(head.encode())
            eventually(lambda: kept.server.admission._admitted)
            assert fetch(kept.url + INFO, {}).headers["driftloop-reason"] == "OVERLOADED"
            caller.sendall(body)
            eventually(kept.model.is_waiting.is_set)
        eventually(lambda: fetch(kept.url + INFO, {}).status == 200)
        kept.model.allowed = 10**9
        list(kept.client.run_study(STUDY))
        assert kept.model.given == 1 + REPLIES


def test_a_run_is_started_and_fetched_with_json_alone(shared):
    runs = f"{shared.url}/driftloop.v1.RunService"
    run_id = json.loads(fetch(f"{runs}/StartRun", {"study": message_to_dict(STUDY)}).body)["run_id"]
    events, _ = read_stream(fetch(f"{runs}/WatchRun", enveloped({"runId": run_id}), STREAM).body)
    found = json.loads(fetch(f"{runs}/GetRun", {"run_id": run_id}).body)
    assert (found["run"]["state"], found["summary"]) == (
        "STATE_FINISHED",
        events[-2]["summary"],
    )
    lines = fetch(f"{shared.url}/runs/{run_id}/run.jsonl").body.splitlines()
    assert list(map(json.loads, lines)) == events[1:-1]
    for path in (f"{run_id}/request.json", f"{run_id}/..%2F.lock", "..", "..%2F..", "absent"):
        assert fetch(f"{shared.url}/runs/{path}").status == 404


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        (m.RunSweepRequest(study=STUDY, margin=0.45, no_noise=True), "baseline"),
        (m.RunVerdictRequest(limit=4, difficulty=1, no_cache=True), "Behaviour"),
        (m.RunInversionRequest(item_set={"codecs": ["rle"], "limit": 2}, no_cache=True), "rle"),
    ],
    ids=["sweep", "verdict", "rtce"],
)
def test_each_kind_of_run_has_a_page_at_each_stage(tmp_path, wanted, words):
    with keeping(tmp_path, aliases="ab") as kept:
        run_id = start_held(kept, 2, wanted)
        assert b"is running" in fetch(f"{kept.url}/runs/{run_id}").body
        kept.model.allowed = 10**9
        list(kept.client.watch_run(run_id))
        page = fetch(f"{kept.url}/runs/{run_id}").body.decode()
    assert "has finished" in page
    assert words in page


@pytest.mark.thorough
def test_a_browser_shows_progress_and_the_report_and_runs_no_text(tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("it needs chromium on the PATH")

    def shown(url):
        flags = "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"
        command = [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", url]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    markup, wanted = "<img src=x onerror=alert(1)>", m.RunStudyRequest()
    wanted.CopyFrom(STUDY)
    wanted.task_set.tasks[0].CopyFrom(task(id=markup))
    with keeping(tmp_path / "store") as kept:
        run_id = start_held(kept, 5, wanted, key=markup)
        listing = shown(kept.url)
        assert '<progress value="2" max="4">' in listing
        [link] = re.findall(r'href="(runs/[^"]+)"', listing)
        running = shown(f"{kept.url}/{link}")
        kept.model.allowed = 10**9
        list(kept.client.watch_run(run_id))
        finished = shown(f"{kept.url}/{link}")
    assert ("is running" in running, "double 1" in running, "double 3" in running) == (
        True,
        True,
        False,
    )
    assert "cut short" not in running
    assert ("has finished" in finished, "What each round trip loses" in finished) == (True, True)
    for page in (listing, running, finished):
        assert ('<img src="x"' in page, "&lt;img src=x" in page) == (False, True)
