"""What a context has read: a track of tokens for each sequence, in one pool of cache cells.

Attention adds over cells in the order of the pool, so a result is exact only while each track's
cells stay in the order of its tokens. llama.cpp would fill any hole. So no cell is ever freed by
itself: a discarded one passes to a track that is never read, until the full pool is compacted.
"""

import ctypes
from collections.abc import Sequence

import llama_cpp as llama

from driftloop_server.models.token_tree import shared_length

MAX_TRACKS = 256  # LLAMA_MAX_SEQ
OWN_TRACKS = 2  # the one for discarded cells, and the context's filler
_DISCARDED = 0


class Memory:
    def __init__(self, context: llama.llama_context_p) -> None:
        self._context = context
        self._memory = llama.llama_get_memory(context)
        self._cells, self._used = llama.llama_n_ctx(context), 0
        self._numbers = range(_DISCARDED + 1, llama.llama_n_seq_max(context))
        self._open: dict[int, list[int]] = {}
        self._kept: dict[int, list[int]] = {}  # closed, oldest first

    def open(self, start: Sequence[int] = ()) -> int:
        """A new track, which holds as much of `start` as some other track has read."""
        known = self._open | self._kept
        if (track := next((n for n in self._numbers if n not in known), None)) is None:
            track = next(iter(self._kept))
            self._discard(track, 0)
            del self._kept[track], known[track]
        self._open[track] = []
        shared = {other: shared_length(start, tokens) for other, tokens in known.items() if start}
        for other in sorted(filter(shared.get, shared), key=shared.__getitem__, reverse=True):
            # Compacting drops what a sliding window has passed.
            if llama.llama_memory_seq_pos_min(self._memory, other) == 0:
                llama.llama_memory_seq_cp(self._memory, other, track, 0, shared[other])
                self._open[track] = list(start[: shared[other]])
                break
        return track

    def length(self, track: int) -> int:
        return len(self._open[track])

    def extend(self, track: int, tokens: Sequence[int]) -> None:
        self._open[track] += tokens
        self._used += len(tokens)

    def rewind(self, track: int, length: int) -> None:
        if length < self.length(track):
            self._discard(track, length)
            del self._open[track][length:]

    def close(self, track: int, *, keep: bool = False) -> None:
        """A kept track can lend its start to later ones."""
        if keep:
            self._kept[track] = self._open.pop(track)
            return
        self._discard(track, 0)
        del self._open[track]
        if not self._open and not self._kept:
            self.clear()

    def clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)
        self._open, self._kept, self._used = {}, {}, 0

    def make_room(self, cells: int) -> None:
        if self._used + cells <= self._cells:
            return
        tracks = {track: (tokens, self._saved(track)) for track, tokens in self._open.items()}
        self.clear()
        for track, (tokens, state) in tracks.items():
            self._open[track] = []
            self.extend(track, tokens)
            if tokens and not llama.llama_state_seq_set_data(
                self._context, state, len(state), track
            ):
                raise RuntimeError("llama.cpp could not restore a sequence")

    def _saved(self, track: int) -> ctypes.Array[ctypes.c_uint8]:
        size: int = llama.llama_state_seq_get_size(self._context, track)
        state = (ctypes.c_uint8 * size)()
        llama.llama_state_seq_get_data(self._context, state, size, track)
        return state

    def _discard(self, track: int, start: int) -> None:
        llama.llama_memory_seq_cp(self._memory, track, _DISCARDED, start, -1)
        if not llama.llama_memory_seq_rm(self._memory, track, start, -1):
            raise RuntimeError("llama.cpp could not rewind a sequence")
