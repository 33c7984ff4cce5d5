"""What every Backend must do. A new one gets a function here, and a place in `BACKENDS`."""

import asyncio
import hashlib
import json
import threading
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from unittest.mock import patch

import grpc
import pytest

from doubling import DECAY, request
from driftloop import Client
from driftloop import messages as m
from driftloop_server.core.backend import Backend, Prompt, Provenance, Reply, Sampling
from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.settings import Settings
from driftloop_server.models import sources
from driftloop_server.models.caching_backend import CachingBackend
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc.caller_backend import CallerBackend
from in_process import in_process
from random_models import random_model
from scripted import ScriptedBackend

ASKED, SHORT = Prompt("Tell a story."), Sampling(max_tokens=24)
IMPOSSIBLE = Prompt("fail " * 400)  # each backend fails on it, in its own way


def written(message, max_tokens):
    """Stands for a model elsewhere. It writes a character a token, until it is stopped."""
    return hashlib.sha512(message.encode()).hexdigest()[:max_tokens]


@asynccontextmanager
async def from_catalog(spec):
    catalog = Catalog(Settings(models=(spec,), parallel=4, context=256, threads=1))
    try:
        async with catalog.holding(catalog.model("")) as (backend,):
            yield backend
    finally:
        await catalog.close()


def local(folder):
    return from_catalog(str(random_model(folder / "model.gguf", layers=1, width=128)))


@asynccontextmanager
async def endpoint(_):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = written(message := body["messages"][0]["content"], body["max_tokens"])
            answer = {"choices": [{"message": {"content": text}, "finish_reason": "length"}]}
            with suppress(ConnectionError):  # its caller may have been cancelled
                self.send_response(400 if message == IMPOSSIBLE.message else 200)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            async with from_catalog(f"it=http://127.0.0.1:{server.server_port}/v1") as backend:
                yield backend
        finally:
            server.shutdown()


@asynccontextmanager
async def caller_driven(_, prefills=False):
    completions = asyncio.Queue()

    async def write(response):
        question = response.question
        text = written(question.prompt.message, question.sampling.max_tokens)
        if question.prompt.message == IMPOSSIBLE.message:
            text = "x" * 2**20
        completion = m.Completion(id=question.id, reply=text, truncated=True)
        completions.put_nowait(m.DriveStudyRequest(completion=completion))

    call = SimpleNamespace(write=write, read=completions.get)
    call.send_initial_metadata = lambda _: asyncio.sleep(0)
    backend = CallerBackend(m.OwnModel(prefills=prefills, deterministic=prefills), call, "", SHORT)
    async with backend.listening():
        yield backend
        completions.put_nowait(grpc.aio.EOF)


@asynccontextmanager
async def scripted(_):
    async def write(sampling):
        message = backend.calls[-1][0].message
        await asyncio.sleep(0)
        if message == IMPOSSIBLE.message:
            raise ServiceError("it cannot")
        return Reply(written(message, sampling.max_tokens), truncated=True)

    backend = ScriptedBackend()
    backend.script = {"": write}
    yield backend


@asynccontextmanager
async def cached(folder):
    async with scripted(folder) as backend:
        yield CachingBackend("it", backend, DiskCache(folder / "replies"))


BACKENDS = {
    "local": local,
    "endpoint": endpoint,
    "caller-driven": caller_driven,
    "caller-driven, with prefill": lambda folder: caller_driven(folder, prefills=True),
    "scripted": scripted,
    "cached": cached,
}


@pytest.fixture(scope="module", params=BACKENDS)
def opened(request, tmp_path_factory):
    """Keeps the backend open in a task of its own, as a server's call does."""

    async def keep_open():
        async with BACKENDS[request.param](tmp_path_factory.mktemp("backend")) as backend:
            ready.set_result(backend)
            await finished.wait()

    with asyncio.Runner() as runner:
        ready, finished = runner.get_loop().create_future(), asyncio.Event()
        task = runner.get_loop().create_task(keep_open())
        runner.run(asyncio.wait([ready, task], return_when=asyncio.FIRST_COMPLETED))
        yield ready.result(), runner.get_loop().run_until_complete
        finished.set()
        runner.get_loop().run_until_complete(task)


def test_it_has_every_member_of_the_protocol(opened):
    backend, _ = opened
    assert {name for name in vars(Backend) if name[0] != "_"} <= set(dir(backend))
    assert isinstance(backend.provenance, Provenance)
    assert {type(backend.prefills), type(backend.deterministic)} == {bool}


def test_a_reply_at_the_token_limit_is_truncated(opened):
    backend, run = opened
    run(backend.require_room(ASKED, SHORT))
    short, long = (run(backend.generate(ASKED, replace(SHORT, max_tokens=n))) for n in (4, 24))
    assert (short.truncated, long.truncated) == (True, True)
    assert len(short.text) < len(long.text)


def test_the_streamed_pieces_add_up_to_the_reply(opened):
    backend, run = opened
    pieces = []

    async def keep(text):
        pieces.append(text)

    reply = run(backend.generate(ASKED, SHORT, keep))
    assert "".join(pieces) == reply.text != ""


def test_it_obeys_stop_strings_if_and_only_if_it_prefills(opened):
    backend, run = opened
    whole = run(backend.generate(ASKED, SHORT)).text
    stop = whole[6:12]
    reply = run(backend.generate(replace(ASKED, stop=(stop,)), SHORT))
    expected = (whole.partition(stop)[0], False) if backend.prefills else (whole, True)
    assert (reply.text, reply.truncated) == expected


def test_each_of_many_calls_gets_its_own_reply_although_one_is_cancelled(opened):
    backend, run = opened
    prompts = [Prompt(f"Story {n}.") for n in range(6)]

    async def together():
        calls = [asyncio.create_task(backend.generate(prompt, SHORT)) for prompt in prompts]
        await asyncio.sleep(0)
        calls.pop(0).cancel()
        return [reply.text for reply in await asyncio.gather(*calls)]

    texts = run(together())
    assert texts == [run(backend.generate(prompt, SHORT)).text for prompt in prompts[1:]]
    assert len(set(texts)) > 1


def test_replies_are_cached_if_and_only_if_it_names_its_weights(opened, tmp_path):
    backend, run = opened
    caching = CachingBackend("it", backend, DiskCache(tmp_path / "replies"))
    first, again = (run(caching.generate(Prompt("Once."), SHORT)) for _ in range(2))
    assert (first.cached, again.cached) == (False, bool(backend.provenance.weights_sha256))
    assert first.text == again.text


@pytest.mark.parametrize("name", BACKENDS)
def test_a_failure_is_raised_and_never_returned(name, tmp_path):
    async def main():
        async with BACKENDS[name](tmp_path) as backend:
            await backend.generate(IMPOSSIBLE, SHORT)

    with pytest.RaisesGroup(ServiceError, allow_unwrapped=True):
        asyncio.run(main())


def test_a_backend_that_is_added_as_the_docs_say_runs_a_study():
    backend = ScriptedBackend()
    backend.script, backend.provenance = DECAY, Provenance(endpoint_model="paper")
    source = SimpleNamespace(alias="mine", connect=lambda settings: backend)
    with (
        patch.object(sources, "_REMOTE", (*sources._REMOTE, {"paper://": source}.get)),
        in_process(Settings(models=("paper://",))) as server,
        closing(Client(server.address)) as client,
    ):
        first, *_, last = client.run_study(request())
    assert first.started.model == m.ModelInfo(alias="mine", loaded=True, endpoint_model="paper")
    assert last.summary.metrics["drift_code"].value == 0.75
