"""Reads trees of tokens in a small llama.cpp context, apart from the one that generates."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import llama_cpp as llama
import numpy as np

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import Logits
from driftloop_server.models.llama.token_tree import TokenTree

_PATHS = 128


class Setup(NamedTuple):
    """A setup repeats the settings that the model generates with, so both give the same numbers."""

    weights: llama.llama_model_p
    adapter: llama.llama_adapter_lora_p | None
    threads: int
    pass_tokens: int
    gpu: bool

    @property
    def paths(self) -> int:
        """Returns how many sequences a tree may hold.

        A recurrent state belongs to one sequence, so such a model shares nothing.
        """
        return _PATHS if native.rewinds(self.weights) else 1


class TreeContext:
    """Runs passes over trees, and may be used only on the `passes` thread.

    `watcher` is called for each node of a pass's graph.
    """

    def __init__(self, setup: Setup, cells: int, watcher: Any = None) -> None:
        self._setup, self._cells, self._watcher = setup, cells, watcher
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(setup.weights))
        self._context: llama.llama_context_p | None = None

    def open(self) -> None:
        setup, params = self._setup, llama.llama_context_default_params()
        params.n_seq_max, params.n_ctx = setup.paths, self._cells
        params.n_batch = params.n_ubatch = max(setup.pass_tokens, setup.paths)
        params.n_threads = params.n_threads_batch = setup.threads
        params.offload_kqv = params.op_offload = setup.gpu
        params.kv_unified = params.swa_full = True
        if self._watcher:
            params.cb_eval = self._watcher
        self._context = llama.llama_init_from_model(setup.weights, params)
        if not self._context:
            raise ModelLoadError(f"llama.cpp cannot make room to probe: {native.first_error()}")
        self._batch = llama.llama_batch_init(setup.pass_tokens, 0, setup.paths)
        if setup.adapter is not None:
            native.adapt(self._context, setup.adapter)

    def read(self, tree: TokenTree, outputs: Container[int]) -> Iterator[tuple[list[int], Logits]]:
        """Yields each pass's rows that are in `outputs`, and logits valid until the next pass."""
        assert self._context
        llama.llama_memory_clear(llama.llama_get_memory(self._context), False)
        owners: list[list[int]] = [[] for _ in tree.tokens]
        for number, path in enumerate(tree.paths.values()):
            for row in path:
                owners[row].append(number)
        batch, size = self._batch, self._setup.pass_tokens
        for first in range(0, len(tree.tokens), size):
            rows = range(first, min(first + size, len(tree.tokens)))
            for at, row in enumerate(rows):
                batch.token[at], batch.pos[at] = tree.tokens[row], tree.positions[row]
                batch.logits[at], batch.n_seq_id[at] = row in outputs, len(owners[row])
                for place, owner in enumerate(owners[row]):
                    batch.seq_id[at][place] = owner
            batch.n_tokens = len(rows)
            if status := llama.llama_decode(self._context, batch):
                raise RuntimeError(f"llama_decode returned {status}: {native.first_error()}")
            logits = np.empty((0, self._vocabulary), np.float32)
            if kept := [row for row in rows if row in outputs]:
                pointer = llama.llama_get_logits(self._context)
                logits = np.ctypeslib.as_array(pointer, (len(kept), self._vocabulary))
            yield kept, logits

    def close(self) -> None:
        if self._context:
            llama.llama_batch_free(self._batch)
            llama.llama_free(self._context)
