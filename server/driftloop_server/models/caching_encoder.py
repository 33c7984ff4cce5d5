"""Stands for the encoder, and loads it only for a text whose embedding is not on disk.

Loading it imports torch, which takes longer than the rest of a study's start.
"""

import asyncio
import hashlib
import json
from dataclasses import astuple
from typing import Self

import numpy as np

from driftloop_server.core.disk_cache import DiskCache
from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.protocols import Vector
from driftloop_server.core.settings import Settings
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.models.scorers.fingerprint import take_fingerprint
from driftloop_server.models.scorers.provenance import ScorerProvenance
from driftloop_server.models.workers.scorer import WorkerScorer


class CachingEncoder:
    provenance: ScorerProvenance

    def __init__(self, settings: Settings, model: OnDemand[WorkerScorer], store: DiskCache) -> None:
        self._settings = settings
        self._model = model
        self._store = store
        self._key = b""
        self._is_checked = False
        self._loading = asyncio.Lock()

    async def identified(self) -> Self:
        """Learns the provenance: from an earlier load of the same files, or else by loading."""
        if found := await asyncio.to_thread(take_fingerprint, self._settings):
            stored = await self._store.get(found.key)
            known = ScorerProvenance(*json.loads(stored)) if stored else found.provenance
            if known and not self._model.loaded:
                self._key = found.key
                self.provenance = known
                return self
        self.provenance = (await self._model.get()).provenance
        await self._loaded()
        return self

    async def embed(self, text: str) -> Vector:
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
        if self._key:
            stored = await self._store.get(self._key + digest)
            if stored:
                return np.frombuffer(stored, np.float64)
        vector = await (await self._loaded()).embed(text)
        if self._key:
            await self._store.put(self._key + digest, vector.tobytes())
        return vector

    async def _loaded(self) -> WorkerScorer:
        async with self._loading:
            model = await self._model.get()
            if not self._is_checked:
                # Loading may have downloaded files, or newer ones.
                found = await asyncio.to_thread(take_fingerprint, self._settings)
                if found:
                    await self._store.put(found.key, json.dumps(astuple(model.provenance)).encode())
                if model.provenance != self.provenance:
                    raise ModelLoadError("the encoder's files have just changed. Start again")
                self._key = found.key if found else b""
                self._is_checked = True
        return model
