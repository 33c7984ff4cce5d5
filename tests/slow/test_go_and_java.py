"""The Go and Java clients, built from Debian's libraries and run against the real server.

Each is called through a small program in `callers/`.
"""

import asyncio
import base64
import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import dropping
import endpoints
from doubling import DECAY, TEXT, of_kind, request, task
from driftloop import Client, DriftloopError, resume_file
from driftloop import messages as m
from driftloop_server.core import errors
from driftloop_server.core.backend import Reply
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.settings import QUICK_START_MODEL, Settings
from driftloop_server.rpc.admission import Admission
from dropping import Relay
from endpoints import completion, doubler
from folders import ROOT
from in_process import in_process
from processes import eventually, serving
from scripted import ScriptedBackend
from stores import STUDY, keeping

CALLERS = Path(__file__).with_name("callers")
STATUSES = {code.value[0]: code.name for code in grpc.StatusCode}
ONE_CHAIN = request(starts=[TEXT], stream_tokens=True)


def output_of(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def require_packages(language):
    """Skips the test unless the Debian packages that the client lists are installed."""
    needed = (ROOT / "clients" / language / "debian-packages.txt").read_text().split()
    listing = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n"]
    known = output_of(*listing).splitlines() if shutil.which(listing[0]) else []
    if missing := [name for name in needed if f"{name} installed" not in known]:
        pytest.skip(f"on Debian 12, run `apt-get install {' '.join(missing)}`")


def build_go(folder):
    output_of("make", "-C", folder / "clients/go")
    built = folder / "build/go"
    env = os.environ | {"GO111MODULE": "off", "GOPATH": f"{built}:/usr/share/gocode"}
    output_of("go", "build", "-race", CALLERS / "caller.go", cwd=built, env=env)
    return {"caller": [built / "caller"], "example": [built / "study"]}


def build_java(folder):
    output_of("make", "-C", module := folder / "clients/java")
    classes = f"{module}/target/*:{module}/target/lib/*:{folder}"
    output_of("javac", "-cp", classes, "-d", folder, CALLERS / "Caller.java")
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", classes]  # which starts sooner
    return {"caller": [*java, "Caller"], "example": [*java, module / "examples/Study.java"]}


@dataclass
class Program:
    """This runs one language's caller. `received` holds the last call's messages, as they come."""

    language: str
    caller: list
    example: list
    received: list = field(default_factory=list)

    def run(self, address, wanted=ONE_CHAIN, call="study", retries=10, timeout=500, **access):
        """Returns what the caller printed that is not a message, such as its error, or None."""
        command = [*self.caller, address, call, str(retries), str(timeout * 1000)]
        env = os.environ | {f"DRIFTLOOP_{name.upper()}": value for name, value in access.items()}
        kind = {"estimate": m.CostEstimate, "measure": m.MeasureResponse}.get(call, m.Event)
        last = None
        self.received.clear()
        with tempfile.TemporaryFile() as sent:
            sent.write(wanted.SerializeToString())
            sent.seek(0)
            with subprocess.Popen(command, stdin=sent, stdout=subprocess.PIPE, env=env) as process:
                for printed in map(json.loads, process.stdout):
                    if "message" in printed:
                        self.received.append(kind.FromString(base64.b64decode(printed["message"])))
                    else:
                        last = SimpleNamespace(status=STATUSES.get(printed.get("code")), **printed)
        assert process.returncode == 0
        return last

    def messages(self, *arguments, **options):
        assert self.run(*arguments, **options) is None
        return list(self.received)

    def await_token(self, ending):
        eventually(lambda: self.received and self.received[-1].token.text.endswith(ending))

    def await_step(self, index):
        eventually(lambda: index in [step.index for step in of_kind(self.received, "step")])


@pytest.fixture(scope="module", params=["go", "java"])
def program(request, tmp_path_factory):
    """Builds a copy of the client, so that nothing left from an earlier build can help it."""
    require_packages(language := request.param)
    folder = tmp_path_factory.mktemp(language)
    for part in (f"clients/{language}", "proto"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("target"))
    return Program(language, **{"go": build_go, "java": build_java}[language](folder))


@contextmanager
def scripted_server(**listener):
    with in_process(Settings(models=("scripted=nowhere",), parallel=2), **listener) as server:
        use_new_model(server)
        yield server


def use_new_model(server):
    server.catalog.model("").loaded = model = ScriptedBackend()
    model.script = DECAY
    return model


@pytest.fixture(scope="module")
def shared_server():
    with scripted_server() as server:
        yield server


@pytest.fixture
def server(shared_server):
    use_new_model(shared_server)
    return shared_server


@pytest.fixture
def model(server):
    return server.catalog.model("").loaded


@pytest.fixture
def relay(server):
    with closing(Relay(server.address)) as relay:
        yield relay


@pytest.fixture
def unused_address():
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{refusing.getsockname()[1]}"


def python_events(address, wanted=ONE_CHAIN):
    with Client(address) as client:
        return list(client.run_study(wanted))


def without_tokens(events):
    return [event for event in events if not event.HasField("token")]


def streamed_text(events):
    return "".join(token.text for token in of_kind(events, "token"))


def figures_of(events):
    steps = sorted((s.task_id, s.start, s.index, s.content) for s in of_kind(events, "step"))
    return steps, dict(events[-1].summary.metrics)


def cut_in(model, program, calls, cut, scripts=(DECAY,)):
    """Cuts halfway through each of those calls of the model. Each try takes the next script."""
    seen, scripts = SimpleNamespace(calls=0, cancelled=0), list(scripts)

    async def generate(prompt, sampling, on_text):
        seen.calls += 1
        text = next(reply for key, reply in scripts[0].items() if key in prompt.message)
        if seen.calls in calls:
            try:
                await on_text(text[:5])
                await asyncio.to_thread(program.await_token, text[:5])
                scripts[:] = scripts[1:] or scripts
                cut()
                await asyncio.Event().wait()
            finally:
                seen.cancelled += 1
        # A replay comes in other pieces: one within what was delivered, and one that passes it.
        await on_text(text[:2])
        await on_text(text[2:])
        return Reply(text)

    model.generate = generate
    return seen


def test_the_generated_go_is_current(tmp_path):
    require_packages("go")
    buf = Path(sys.executable).with_name("buf")
    env = os.environ | {"PATH": f"/usr/bin:{os.environ['PATH']}"}  # for Debian's plugins
    output_of(buf, "generate", "--output", tmp_path, cwd=ROOT, env=env)
    fresh, committed = (
        {path.name: path.read_text() for path in (folder / "clients/go/v1").iterdir()}
        for folder in (tmp_path, ROOT)
    )
    names = fresh.keys() | committed.keys()
    stale = [name for name in names if fresh.get(name) != committed.get(name)]
    assert stale == [], "run `buf generate`"


def test_the_go_is_formatted():
    require_packages("go")
    by_hand = [*(ROOT / "clients/go").glob("*.go"), ROOT / "clients/go/examples", CALLERS]
    assert output_of("gofmt", "-l", *by_hand) == ""


def test_a_study_gives_the_events_that_python_gets(program, server):
    wanted = request([task(id="d\u00f6uble \U0001f600")], stream_tokens=True)
    wanted.parallel = 1
    events = program.messages(server.address, wanted)
    assert events == python_events(server.address, wanted)
    assert events[-1].summary.metrics["loss_code"].value > 0


def test_a_generated_stub_takes_the_connection_and_a_large_request(program, server):
    wanted = request([task(id=f"t{n}", text="doubles " + "n" * 200_000) for n in range(25)])
    assert wanted.ByteSize() > 4 << 20  # gRPC's default limit
    with Client(server.address) as client:
        expected = client.estimate_study(wanted)
    assert program.messages(server.address, wanted, "estimate") == [expected]
    assert expected.requests > 0


def test_a_function_is_measured_alone_and_in_a_stream(program, server):
    code = "def double(n: int):\n    return n * 2"
    with Client(server.address) as client:
        expected = client.measure(code, no_cache=True)
    assert expected.first_difference.call
    assert program.messages(server.address, request([task(code=code)]), "measure") == [expected] * 2


def test_a_detached_run_is_watched_across_a_drop(program, tmp_path):
    with (
        keeping(tmp_path) as kept,
        closing(Relay(kept.server.address)) as relay,
        ThreadPoolExecutor() as threads,
    ):
        kept.model.allowed = 2
        program.received.clear()
        watching = threads.submit(program.messages, relay.address, STUDY, "detach")
        program.await_step(2)
        relay.drop()
        kept.model.allowed = 10**9
        events = watching.result()
        [info] = kept.client.list_runs().runs
        assert events == list(kept.client.watch_run(info.run_id, after=1))
        assert events[-1].run_info.state == m.STATE_FINISHED


def test_only_go_reaches_a_unix_socket(program, tmp_path):
    with scripted_server(listen=f"unix:{tmp_path}/s") as server:
        if program.language == "go":
            assert program.messages(server.address) == python_events(server.address)
        else:
            assert "needs HOST:PORT" in program.run(server.address).text


def test_no_event_is_lost_or_delivered_twice(program, server, model, relay):
    whole = python_events(server.address)
    seen = cut_in(model, program, (2, 5, 9, 14), relay.drop)
    # Three retries serve four drops, because a new event begins the count again.
    resumed = program.messages(relay.address, retries=3)
    assert seen.calls == 14 + len(of_kind(whole, "token"))
    assert without_tokens(resumed) == without_tokens(whole)
    assert streamed_text(resumed) == streamed_text(whole)
    assert all(token.text for token in of_kind(resumed, "token"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "drained"])
def test_a_study_outlives_its_server(program, tmp_path, number):
    def respond(fields):
        if len(seen.requests) == 3:
            program.await_step(2)
            first.process.send_signal(number)
            first.process.wait()
        return completion(doubler(fields))

    wanted = request(starts=[TEXT])
    with endpoints.serving(respond) as seen, ThreadPoolExecutor() as pool:
        flags = f"--model=it={seen.url}", "--cache-dir", tmp_path, "--drain-seconds=0"
        with serving(*flags, real_encoder=False) as first:
            resumed = pool.submit(program.messages, first.address, wanted, retries=30)
            eventually(lambda: first.process.poll() is not None)
        with serving(*flags, "--listen", first.address, real_encoder=False) as second:
            events, requests = resumed.result(), len(seen.requests)
            whole = python_events(second.address, wanted)
    assert [e.WhichOneof("event") for e in events] == [e.WhichOneof("event") for e in whole]
    assert figures_of(events) == figures_of(whole)
    assert requests == 7 + 1  # the one that was in flight


def test_a_drop_within_a_message_is_resumed(program, server, relay, monkeypatch):
    wanted, cuts = request([task(text="doubles " + "\u00e9" * 50_000)], starts=[TEXT]), []

    def copy(source, target):
        with suppress(OSError):
            is_reply = f"127.0.0.1:{source.getpeername()[1]}" == server.address
            while data := source.recv(1 << 12):
                target.sendall(data)
                if is_reply and not cuts and "\u00e9\u00e9\u00e9".encode() in data:
                    cuts.append(eventually(lambda: list(program.received)))
                    relay.drop()

    monkeypatch.setattr(dropping, "_copy", copy)
    assert program.messages(relay.address, wanted) == python_events(server.address, wanted)
    assert [[event.WhichOneof("event") for event in cut] for cut in cuts] == [["started"]]


def test_a_connection_that_falls_silent_is_replaced(program, server, model, relay, monkeypatch):
    """It takes most of a minute, until the client's ping has gone unanswered."""
    sources, silent = [], []

    def copy(source, target):
        sources.append(source)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in silent:
                    target.sendall(data)

    monkeypatch.setattr(dropping, "_copy", copy)
    whole = python_events(server.address)
    cut_in(model, program, [2], lambda: silent.extend(sources))
    assert without_tokens(program.messages(relay.address)) == without_tokens(whole)
    assert len(sources) > len(silent) > 0


@pytest.mark.parametrize("change", [{"doubles": "\n    return n + n"}, {"n * 2": " cubes n"}])
def test_a_replay_that_differs_is_never_joined_to_the_first(program, model, relay, change):
    cut_in(model, program, [2], relay.drop, [DECAY, DECAY | change | {"": " x"}])
    error = program.run(relay.address)
    assert (error.kind, error.status) == ("Diverged", "ABORTED")
    assert streamed_text(program.received) == DECAY["doubles"] + DECAY["n * 2"][:5]


def test_a_server_that_stays_away_is_unavailable(program, model, relay):
    cut_in(model, program, [1], relay.close)
    error = program.run(relay.address, retries=2)
    assert (error.kind, error.status, error.reason) == ("Unavailable", "UNAVAILABLE", "")


def test_a_server_that_was_never_reached_is_not_asked_again(program, unused_address):
    error = program.run(unused_address, retries=1000)
    assert (error.kind, error.reason, error.request_id) == ("Unavailable", "", "")


@pytest.mark.parametrize("refusal", [errors.OverloadedError, errors.DrainingError])
def test_a_server_that_is_full_or_stopping_is_asked_again(program, server, monkeypatch, refusal):
    admit, refusals = Admission._holding_a_place, [refusal("not now") for _ in range(3)]

    def refusing(*arguments):
        if refusals:
            raise refusals.pop()
        return admit(*arguments)

    monkeypatch.setattr(Admission, "_holding_a_place", refusing)
    error = program.run(server.address, retries=1)
    assert (error.kind, error.reason, len(refusals)) == ("Unavailable", refusal.reason, 1)
    assert program.messages(server.address, retries=1) == python_events(server.address)


def test_the_timeout_covers_all_the_tries(program):
    with scripted_server(max_calls=0) as full:
        error = program.run(full.address, retries=1000, timeout=2)
    assert (error.kind, error.status) == ("DeadlineExceeded", "DEADLINE_EXCEEDED")


def test_the_timeout_ends_a_study_that_hangs(program, server, model):
    model.script = {"": lambda _: asyncio.Event().wait()}
    error = program.run(server.address, timeout=1)
    assert (error.kind, error.status) == ("DeadlineExceeded", "DEADLINE_EXCEEDED")


@pytest.mark.parametrize("call", ["close-events", "close-client"])
def test_closing_from_another_thread_cancels_the_study(program, server, model, call):
    seen = cut_in(model, program, [1], lambda: None)
    assert program.run(server.address, call=call).status == "CANCELLED"
    assert (eventually(lambda: seen.cancelled), seen.calls) == (1, 1)


@pytest.mark.parametrize(
    "packed",
    [
        None,
        bytes.rstrip,
        gzip.compress,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b'{"step": {"task_',
        lambda text: gzip.compress(text + b'{"step": {"task_'),
    ],
    ids=["no file", "plain", "gzipped", "edited and torn", "gzipped and torn"],
)
def test_a_drop_costs_only_the_reply_that_was_in_flight(program, packed):
    def respond(fields):
        if (number := len(seen.requests)) == 5:
            program.await_step(4)
            relay.drop()
            eventually(lambda: len(seen.requests) > 5)
        reply = f"{doubler(fields)}\nTry {number} \u00e9"  # so that no reply comes twice
        return completion(reply, message={"reasoning": "\U0001f914" * 50})

    wanted, earlier = request(starts=[TEXT]), []
    with (
        endpoints.serving(respond) as seen,
        in_process(Settings(models=(f"it={seen.url}",))) as server,
        closing(Relay(server.address)) as relay,
    ):
        if packed:
            wanted.max_total_tokens = 58  # two replies
            earlier = python_events(server.address, wanted)
            wanted.ClearField("max_total_tokens")
            wanted.resume.content = packed(gzip.decompress(resume_file(earlier).content))
        events = program.messages(relay.address, wanted)
    steps = of_kind(earlier + events, "step")
    assert [step.index for step in steps] == list(range(8))
    assert (len(seen.requests), events[-1].summary.usage.requests) == (8, 7)
    assert {step.generation.reasoning for step in steps[1:]} == {"\U0001f914" * 50}


def test_a_chain_that_failed_before_a_drop_is_tried_again(program):
    def respond(fields):
        if len(seen.requests) == 2:
            return completion("", "content_filter")
        if len(seen.requests) == 3:
            eventually(lambda: of_kind(program.received, "chain_error"))
            relay.drop()
            eventually(lambda: len(seen.requests) > 3)
        return completion(doubler(fields))

    wanted = request([task(id="first"), task(id="second")], starts=[TEXT], cycles=1)
    wanted.parallel = 1
    with (
        endpoints.serving(respond) as seen,
        in_process(Settings(models=(f"it={seen.url}",))) as server,
        closing(Relay(server.address)) as relay,
    ):
        events = program.messages(relay.address, wanted)
    assert len(of_kind(events, "chain_error")) == 1
    finished = sorted(chain.task_id for chain in of_kind(events, "chain_finished"))
    assert finished == ["first", "second"]


@pytest.mark.parametrize(
    ("wanted", "fault", "kind", "reason"),
    [
        (request(cycles=10**6), None, "InvalidRequest", "LIMIT_EXCEEDED"),
        (request(model="absent \u00e9"), None, "NotFound", "UNKNOWN_MODEL"),
        (ONE_CHAIN, errors.ModelLoadError("no weights"), "NotReady", "CANNOT_LOAD_MODEL"),
        (ONE_CHAIN, errors.ModelLoadError("\u00e9" * 9000), "NotReady", "CANNOT_LOAD_MODEL"),
        (ONE_CHAIN, errors.BackEndDownError("gone"), "Unavailable", "BACK_END_DOWN"),
        (ONE_CHAIN, ZeroDivisionError(), "Driftloop", "INTERNAL"),
    ],
    ids=["invalid", "not found", "not ready", "longest message", "unavailable", "internal"],
)
def test_an_error_is_typed_as_in_python(program, server, model, wanted, fault, kind, reason):
    async def failing(_):
        raise fault

    model.script = {"": failing}
    with pytest.raises(DriftloopError) as raised:
        python_events(server.address, wanted)
    expected, calls = raised.value, len(model.calls)
    error = program.run(server.address, wanted)
    assert (error.kind, error.reason, error.status) == (kind, reason, expected.code.name)
    assert (f"{kind}Error", len(model.calls)) == (type(expected).__name__, 2 * calls)
    assert re.fullmatch("[0-9a-f]{12}", error.request_id)
    assert error.text == str(expected).replace(expected.request_id, error.request_id)


def test_the_error_of_a_generated_stub_is_typed_too(program, server):
    error = program.run(server.address, request(model="absent"), "estimate")
    assert (error.kind, error.reason, len(error.request_id)) == ("NotFound", "UNKNOWN_MODEL", 12)


def test_a_request_past_the_limit_is_invalid(program, server):
    wanted = m.RunStudyRequest(resume={"content": bytes(LIMITS["request_bytes"])})
    error = program.run(server.address, wanted)
    assert (error.kind, error.status, error.reason) == ("InvalidRequest", "RESOURCE_EXHAUSTED", "")


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, ca, other_ca = tmp_path_factory.mktemp("pem"), trustme.CA(), trustme.CA()
    files = {"ca": ca.cert_pem.bytes(), "other ca": other_ca.cert_pem.bytes()}
    for name, signer in {"server": ca, "client": ca, "unsigned": other_ca}.items():
        issued = signer.issue_cert("127.0.0.1")
        files[name] = issued.cert_chain_pems[0].bytes()
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        forms = serialization.PrivateFormat
        for suffix, form in {"key": forms.PKCS8, "old key": forms.TraditionalOpenSSL}.items():
            plain = serialization.Encoding.PEM, form, serialization.NoEncryption()
            files[f"{name} {suffix}"] = key.private_bytes(*plain)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {name: str(folder / name) for name in [*files, "absent"]}


def test_the_token_goes_with_every_call(program):
    with scripted_server(token="secret") as server:
        assert program.messages(server.address, token=" secret\n")[-1].HasField("summary")
        assert program.messages(server.address, call="estimate", token="secret")[0].requests
        for token in ("", "secret2"):
            error = program.run(server.address, token=token)
            assert (error.kind, error.reason) == ("Unauthenticated", "BAD_TOKEN")


def test_tls_trusts_only_the_given_ca_and_the_certified_name(program, pem):
    with scripted_server(tls_cert=pem["server"], tls_key=pem["server key"]) as server:
        assert program.messages(server.address, ca=pem["ca"])[-1].HasField("summary")
        other_name = server.address.replace("127.0.0.1", "localhost")
        refused = [
            program.run(server.address),
            program.run(server.address, ca=pem["other ca"]),
            program.run(other_name, ca=pem["ca"]),
        ]
    assert [error.kind for error in refused] == ["Unavailable"] * 3


def test_mutual_tls_takes_a_signed_certificate(program, pem):
    def access(name):
        return {"client_cert": pem[name], "client_key": pem[f"{name} key"], **common}

    common = {"ca": pem["ca"], "token": "secret"}
    tls = {"tls_cert": pem["server"], "tls_key": pem["server key"], "tls_client_ca": pem["ca"]}
    with scripted_server(token="secret", **tls) as server:
        assert program.messages(server.address, **access("client"))[-1].HasField("summary")
        for wrong in (common, access("unsigned")):
            assert program.run(server.address, **wrong).kind == "Unavailable"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ca": "absent"}, "cannot read .*absent"),
        ({"ca": "client key"}, "client key holds no PEM certificate"),
        ({"client_cert": "client"}, "needs both"),
        ({"client_cert": "client", "client_key": "ca"}, "key"),
    ],
)
def test_bad_files_are_refused_before_any_call(program, pem, unused_address, files, message):
    error = program.run(unused_address, **{name: pem[file] for name, file in files.items()})
    assert error.kind == "BadAccess"
    assert re.search(message, error.text)


def test_only_java_asks_for_a_key_in_pkcs_8(program, pem, unused_address):
    error = program.run(unused_address, client_cert=pem["client"], client_key=pem["client old key"])
    assert {"go": "refused", "java": "openssl pkcs8"}[program.language] in error.text


def test_the_token_is_never_shown(program, unused_address):
    assert program.run(unused_address, token="s\ncret").text == "the token must be printable ASCII"
    shown = program.run(unused_address, call="access", token="secret", ca="ca.pem").text
    assert ("secret" in shown, "ca.pem" in shown) == (False, True)


def test_the_example_says_when_there_is_no_server(program, unused_address):
    finished = subprocess.run([*program.example, unused_address], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert f"Is `driftloop serve` running at {unused_address}?" in finished.stderr


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with serving(f"--model={QUICK_START_MODEL}", "--cache-dir", cache) as server:
        yield server


def test_the_real_model_gives_pythons_figures_and_the_example_prints_them(program, real_server):
    wanted = m.RunStudyRequest(task_set={"limit": 2}, options={"cycles": 1})
    expected = python_events(real_server.address, wanted)
    wanted.options.no_cache = True
    events = program.messages(real_server.address, wanted)
    assert figures_of(events) == figures_of(expected)

    *steps, loss = output_of(*program.example, real_server.address).splitlines()
    places = [f"{step.task_id}, step {step.index}" for step in of_kind(expected, "step")]
    assert sorted(line.split(":")[0] for line in steps) == sorted(places)
    assert float(loss.removeprefix("loss_code ")) == expected[-1].summary.metrics["loss_code"].value
