"""Implements the Encoder Protocol on a sentence-transformers model."""

import asyncio
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from sentence_transformers import SentenceTransformer

from driftloop_server.core.protocols import Vector
from driftloop_server.models.scorers.provenance import ScorerProvenance
from driftloop_server.models.scorers.text_models import (
    halves,
    loading,
    require_known_architecture,
    torch_thread,
    weights_sha256,
)

_CACHED_TEXTS = 512


class SentenceEncoder:
    def __init__(self, name: str, device: str) -> None:
        with loading(f"the encoder {name} on {device}"):
            self._model = SentenceTransformer(name, device=device)
            require_known_architecture(self._model)
            self._prompt = self._model.prompts.get(self._model.default_prompt_name) or ""
            self._embed("A model that cannot do this should fail now.")  # and not in a study
        self.provenance = ScorerProvenance(weights_sha256(self._model), str(self._model.device))
        # Chains repeat themselves and each other.
        self._cached_embed = lru_cache(_CACHED_TEXTS)(self._embed)
        self._thread = torch_thread("encoder")

    async def embed(self, text: str) -> Vector:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, self._cached_embed, text)

    def _embed(self, text: str) -> Vector:
        """Embeds one text alone, since the padding of a batch would move the last digits."""
        chunks, lengths = zip(*self._chunks(text), strict=True)
        vectors = self._model.encode(
            list(chunks), normalize_embeddings=True, show_progress_bar=False
        )
        mean: Vector = np.average(np.asarray(vectors, np.float64), axis=0, weights=lengths)
        return mean / np.linalg.norm(mean)

    def _chunks(self, text: str) -> Iterator[tuple[str, int]]:
        """Halves the text until each part fits the encoder."""
        as_read = self._model.tokenizer(self._prompt + text, truncation=False, verbose=False)
        tokens = len(as_read.input_ids)
        if tokens <= self._model.max_seq_length:
            yield text, tokens
            return
        for half in halves(text):
            yield from self._chunks(half)
