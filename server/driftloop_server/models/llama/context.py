"""Wraps one llama.cpp context, which runs forward passes over the sequences in its KV cache."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.kv_cache import MAX_SEQUENCES, RESERVED_SEQUENCES, KVCache

# From 64 rows on, the CPU's flash attention takes a tiled kernel, which rounds differently.
EXACT_PASS_TOKENS = 60
WIDE_PASS_TOKENS = 508
_KEPT_SEQUENCES = 128  # finished sequences, whose starts later prompts can share
# Every model's passes take turns on one thread, since each uses all the cores. A second thread
# would get OpenMP workers of its own, and with more workers than cores they sleep at each barrier.
passes = ThreadPoolExecutor(1, "passes")

Logits = NDArray[np.float32]


class Span(NamedTuple):
    """A span is a run of tokens to append to a sequence. The last `outputs` of them get logits."""

    seq_id: int
    tokens: Sequence[int]
    outputs: int = 1


class Context:
    """Runs forward passes, for one thread at a time. Two at once abort the process."""

    def __init__(
        self,
        weights: llama.llama_model_p,
        *,
        slots: int,
        most_cells: int,
        threads: int,
        pass_tokens: int = EXACT_PASS_TOKENS,
        gpu: bool = False,
        adapter: llama.llama_adapter_lora_p | None = None,
    ) -> None:
        """The KV cache starts small, and grows until it holds `most_cells` tokens in use."""
        self.slots, self.pass_tokens = min(slots, MAX_SEQUENCES - RESERVED_SEQUENCES), pass_tokens
        self.most_cells, self.rewinds = most_cells, native.rewinds(weights)
        self.vocabulary_size = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights))
        self._weights, self._adapter = weights, adapter
        self._params = params = llama.llama_context_default_params()
        params.n_seq_max = min(
            self.slots + RESERVED_SEQUENCES + _KEPT_SEQUENCES * self.rewinds, MAX_SEQUENCES
        )
        params.n_batch = params.n_ubatch = max(pass_tokens + 1, params.n_seq_max)
        params.n_threads = params.n_threads_batch = threads
        params.offload_kqv = params.op_offload = gpu
        params.kv_unified = params.swa_full = True
        self._context: llama.llama_context_p | None = None
        self.kv_cache = KVCache(self._allocate, most_cells)
        self._batch = llama.llama_batch_init(pass_tokens + 1, 0, 1)

    def decode(self, spans: Sequence[Span]) -> list[Logits]:
        """Runs one pass, and returns each span's logits, with a row for each output.

        They are valid until the next call.
        """
        if 1 not in (sum(len(span.tokens) for span in spans), sum(span.outputs for span in spans)):
            return self._pass(spans)
        # A float matrix takes another kernel for one row than for two.
        filler = self.kv_cache.open()
        logits = self._pass([*spans, Span(filler, [0], any(span.outputs for span in spans))])
        self.kv_cache.close(filler)
        return logits[:-1]

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
        self._free()

    def _allocate(self, cells: int) -> llama.llama_context_p:
        """Replaces the llama.cpp context with an empty one of that size."""
        self._free()
        self._params.n_ctx = cells
        self._context = llama.llama_init_from_model(self._weights, self._params)
        context: llama.llama_context_p | None = self._context
        if not context:
            raise ModelLoadError(
                f"llama.cpp cannot make a KV cache of {cells:,} tokens ({native.first_error()}). "
                "Lower --parallel or --model-memory-mib"
            )
        if not llama.llama_get_memory(context):  # each pass would see only its own tokens
            self._free()
            raise ModelLoadError("this is a diffusion or embedding model, not one that writes text")
        if self._adapter is not None:
            native.adapt(context, self._adapter)
        return context

    def _free(self) -> None:
        if self._context:
            llama.llama_free(self._context)
        self._context = None

    def _pass(self, spans: Sequence[Span]) -> list[Logits]:
        batch, row = self._batch, 0
        rows = sum(len(span.tokens) for span in spans)
        assert rows <= self.pass_tokens + 1
        self.kv_cache.make_room(rows)
        assert self._context
        for seq_id, tokens, outputs in spans:
            start = self.kv_cache.length(seq_id)
            for offset, token in enumerate(tokens):
                batch.token[row], batch.pos[row] = token, start + offset
                batch.n_seq_id[row], batch.seq_id[row][0] = 1, seq_id
                batch.logits[row] = offset >= len(tokens) - outputs
                row += 1
            self.kv_cache.extend(seq_id, tokens)
        batch.n_tokens = rows
        if status := passes.submit(llama.llama_decode, self._context, batch).result():
            raise RuntimeError(f"llama_decode returned {status}: {native.first_error()}")
        *ends, outputs = np.cumsum([span.outputs for span in spans]).tolist()
        logits = np.empty((0, self.vocabulary_size), np.float32)
        if outputs:
            pointer = llama.llama_get_logits(self._context)
            logits = np.ctypeslib.as_array(pointer, (outputs, self.vocabulary_size))
        return np.split(logits, ends)
