"""Wraps one llama.cpp context, which runs forward passes over the sequences in its KV cache."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import llama_cpp as llama

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.settings import DEFAULT_KV_CACHE
from driftloop_server.models.llama import native
from driftloop_server.models.llama.batch import Batch, Logits
from driftloop_server.models.llama.cache_layout import ggml_type
from driftloop_server.models.llama.kernels import Kernels
from driftloop_server.models.llama.kv_cache import MAX_SEQUENCES, RESERVED_SEQUENCES, KVCache

_KEPT_SEQUENCES = 128  # finished sequences, whose starts later prompts can share
# Every model's passes take turns on one thread, since each uses all the cores. A second thread
# would get OpenMP workers of its own, and with more workers than cores they sleep at each barrier.
passes = ThreadPoolExecutor(1, "passes")


class Span(NamedTuple):
    """A span is a run of tokens to append to a sequence. The last `outputs` of them get logits."""

    seq_id: int
    tokens: Sequence[int]
    outputs: int = 1


class ContextSetup(NamedTuple):
    """A setup holds all that a model's numbers depend on, so that its contexts agree.

    With `other_rounding`, RoPE's base differs in its last bits. That changes how the sums round,
    and nothing else.
    """

    weights: llama.llama_model_p
    kernels: Kernels = Kernels()
    threads: int = 1
    gpu: bool = False
    adapter: llama.llama_adapter_lora_p | None = None
    other_rounding: bool = False
    kv_cache: str = DEFAULT_KV_CACHE

    def params(self, sequences: int) -> llama.llama_context_params:
        params: llama.llama_context_params = llama.llama_context_default_params()
        params.n_seq_max = sequences
        params.n_batch = params.n_ubatch = max(self.kernels.most_rows, sequences)
        params.n_threads = params.n_threads_batch = self.threads
        params.offload_kqv = params.op_offload = self.gpu
        params.type_k = params.type_v = ggml_type(self.kv_cache)
        params.kv_unified = params.swa_full = True
        if self.other_rounding:
            params.rope_freq_base = native.rope_base(self.weights) * (1 + 2**-17)
        return params


class Context:
    """Runs forward passes, for one thread at a time. Two at once abort the process."""

    def __init__(self, setup: ContextSetup, *, slots: int, most_cells: int) -> None:
        """The KV cache starts small, and grows until it holds `most_cells` tokens in use."""
        self.slots = min(slots, MAX_SEQUENCES - RESERVED_SEQUENCES)
        self.kernels = setup.kernels
        self.most_cells = most_cells
        self.rewinds = native.rewinds(setup.weights)
        self._weights = setup.weights
        self._adapter = setup.adapter
        sequences = self.slots + RESERVED_SEQUENCES
        if self.rewinds:  # no other model can share the start of a finished sequence
            sequences += _KEPT_SEQUENCES
        self._params = setup.params(min(sequences, MAX_SEQUENCES))
        self._context: llama.llama_context_p | None = None
        # llama.cpp would reuse the cells behind a sliding window, which a rewind can need again.
        is_ordered = not setup.gpu or llama.llama_model_n_swa(setup.weights) > 0
        self.kv_cache = KVCache(self._allocate, most_cells, is_ordered=is_ordered)
        self._batch = Batch(setup.weights, setup.kernels)
        self.vocabulary_size = self._batch.vocabulary_size

    def decode(self, spans: Sequence[Span]) -> list[Logits]:
        """Runs one pass, and returns each span's logits, with a row for each output.

        They are valid until the next call.
        """
        kv_cache = self.kv_cache
        batch = self._batch
        rows = sum(len(span.tokens) for span in spans)
        padding = [0] * (self.kernels.padded(rows) - rows)
        filler = [Span(kv_cache.open(), padding, 0)] if padding else []
        kv_cache.make_room(rows + len(padding))
        assert self._context
        batch.clear()
        wanted = []
        for seq_id, tokens, outputs in (*spans, *filler):
            start = kv_cache.length(seq_id)
            for offset, token in enumerate(tokens):
                batch.add(token, start + offset, [seq_id], offset >= len(tokens) - outputs)
            wanted.append((batch.rows - outputs, outputs))
            kv_cache.extend(seq_id, tokens)
        passes.submit(batch.decode, self._context).result()
        for span in filler:
            kv_cache.close(span.seq_id)
        return [batch.logits(*rows) for rows in wanted[: len(spans)]]

    def close(self) -> None:
        self._batch.close()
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
