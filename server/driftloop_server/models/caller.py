"""One call's use of a model: its share of the slots, and the cache unless it declines that."""

import hashlib
import json
from contextlib import nullcontext
from dataclasses import astuple, replace
from typing import TYPE_CHECKING

from driftloop_server.models.cache import ReplyStore
from driftloop_server.protocols import OnText, Prompt, Reply, Sampling

if TYPE_CHECKING:
    from driftloop_server.models.llama_model import LlamaModel
    from driftloop_server.models.ray_model import RayModel


class Caller:
    prefills = deterministic = True

    def __init__(self, model: "LlamaModel | RayModel", store: ReplyStore | None) -> None:
        self._model, self._store = model, store

    def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        self._model.require_room(prompt, reply_tokens)

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        if self._store is None:
            return await self._model.generate(prompt, sampling, on_text, self)
        key = self._key(prompt, sampling)
        # A streamed reply goes at its reader's pace, so nobody is made to wait for it.
        async with nullcontext() if on_text else self._store.lock(key):
            if reply := await self._store.get(key):
                if on_text and reply.text:
                    await on_text(reply.text)
                return reply
            reply = await self._model.generate(prompt, sampling, on_text, self)
            await self._store.put(key, reply)
            return reply

    def _key(self, prompt: Prompt, sampling: Sampling) -> bytes:
        parts = [
            *self._model.provenance.identity,
            self._model.tokenizer.prompt_tokens(prompt),
            prompt.stop,
            astuple(replace(sampling, seed=0) if sampling.greedy else sampling),
        ]
        return hashlib.sha256(json.dumps(parts).encode()).digest()
