"""Reads trees of tokens in a small llama.cpp context, apart from the one that generates."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import llama_cpp as llama

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama import native
from driftloop_server.models.llama.batch import Batch, Logits
from driftloop_server.models.llama.context import ContextSetup
from driftloop_server.models.llama.token_tree import TokenTree

_PATHS = 128


class TreeContext:
    """Runs passes over trees, and may be used only on the `passes` thread.

    `watcher` is called for each node of a pass's graph. A tree may hold `paths` sequences.
    """

    def __init__(self, setup: ContextSetup, cells: int, watcher: Any = None) -> None:
        self._setup = setup
        self._cells = cells
        self._watcher = watcher
        # A recurrent state belongs to one sequence, so such a model shares nothing.
        self.paths = _PATHS if native.rewinds(setup.weights) else 1
        self._context: llama.llama_context_p | None = None

    def open(self) -> None:
        setup = self._setup
        params = setup.params(self.paths + 1)  # one more sequence holds the rows that pad a pass
        params.n_ctx = self._cells + setup.kernels.row_multiple
        if self._watcher:
            params.cb_eval = self._watcher
        self._context = llama.llama_init_from_model(setup.weights, params)
        if not self._context:
            raise ModelLoadError(f"llama.cpp cannot make room to probe: {native.first_error()}")
        self._batch = Batch(setup.weights, setup.kernels, self.paths)
        if setup.adapter is not None:
            native.adapt(self._context, setup.adapter)

    def read(
        self,
        tree: TokenTree,
        outputs: Container[int],
        before_pass: Callable[[range], None] | None = None,
    ) -> Iterator[dict[int, Logits]]:
        """Yields the logits of each pass's rows that are in `outputs`, valid until the next."""
        assert self._context
        llama.llama_memory_clear(llama.llama_get_memory(self._context), False)
        owners: list[list[int]] = [[] for _ in tree.tokens]
        for number, path in enumerate(tree.paths.values()):
            for row in path:
                owners[row].append(number)
        batch = self._batch
        kernels = self._setup.kernels
        for first in range(0, len(tree.tokens), kernels.pass_tokens):
            rows = range(first, min(first + kernels.pass_tokens, len(tree.tokens)))
            batch.clear()
            for row in rows:
                batch.add(tree.tokens[row], tree.positions[row], owners[row], row in outputs)
            for position in range(kernels.padded(len(rows)) - len(rows)):
                batch.add(0, position, [self.paths], False)
            if before_pass:
                before_pass(rows)
            batch.decode(self._context)
            yield {row: batch.logits(row - first, 1)[0] for row in rows if row in outputs}

    def close(self) -> None:
        if self._context:
            self._batch.close()
            llama.llama_free(self._context)
