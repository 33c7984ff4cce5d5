"""Manages the KV cache, which holds the tokens of every sequence in one pool of cells.

Attention adds over cells in the order of the pool, so a result is exact only while each sequence's
cells stay in the order of its tokens. llama.cpp would fill any hole. So no cell is ever freed by
itself: a discarded one passes to a sequence that is never read, until the full pool is compacted.
The pool grows then too, if much of it is in use, so it takes only the memory that a study needs.
On a GPU no result is exact in a batch anyway, so there cells are freed, and holes are filled.
"""

import ctypes
from collections.abc import Callable, Sequence

import llama_cpp as llama

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.models.llama.token_tree import shared_length

MAX_SEQUENCES = 256  # LLAMA_MAX_SEQ
RESERVED_SEQUENCES = 2  # the one for discarded cells, and the context's filler
_DISCARDED = 0
_FIRST_CELLS = 4096
_SPARE_CELLS = 1024  # so that a pool whose cells are all in use is not compacted at every pass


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
        self._usable_ids = range(_DISCARDED + 1, llama.llama_n_seq_max(self._context))
        self._open: dict[int, list[int]] = {}
        self._kept: dict[int, list[int]] = {}  # closed, oldest first

    def open(self, start: Sequence[int] = ()) -> int:
        """Returns the id of a new sequence, which holds as much of `start` as another has read."""
        known = self._open | self._kept
        seq_id = next((n for n in self._usable_ids if n not in known), None)
        if seq_id is None:
            seq_id = next(iter(self._kept))
            self._discard(seq_id, 0)
            del self._kept[seq_id], known[seq_id]
        self._open[seq_id] = []
        shared = {other: shared_length(start, tokens) for other, tokens in known.items() if start}
        for other in sorted(filter(shared.get, shared), key=shared.__getitem__, reverse=True):
            # Compacting drops what a sliding window has passed.
            if llama.llama_memory_seq_pos_min(self._memory, other) == 0:
                llama.llama_memory_seq_cp(self._memory, other, seq_id, 0, shared[other])
                self._open[seq_id] = list(start[: shared[other]])
                break
        return seq_id

    def length(self, seq_id: int) -> int:
        return len(self._open[seq_id])

    def shared_with(self, seq_id: int, tokens: Sequence[int]) -> int:
        """Returns how many of those tokens the sequence starts with."""
        return shared_length(self._open[seq_id], tokens)

    def most_shared(self, tokens: Sequence[int]) -> int:
        """Returns the longest start of those tokens that any sequence has read."""
        known = (self._open | self._kept).values()
        return max((shared_length(tokens, other) for other in known), default=0)

    def extend(self, seq_id: int, tokens: Sequence[int]) -> None:
        self._open[seq_id] += tokens
        self._used += len(tokens)

    def rewind(self, seq_id: int, length: int) -> None:
        if length < self.length(seq_id):
            self._discard(seq_id, length)
            del self._open[seq_id][length:]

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
        if not self._is_ordered:
            self._forget_oldest(self.cells - cells)
        if self._used + cells <= self.cells:
            return
        seq_ids = {seq_id: (tokens, self._saved(seq_id)) for seq_id, tokens in self._open.items()}
        self.clear()
        needed = cells + sum(len(tokens) for tokens, _ in seq_ids.values())
        if self.cells < min(needed + _SPARE_CELLS, self._most_cells):
            self._grow(min(max(needed + 2 * _SPARE_CELLS, 5 * needed // 4), self._most_cells))
        for seq_id, (tokens, state) in seq_ids.items():
            self._open[seq_id] = []
            self.extend(seq_id, tokens)
            if tokens and not llama.llama_state_seq_set_data(
                self._context, state, len(state), seq_id
            ):
                raise RuntimeError("llama.cpp could not restore a sequence")

    def _forget_oldest(self, most_used: int) -> None:
        """Frees kept sequences until the rest fit. A shared cell counts once for each sequence."""
        self._used = sum(map(len, (self._open | self._kept).values()))
        while self._kept and self._used > most_used:
            oldest = next(iter(self._kept))
            self._discard(oldest, 0)
            self._used -= len(self._kept.pop(oldest))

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

    def _saved(self, seq_id: int) -> ctypes.Array[ctypes.c_uint8]:
        size: int = llama.llama_state_seq_get_size(self._context, seq_id)
        state = (ctypes.c_uint8 * size)()
        llama.llama_state_seq_get_data(self._context, state, size, seq_id)
        return state

    def _discard(self, seq_id: int, start: int) -> None:
        if self._is_ordered:
            llama.llama_memory_seq_cp(self._memory, seq_id, _DISCARDED, start, -1)
        if not llama.llama_memory_seq_rm(self._memory, seq_id, start, -1):
            raise RuntimeError("llama.cpp could not rewind a sequence")
