"""Each way to name a model. The hub with GGUFs is a loopback stand-in."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from driftloop_server.models.weights.source import Source
from processes import error_from, spawned

FILES = {
    "README.md": b"",
    "m-Q4_K_M.gguf": b"GGUF medium",
    "m-q4_k.gguf": b"GGUF plain",
    "mmproj-Q4_K_M.gguf": b"GGUF eyes",
    "mtp-m-Q8_0.gguf": b"GGUF draft",
    "Q8_0/m-Q8_0-00001-of-00002.gguf": b"GGUF first",
    "Q8_0/m-Q8_0-00002-of-00002.gguf": b"GGUF second",
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0].replace("%2F", "/")
        listing = {"id": "owner/repo", "siblings": [{"rfilename": name} for name in FILES]}
        body = FILES.get(path.removeprefix("/owner/repo/resolve/main/"))
        if path == "/api/models/owner/repo":
            body = json.dumps(listing).encode()
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", len(body or b""))
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        self.wfile.write(body if body and self.command == "GET" else b"")

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def failure_of(tmp_path):
    """These GGUFs are no models, so the error shows which one reached llama.cpp."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever).start()
        environment = {
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        yield lambda source, **more: error_from(
            "run", "--model", source, env=environment | more, run=spawned
        )
        hub.shutdown()


def test_the_hub_gguf_of_that_quantization_is_fetched_and_found_again_offline(failure_of, tmp_path):
    assert "cannot load m-Q4_K_M.gguf" in failure_of("owner/repo:q4_k_m")
    assert "cannot load m-Q4_K_M.gguf" in failure_of("owner/repo:Q4_K_M", HF_HUB_OFFLINE="1")
    assert "cannot load m-Q8_0-00001-of-00002.gguf" in failure_of("owner/repo")
    fetched = {path.read_bytes() for path in tmp_path.glob("**/snapshots/**/*.gguf")}
    assert fetched == {b"GGUF medium", b"GGUF first", b"GGUF second"}


def test_no_other_model_stands_in_for_a_missing_one(failure_of):
    assert "has no Q5_K_M file. It has m-Q4_K_M.gguf, m-q4_k.gguf" in failure_of(
        "owner/repo:Q5_K_M"
    )
    assert "owner/other is not on disk, and the hub does not give it" in failure_of("owner/other")


@pytest.mark.parametrize(
    ("spec", "source"),
    [
        ("owner/repo:q4_0", Source("repo:q4_0", "owner/repo", "Q4_0")),
        ("small=owner/repo", Source("small", "owner/repo", None)),
        ("my models/a.b.gguf", Source("a.b", "my models/a.b.gguf", None)),
        ("runs/lr=3/final/", Source("final", "runs/lr=3/final/", None)),
    ],
)
def test_a_source_is_an_alias_a_place_and_a_quantization(spec, source):
    assert Source.parse(spec) == source
