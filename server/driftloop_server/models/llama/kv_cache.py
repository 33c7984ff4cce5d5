"""Manages the KV cache, which holds the tokens of every sequence in one pool of cells.

Attention adds over cells in the order of the pool, so a result is exact only while each sequence's
cells stay in the order of its tokens. llama.cpp would fill any hole. So no cell is ever freed by
itself: a discarded one passes to a sequence that is never read, until the full pool is compacted.
The pool grows then too, if much of it is in use, so it takes only the memory that a study needs.
On a GPU no result is exact in a batch anyway, so there cells are freed, and holes are filled.
"""

import ctypes
from collections.abc import Callable, Sequence
from itertools import count, islice
from typing import NamedTuple

import llama_cpp as llama
import numpy as np
from numpy.typing import NDArray

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama.token_tree import shared_length

MAX_SEQUENCES = 256  # LLAMA_MAX_SEQ
RESERVED_SEQUENCES = 2  # the one for discarded cells, and the context's filler
_DISCARDED = 0
_FIRST_CELLS = 4096
_SPARE_CELLS = 1024  # so that a pool whose cells are all in use is not compacted at every pass
_BYTES = ctypes.POINTER(ctypes.c_uint8)


class _Held(NamedTuple):
    """This is what a sequence holds. Sequences that share a cell have the same label for it."""

    tokens: list[int]
    cell_labels: list[int]


class KVCache:
    def __init__(
        self, allocate: Callable[[int], llama.llama_context_p], most_cells: int, *, is_ordered: bool
    ) -> None:
        """`allocate` frees any context that it made before, and makes one with so many cells."""
        self._allocate = allocate
        self._is_ordered = is_ordered
        self._most_cells = most_cells + _SPARE_CELLS
        self._resize(min(_FIRST_CELLS, self._most_cells))
        self._used = 0
        self._labels = count()
        self._usable_ids = range(_DISCARDED + 1, llama.llama_n_seq_max(self._context))
        self._open: dict[int, _Held] = {}
        self._kept: dict[int, _Held] = {}  # closed, oldest first

    def open(self, start: Sequence[int] = ()) -> int:
        """Returns the id of a new sequence, which holds as much of `start` as another has read."""
        known = self._open | self._kept
        seq_id = next((n for n in self._usable_ids if n not in known), None)
        if seq_id is None:
            seq_id = next(iter(self._kept))
            self._discard(seq_id, 0)
            del self._kept[seq_id], known[seq_id]
        self._open[seq_id] = _Held([], [])
        if start and known:
            other = max(known, key=lambda each: shared_length(start, known[each].tokens))
            tokens, labels = known[other]
            if shared := shared_length(start, tokens):
                llama.llama_memory_seq_cp(self._memory, other, seq_id, 0, shared)
                self._open[seq_id] = _Held(tokens[:shared], labels[:shared])
        return seq_id

    def length(self, seq_id: int) -> int:
        return len(self._open[seq_id].tokens)

    def shared_with(self, seq_id: int, tokens: Sequence[int]) -> int:
        """Returns how many of those tokens the sequence starts with."""
        return shared_length(self._open[seq_id].tokens, tokens)

    def most_shared(self, tokens: Sequence[int]) -> int:
        """Returns the longest start of those tokens that any sequence has read."""
        known = (self._open | self._kept).values()
        return max((shared_length(tokens, other.tokens) for other in known), default=0)

    def extend(self, seq_id: int, tokens: Sequence[int]) -> None:
        held = self._open[seq_id]
        held.tokens.extend(tokens)
        held.cell_labels.extend(islice(self._labels, len(tokens)))
        self._used += len(tokens)

    def rewind(self, seq_id: int, length: int) -> None:
        if length < self.length(seq_id):
            self._discard(seq_id, length)
            held = self._open[seq_id]
            del held.tokens[length:], held.cell_labels[length:]

    def close(self, seq_id: int, *, keep: bool = False) -> None:
        """Closes a sequence. With `keep`, later sequences can still share its prefix."""
        if keep:
            self._kept[seq_id] = self._open.pop(seq_id)
            return
        self._discard(seq_id, 0)
        del self._open[seq_id]
        if not self._open and not self._kept:
            self.clear()

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)
        self._open = {}
        self._kept = {}
        self._used = 0

    def make_room(self, cells: int) -> None:
        if self._used + cells <= self.cells:
            return
        for seq_id in (_DISCARDED, *self._kept):
            llama.llama_memory_seq_rm(self._memory, seq_id, -1, -1)
        self._kept = {}
        self._used = len({label for held in self._open.values() for label in held.cell_labels})
        # Compacting copies every cell in use, so the room that it leaves must grow with them.
        needed = self._used + cells
        spare = max(_SPARE_CELLS, needed // 4)
        must_grow = self.cells < min(needed + spare, self._most_cells)
        if must_grow or self._is_ordered:
            state = self._save()
            if must_grow:
                self._grow(min(needed + 2 * spare, self._most_cells))
            self._restore(state)

    def _save(self) -> NDArray[np.uint8]:
        state = np.empty(llama.llama_state_get_size(self._context), np.uint8)
        llama.llama_state_get_data(self._context, state.ctypes.data_as(_BYTES), state.size)
        return state

    def _restore(self, state: NDArray[np.uint8]) -> None:
        """Puts the saved cells at the start of the pool, in their order."""
        llama.llama_memory_clear(self._memory, False)
        if not llama.llama_state_set_data(self._context, state.ctypes.data_as(_BYTES), state.size):
            raise RuntimeError("llama.cpp could not restore its KV cache")
        if self._is_ordered:
            # The next pass looks for cells from the start. It would take those that a sliding
            # window has passed, unless they have a second owner.
            for seq_id in self._open:
                llama.llama_memory_seq_cp(self._memory, seq_id, _DISCARDED, -1, -1)

    def _grow(self, cells: int) -> None:
        try:
            self._resize(cells)
        except ModelLoadError:
            self._resize(min(_FIRST_CELLS, self._most_cells))  # so that later replies can go on
            raise

    def _resize(self, cells: int) -> None:
        self._context = self._allocate(cells)
        self._memory = llama.llama_get_memory(self._context)
        self.cells: int = llama.llama_n_ctx(self._context)

    def _discard(self, seq_id: int, start: int) -> None:
        if self._is_ordered:
            llama.llama_memory_seq_cp(self._memory, seq_id, _DISCARDED, start, -1)
        if not llama.llama_memory_seq_rm(self._memory, seq_id, start, -1):
            raise RuntimeError("llama.cpp could not rewind a sequence")
