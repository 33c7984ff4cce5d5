"""The real server and sandbox over real gRPC, with a scripted model and encoder."""

from dataclasses import replace

import pytest

from driftloop import Client
from driftloop_server.core.settings import Settings
from in_process import in_process
from processes import to_json
from scripted import ScriptedBackend


@pytest.fixture(scope="session")
def server():
    settings = Settings(models=("scripted=nowhere", "other=nowhere"), parallel=2, cpu_seconds=0.3)
    with in_process(settings) as server:
        yield server


@pytest.fixture
def model(server):
    server.catalog.model("").loaded = model = ScriptedBackend()
    return model


@pytest.fixture
def other_model(server):
    server.catalog.model("other").loaded = model = ScriptedBackend()
    model.provenance = replace(model.provenance, weights_sha256="3" * 64, quantization="Q4_0")
    return model


@pytest.fixture
def record(client, tmp_path):
    """Runs a study, and returns the path of its run file."""

    def run(name, request):
        (path := tmp_path / name).write_text("\n".join(map(to_json, client.run_study(request))))
        return path

    return run


@pytest.fixture
def client(server, model):
    with Client(server.address) as client:
        yield client
