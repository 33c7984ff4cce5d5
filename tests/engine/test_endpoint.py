"""An endpoint that misbehaves. tests/real_model has a real one."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from driftloop_server.core.backend import Prompt, Sampling
from driftloop_server.core.errors import BackEndDownError, EndpointRefusedError, ModelLoadError
from driftloop_server.models.endpoint.backend import Endpoint, EndpointBackend
from driftloop_server.models.sources import sources_of

KEY = "sk-very-secret"


def completion(content="So", reason="stop", tokens=9):
    choice = {"message": {"content": content}, "finish_reason": reason}
    return 200, {"choices": [choice], "usage": {"completion_tokens": tokens}}


@pytest.fixture
def ask(monkeypatch):
    """Gives the responses in turn, and the last for ever."""
    monkeypatch.setenv("DRIFTLOOP_API_KEY", "for others")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer for OpenAI")
    monkeypatch.setenv("DRIFTLOOP_API_KEY_MY_MODEL", KEY + "\n")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ask.received.append((self.headers["Authorization"], body))
            status, content = ask.responses[: len(ask.received)][-1]
            self.send_response(status)
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def ask(*responses):
        ask.responses = responses
        endpoint = Endpoint.parse(f"my-model=http://127.0.0.1:{server.server_port}/v1#org/name:7b")
        prompt, sampling = Prompt("Hi", stop=("```",)), Sampling(max_tokens=9).at("step")
        return asyncio.run(EndpointBackend(endpoint, 2).generate(prompt, sampling))

    ask.received = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield ask
        server.shutdown()


def test_a_passing_fault_is_tried_again(ask):
    reply = ask((503, {}), (429, {}), completion())
    assert (reply.text, reply.truncated, len(ask.received)) == ("So", False, 3)
    header, body = ask.received[-1]
    assert (header, body["model"], body["temperature"]) == (f"Bearer {KEY}", "org/name:7b", 0)
    assert ("stop" not in body, body["max_tokens"], body["seed"] < 2**31) == (True, 9, True)


def test_a_reply_that_is_all_thought_is_truncated(ask):
    reply = ask(completion(None, "length"))
    assert (reply.text, reply.truncated) == ("", True)


@pytest.mark.parametrize(
    ("response", "kind", "message", "tries"),
    [
        ((500, f"no room for {KEY}"), BackEndDownError, r"500.*no room for \[key\]", 6),
        ((401, f"{KEY[:9]}*** is wrong"), EndpointRefusedError, "401. Check DRIFTLOOP_API_KEY", 1),
        ((400, "too long"), EndpointRefusedError, "400.*too long", 1),
        ((200, {"error": KEY}), EndpointRefusedError, "no chat completion: choices", 1),
        (completion(reason="length", tokens=3), EndpointRefusedError, "Raise its context", 1),
        (completion(reason="abort"), EndpointRefusedError, "finish_reason", 1),
    ],
)
def test_a_fault_is_never_a_reply_and_never_shows_the_key(ask, response, kind, message, tries):
    with pytest.raises(kind, match=message) as raised:
        ask(response)
    assert (KEY[:9] not in str(raised.value), len(ask.received)) == (True, tries)


@pytest.mark.parametrize(
    ("model", "adapters", "message"),
    [
        (f"a=https://me:{KEY}@127.0.0.1/v1", [], "no login and no query"),
        (f"https://127.0.0.1/v1?key={KEY}", [], "no login and no query"),
        ("http://127.0.0.1:8080/v1", [], "name the endpoint's model"),
        ("a=http://127.0.0.1:8080/v1", ["a=x.gguf"], "a model that runs here"),
    ],
)
def test_what_is_no_endpoint(model, adapters, message):
    with pytest.raises(ModelLoadError, match=message) as raised:
        sources_of([model], adapters)
    assert KEY not in str(raised.value)
