"""The quick-start model, converted afresh for each run of the tests."""

import numpy as np
import pytest

from driftloop import Client
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.models.weights import hub
from processes import serving
from random_models import write_adapter


@pytest.fixture(scope="session")
def cache(tmp_path_factory, worker_id):
    """One for all the workers."""
    own = tmp_path_factory.getbasetemp()
    (folder := (own if worker_id == "master" else own.parent) / "cache").mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def safetensors():
    return hub.fetch(*QUICK_START_MODEL.split(":"))


@pytest.fixture(scope="session")
def server_flags(cache):
    repository, _ = QUICK_START_MODEL.split(":")
    models = [f"--model={own}={repository}:{own}" for own in ("Q8_0", "Q4_0", "Q4_K_M")]
    random = np.random.default_rng(0)
    change = [random.standard_normal(shape, np.float32) / 8 for shape in ((8, 576), (576, 8))]
    adapter = write_adapter(cache / "adapter.gguf", {"blk.29.attn_output": change})
    models += [f"--model=adapted={QUICK_START_MODEL}", f"--adapter=adapted={adapter}"]
    return [*models, "--cache-dir", cache]


@pytest.fixture(scope="session")
def server(server_flags):
    with serving(*server_flags) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client
