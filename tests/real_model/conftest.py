"""The quick-start model, converted once for each run of the tests, and a tiny random one.

A test takes the tiny model when it needs llama.cpp and its worker, but not sensible replies.
"""

import pytest

from driftloop import Client
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.models.weights import hub
from processes import serving
from random_models import random_model


@pytest.fixture(scope="session")
def cache(tmp_path_factory, worker_id):
    """One for all the workers."""
    base = tmp_path_factory.getbasetemp()
    (folder := (base if worker_id == "master" else base.parent) / "cache").mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def safetensors(cache):
    return hub.find(*QUICK_START_MODEL.split(":")).fetch(cache)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return random_model(tmp_path_factory.mktemp("tiny") / "tiny.gguf", quantization="Q8_0")


@pytest.fixture(scope="session")
def server(cache, tmp_path_factory):
    flags = "--http-listen=127.0.0.1:0", "--runs-dir", tmp_path_factory.mktemp("runs")
    with serving(f"--model=Q8_0={QUICK_START_MODEL}", "--cache-dir", cache, *flags) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client
