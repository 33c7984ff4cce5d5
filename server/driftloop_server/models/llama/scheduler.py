"""Shares an engine between callers: its slots by count, and its passes by cost."""

from collections import Counter, deque
from collections.abc import Collection, Hashable, Mapping

from driftloop_server.models.llama.sequence import Sequence

PASS_COST = 3  # what a pass costs before its first row, in rows
_LEAD = 128  # rows that a caller may be ahead and still join a pass, so that equals batch together


class Scheduler:
    def __init__(self) -> None:
        self.waiting: dict[Hashable, deque[Sequence]] = {}  # by caller, longest unserved first
        self._spent: dict[Hashable, float] = {}

    def add(self, sequence: Sequence) -> None:
        self.waiting.setdefault(sequence.call_id, deque()).append(sequence)

    def next_beside(self, running: Collection[Sequence]) -> Sequence:
        """For a free slot: from the caller that holds the fewest, and among equals by turns."""
        held = Counter(sequence.call_id for sequence in running)
        call_id = min(self.waiting, key=held.__getitem__)
        queue = self.waiting.pop(call_id)
        if len(queue) > 1:
            self.waiting[call_id] = queue
        return queue.popleft()

    def due(self, running: Collection[Sequence]) -> list[Sequence]:
        """Those that may join the next pass. A study sits some out while a lone chain goes on."""
        call_ids = {sequence.call_id for sequence in running}
        least = min((self._spent[own] for own in call_ids & self._spent.keys()), default=0)
        self._spent = {call_id: self._spent.get(call_id, least) - least for call_id in call_ids}
        return [sequence for sequence in running if self._spent[sequence.call_id] <= _LEAD]

    def charge(self, rows: Mapping[Sequence, int]) -> None:
        for sequence, count in rows.items():
            self._spent[sequence.call_id] += count + PASS_COST / len(rows)
