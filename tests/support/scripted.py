"""A backend, an encoder and an entailer whose every answer can be worked out on paper."""

import zlib
from dataclasses import replace

import numpy as np

from driftloop_server.cli.main import main
from driftloop_server.core.backend import Provenance, Reply
from driftloop_server.core.protocols import Inference
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.scorers.provenance import ScorerProvenance


class ScriptedBackend:
    """This answers with the first entry of `script` whose key is in the message.

    An entry is a string, a Reply, or an async function of the sampling that returns either.
    """

    provenance = Provenance("0" * 64, "Q8_0", "scripted", "", 2048, 2, 0, 1, True)
    prefills = deterministic = True

    def __init__(self):
        self.script, self.calls = {}, []

    async def require_room(self, prompt, sampling):
        pass

    async def generate(self, prompt, sampling, on_text=None):
        self.calls.append((prompt, sampling))
        reply = next(reply for key, reply in self.script.items() if key in prompt.message)
        reply = await reply(sampling) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if ends := [reply.text.index(stop) for stop in prompt.stop if stop in reply.text]:
            reply = replace(reply, text=reply.text[: min(ends)], truncated=False)
        if on_text and reply.text:
            await on_text(reply.text)
        return reply

    def close(self):
        pass


class WordEncoder:
    """Cosine is the overlap of the texts' words."""

    provenance = ScorerProvenance("1" * 64, "cpu")

    async def embed(self, text):
        vector = np.zeros(1 << 13)
        vector[[zlib.crc32(word.encode()) % len(vector) for word in text.split()]] = 1
        return vector / np.linalg.norm(vector)


class WordEntailer:
    """A text entails those whose words it holds."""

    provenance = ScorerProvenance("2" * 64, "cpu")

    async def infer(self, premise, hypothesis):
        return Inference(float(set(hypothesis.split()) <= set(premise.split())), 0.0)


if __name__ == "__main__":  # the command, for a server that need not wait for torch
    Catalog._load_scorer = Catalog._identify_encoder = lambda *_: WordEncoder()
    main()
