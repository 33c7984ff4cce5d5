"""The real server and sandbox over real gRPC, with a scripted model and encoder."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from driftloop import Client
from driftloop_server.cli.output import json_of
from driftloop_server.models.provenance import Provenance
from driftloop_server.protocols import Inference, Reply
from driftloop_server.settings import Settings
from in_process import in_process


class ScriptedModel:
    """Answers with the first entry of `script` whose key is in the message."""

    provenance = Provenance("0" * 64, "Q8_0", "scripted", "", 2048, 2, 0, 1, True)
    prefills = deterministic = True

    def __init__(self):
        self.script, self.calls = {}, []

    async def require_room(self, prompt, reply_tokens):
        pass

    async def generate(self, prompt, sampling, on_text=None, caller=None):
        self.calls.append((prompt, sampling))
        reply = next(reply for key, reply in self.script.items() if key in prompt.message)
        reply = await reply(sampling) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply)


class WordEncoder:
    """Cosine is the overlap of the texts' words."""

    weights_sha256, device = "1" * 64, "cpu"

    async def embed(self, text):
        vector = np.zeros(1 << 16)
        vector[[zlib.crc32(word.encode()) % len(vector) for word in text.split()]] = 1
        return vector / np.linalg.norm(vector)


class WordEntailer:
    """A text entails those whose words it holds."""

    weights_sha256, device = "2" * 64, "cpu"

    async def infer(self, premise, hypothesis):
        return Inference(float(set(hypothesis.split()) <= set(premise.split())), 0.0)


@pytest.fixture(scope="session")
def server():
    settings = Settings(models=("scripted=nowhere", "other=nowhere"), parallel=2, cpu_seconds=0.3)
    with in_process(settings) as server:
        server.catalog.encoder.loaded = WordEncoder()
        server.catalog.entailer.loaded = WordEntailer()
        yield server


@pytest.fixture
def model(server):
    server.catalog.model("").loaded = model = ScriptedModel()
    return model


@pytest.fixture
def other_model(server):
    server.catalog.model("other").loaded = model = ScriptedModel()
    model.provenance = replace(model.provenance, weights_sha256="3" * 64, quantization="Q4_0")
    return model


@pytest.fixture
def record(client, tmp_path):
    """Runs a study, and returns the path of its run file."""

    def run(name, request):
        (path := tmp_path / name).write_text("\n".join(map(json_of, client.run_study(request))))
        return path

    return run


@pytest.fixture
def client(server, model):
    with Client(server.address) as client:
        yield client
