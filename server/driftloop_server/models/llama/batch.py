"""Fills llama.cpp's batch for one pass, and finds each row's logits afterwards."""

from collections.abc import Sequence
from itertools import accumulate

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from driftloop_server.models.llama import native, threads
from driftloop_server.models.llama.kernels import Kernels

Logits = NDArray[np.float32]


class Batch:
    def __init__(self, weights: llama.llama_model_p, kernels: Kernels, owners: int = 1) -> None:
        """`owners` is the most sequences that one row may belong to."""
        self.vocabulary_size = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights))
        self._kernels = kernels
        self._batch = llama.llama_batch_init(kernels.most_rows, 0, owners)
        self._is_output: list[bool] = []

    @property
    def rows(self) -> int:
        return len(self._is_output)

    def clear(self) -> None:
        self._is_output = []

    def add(self, token: int, position: int, seq_ids: Sequence[int], is_output: bool) -> None:
        batch = self._batch
        row = self.rows
        assert row < self._kernels.most_rows
        batch.token[row] = token
        batch.pos[row] = position
        batch.n_seq_id[row] = len(seq_ids)
        for place, seq_id in enumerate(seq_ids):
            batch.seq_id[row][place] = seq_id
        self._is_output.append(is_output)

    def decode(self, context: llama.llama_context_p) -> None:
        """Runs the pass.

        The last layer computes only the outputs, so their number is padded as that of the rows is.
        """
        wanted = sum(self._is_output)
        outputs = self._kernels.padded(wanted)
        others = [row for row, is_output in enumerate(self._is_output) if not is_output]
        for row in others[: outputs - wanted]:
            self._is_output[row] = True
        for row, is_output in enumerate(self._is_output):
            self._batch.logits[row] = is_output
        self._batch.n_tokens = self.rows
        with threads.fitted(context):
            status = llama.llama_decode(context, self._batch)
        if status:
            raise RuntimeError(f"llama_decode returned {status}: {native.first_error()}")
        self._outputs_before = list(accumulate(self._is_output, initial=0))
        self._logits = np.empty((0, self.vocabulary_size), np.float32)
        if outputs:
            pointer = llama.llama_get_logits(context)
            self._logits = np.ctypeslib.as_array(pointer, (outputs, self.vocabulary_size))

    def logits(self, first: int, count: int) -> Logits:
        """Returns the logits of `count` outputs from the row `first` on."""
        start = self._outputs_before[first]
        return self._logits[start : start + count]

    def close(self) -> None:
        llama.llama_batch_free(self._batch)
