"""Each way to name a model. The hub with GGUFs is a loopback stand-in."""

import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_api

from driftloop import Client
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.models.llama.header import Header
from driftloop_server.models.sources import parse_sources
from driftloop_server.models.weights.gguf_names import chosen
from driftloop_server.models.weights.source import LocalSource
from processes import error_from, json_from, serving, spawned
from random_models import random_model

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
        commit, files = self.server.commit, self.server.files
        self.server.asked.append(path)
        listing = {"id": "owner/repo", "sha": commit, "siblings": [{"rfilename": f} for f in files]}
        body = files.get(path.removeprefix("/owner/repo/resolve/main/"))
        if path == "/api/models/owner/repo":
            body = json.dumps(listing).encode()
        if self.server.is_gated and "/resolve/" in path:
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
        else:
            self.send_response(404 if body is None else 200)
        if self.command == "GET":
            self.server.fetched.append(path)
        self.send_header("Content-Length", len(body or b""))
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        self.wfile.write(body if body and self.command == "GET" else b"")

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.commit, hub.files, hub.asked = "a" * 40, FILES, []
        hub.fetched, hub.is_gated = [], False
        threading.Thread(target=hub.serve_forever).start()
        yield hub
        hub.shutdown()


@pytest.fixture
def describe_failure(hub, tmp_path):
    """These GGUFs are no models, so the error shows which one reached llama.cpp."""
    environment = {
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    return lambda source, **more: error_from(
        "run", "--model", source, env=environment | more, run=spawned
    )


@pytest.mark.slow
def test_the_hub_gguf_of_that_quantization_is_fetched_and_found_again_offline(
    describe_failure, tmp_path
):
    assert "cannot load m-Q4_K_M.gguf" in describe_failure("owner/repo:q4_k_m")
    assert "cannot load m-Q4_K_M.gguf" in describe_failure("owner/repo:Q4_K_M", HF_HUB_OFFLINE="1")
    assert "cannot load m-Q8_0-00001-of-00002.gguf" in describe_failure("owner/repo")
    fetched = {path.read_bytes() for path in tmp_path.glob("**/snapshots/**/*.gguf")}
    assert fetched == {b"GGUF medium", b"GGUF first", b"GGUF second"}


@pytest.mark.slow
def test_cached_files_are_asked_for_again_only_after_a_new_commit(hub, describe_failure):
    first = describe_failure("owner/repo")
    hub.asked.clear()
    assert describe_failure("owner/repo") == first
    assert [path for path in hub.asked if "owner" in path] == ["/api/models/owner/repo"]
    hub.commit, hub.files = "b" * 40, dict.fromkeys(FILES, b"a newer file")
    assert "is not a GGUF file" in describe_failure("owner/repo")


@pytest.mark.slow
def test_no_other_model_stands_in_for_a_missing_one(describe_failure):
    assert re.search(
        "has no Q5_K_M file. It has .*m-q4_k.gguf", describe_failure("owner/repo:Q5_K_M")
    )
    assert "owner/other is not on disk, and the hub does not give it" in describe_failure(
        "owner/other"
    )


@pytest.fixture
def hub_here(hub, tmp_path, monkeypatch):
    """This process's own client of the hub asks the stand-in."""
    url = f"http://127.0.0.1:{hub.server_port}"
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    return hub


def list_downloads(hub):
    return {path.rpartition("/")[2] for path in hub.fetched if "/resolve/" in path}


def test_a_quantization_that_a_repository_lacks_is_made_from_its_float_file(
    hub_here, tmp_path, monkeypatch
):
    exact = random_model(tmp_path / "exact.gguf", quantization="BF16", layers=1)
    hub_here.files = FILES | {"m-BF16.gguf": exact.read_bytes()}
    made = LocalSource.parse("owner/repo:Q5_K_M").gguf(tmp_path)
    assert (Header(made).file_type, list_downloads(hub_here)) == ("Q5_K_M", {"m-BF16.gguf"})

    def time_out(*_, **__):
        raise TimeoutError

    # A silent hub may have gained a better file, so only offline does the home-made one stand in.
    monkeypatch.setattr("huggingface_hub.model_info", time_out)
    with pytest.raises(ModelLoadError, match="the hub does not give it: TimeoutError"):
        LocalSource.parse("owner/repo:Q5_K_M").gguf(tmp_path)
    constants.HF_HUB_OFFLINE = True
    assert LocalSource.parse("owner/repo:Q5_K_M").gguf(tmp_path) == made


@pytest.mark.slow
@pytest.mark.parametrize("files", [["m-F16.gguf"], ["config.json", "model.safetensors"]])
def test_an_unknown_quantization_is_refused_before_any_download(hub_here, tmp_path, files):
    hub_here.files = dict.fromkeys(files, b"GGUF")
    error = error_from("sweep", "--model=owner/repo", "--quants=F16,Q9", "--out", tmp_path / "out")
    assert ("Q9" in error, "Q4_K_M" in error, list_downloads(hub_here)) == (True, True, set())


def safetensors_of(architecture):
    config = json.dumps({"architectures": [architecture]}).encode()
    return {"config.json": config, "model.safetensors": bytes(4 << 20), "own.py": b""}


def test_an_unknown_architecture_is_refused_before_its_weights_come(hub_here, tmp_path):
    hub_here.files = safetensors_of("NewForCausalLM")
    with pytest.raises(ModelLoadError, match="has the architecture NewForCausalLM"):
        LocalSource.parse("owner/repo").gguf(tmp_path)
    assert list_downloads(hub_here) == {"config.json"}


@pytest.mark.parametrize("files", [FILES, safetensors_of("LlamaForCausalLM")])
def test_a_gated_model_says_what_to_do(hub_here, tmp_path, files):
    hub_here.files, hub_here.is_gated = files, True
    with pytest.raises(ModelLoadError, match=r"owner/repo is gated\. Accept its terms"):
        LocalSource.parse("owner/repo").gguf(tmp_path)
    assert list_downloads(hub_here) == set()


@pytest.mark.parametrize(
    ("files", "needed"),
    [
        (safetensors_of("LlamaForCausalLM"), 10),
        ({"m-F16.gguf": bytes(4 << 20)}, 6),
        ({"m-Q8_0.gguf": bytes(4 << 20)}, 4),
    ],
    ids=["safetensors", "float", "ready"],
)
def test_a_full_disk_is_found_before_the_weights_come(
    hub_here, tmp_path, monkeypatch, files, needed
):
    hub_here.files = files
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=(needed - 1) << 20))
    with pytest.raises(ModelLoadError, match=f"needs about {needed} MiB .* {needed - 1} MiB free"):
        LocalSource.parse("owner/repo:Q8_0").gguf(tmp_path)
    assert list_downloads(hub_here) <= {"config.json"}


@pytest.mark.slow
def test_a_server_quantizes_a_file_and_gives_each_model_its_kv_cache(tmp_path, cache):
    exact = random_model(tmp_path / "m.gguf", layers=1)
    models = f"--model=real={QUICK_START_MODEL}", f"--model={exact}:Q4_0+kv:f16"
    flags = "--kv-cache=q8_0", "--threads=1", "--cache-dir", cache
    with serving(*models, *flags, real_encoder=False) as server, Client(server.address) as client:
        found = [
            (model.alias, model.quantization, model.kv_cache, model.kv_bytes_per_token, model.exact)
            for model in client.get_info().models
        ]
        study = "--limit=1", "--cycles=1", "--max-tokens=48", "--out", tmp_path / "run.jsonl"
        summary = json_from("run", "--server", server.address, *study)
    assert found == [
        ("real", "Q8_0", "q8_0", 12240, True),
        ("m:Q4_0+kv:f16", "Q4_0", "", 512, True),
    ]
    assert summary["metrics"]["pass_at_1"]["value"] == 1


@pytest.mark.parametrize(
    ("spec", "source"),
    [
        ("owner/repo:q4_0", LocalSource("repo:q4_0", "owner/repo", "Q4_0")),
        ("small=owner/repo", LocalSource("small", "owner/repo", None)),
        ("my models/a.b.gguf", LocalSource("a.b", "my models/a.b.gguf", None)),
        ("runs/lr=3/final/", LocalSource("final", "runs/lr=3/final/", None)),
    ],
)
def test_a_source_is_an_alias_a_place_and_a_quantization(spec, source):
    assert LocalSource.parse(spec) == source


@pytest.mark.parametrize(
    ("spec", "alias", "tag"),
    [
        ("hf.co/owner/repo:UD-Q4_K_XL", "repo:UD-Q4_K_XL", "UD-Q4_K_XL"),
        ("owner/repo:Q4_K_M-imat", "repo:Q4_K_M-imat", "Q4_K_M-IMAT"),
        ("huggingface.co/owner/repo:latest", "repo", None),
        ("https://huggingface.co/owner/repo/", "repo", None),
        ("a=https://huggingface.co/owner/repo/tree/main:q4_0", "a", "Q4_0"),
        ("https://huggingface.co/owner/repo/blob/main/config.json", "repo", None),
        ("https://huggingface.co/owner/repo/tree/main/Q8_0", "repo:Q8_0", "Q8_0"),
        ("https://hf.co/owner/repo/resolve/main/x/m%2B.gguf?download=true", "m+", "x/m+.gguf"),
        ("https://huggingface.co/owner/repo?show_file_info=m.gguf", "m", "m.gguf"),
        ("hf://owner/repo/m.gguf", "m", "m.gguf"),
    ],
)
def test_a_model_as_people_copy_it(spec, alias, tag):
    assert parse_sources([spec], []) == [LocalSource(alias, "owner/repo", tag)]


def test_the_hubs_router_is_an_endpoint():
    [source] = parse_sources(["https://router.huggingface.co/v1#owner/repo"], [])
    assert source.url == "https://router.huggingface.co/v1"


NAMES = [
    "Q4_K_M",
    "UD-Q4_K_M",
    "UD-Q4_K_XL",
    "Q4_K_M-imat",
    "IQ4_XS-imat",
    "BF16",
    "Q8_0-00001-of-00002",
]


@pytest.mark.parametrize(
    ("tag", "found"),
    [
        *((name, name) for name in NAMES[:6]),
        ("Q4_K_XL", "UD-Q4_K_XL"),
        ("IQ4_XS", "IQ4_XS-imat"),
        ("m-BF16.gguf", "BF16"),
        (None, "Q4_K_M"),
        *((tag, None) for tag in ("F16", "Q4_K", "Q8_0", "Q4_K_XL-imat")),
    ],
)
def test_a_tag_names_one_whole_file_or_none(tag, found):
    files = [f"m-{name}.gguf" for name in NAMES]
    assert chosen(files, tag, "it") == [f"m-{found}.gguf"] * bool(found)


@pytest.mark.parametrize(
    "helper",
    [
        "MTP/X-Q8_0-MTP.gguf",
        "MTP/X-Q8_0.gguf",
        "X-Q8_0-MTP.gguf",
        "X-mtp-Q8_0.gguf",
        "X.DFlash.Q8_0.gguf",
        "X.mmproj-Q8_0.gguf",
        "X-imatrix.gguf",
    ],
)
def test_what_lies_beside_a_model_is_taken_only_by_its_own_name(helper):
    files = [helper, "X-Q5_0.gguf"]
    assert (chosen(files, "Q8_0", "it"), chosen(files, None, "it")) == ([], ["X-Q5_0.gguf"])
    assert chosen(files, helper, "it") == [helper]


@pytest.mark.parametrize("model", ["X-MTP-Q8_0.gguf", "X-Q8_0-imatrix.gguf"])
def test_a_models_own_name_may_hold_such_a_word(model):
    assert chosen([model, "mtp-X-Q8_0.gguf"], "Q8_0", "it") == [model]


def test_offline_any_snapshot_that_has_the_model_serves(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "models--owner--repo"
    files = "old/m-Q4_0.gguf", "old/m-Q8_0.gguf", "new/m-Q8_0.gguf", "new/config.json"
    for name in (*files, "new/model-00001-of-00002.safetensors"):
        (folder / "snapshots" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "snapshots" / name).write_bytes(b"GGUF")

    def found(spec):
        return LocalSource.parse(spec).gguf(tmp_path).relative_to(folder / "snapshots").as_posix()

    assert found("owner/repo:Q4_0") == "old/m-Q4_0.gguf"
    (folder / "refs").mkdir()
    for commit in ("old", "new"):
        (folder / "refs/main").write_text(commit)
        assert found("hf.co/Owner/Repo") == f"{commit}/m-Q8_0.gguf"
    assert found("https://hf.co/owner/repo/blob/old/m-Q8_0.gguf") == "old/m-Q8_0.gguf"
    with pytest.raises(ModelLoadError, match="owner/repo:Q5_0 is not on disk"):
        found("owner/repo:Q5_0")
