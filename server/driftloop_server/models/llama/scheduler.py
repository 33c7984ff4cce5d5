"""Shares an engine between calls: its slots by count, and its passes by cost."""

from collections import Counter, deque
from collections.abc import Collection, Hashable, Mapping

from driftloop_server.models.llama.replay import Replay
from driftloop_server.models.llama.sequence import Sequence

Job = Sequence | Replay

_MAX_LEAD = 128  # rows that a call may be ahead and still join a pass, so equals batch together


class Scheduler:
    def __init__(self, pass_cost: int) -> None:
        """`pass_cost` is what a pass costs before its first row, in rows."""
        self._pass_cost = pass_cost
        self.waiting: dict[Hashable, deque[Job]] = {}  # by call, longest unserved first
        self._spent: dict[Hashable, float] = {}

    def add(self, sequence: Job) -> None:
        self.waiting.setdefault(sequence.call_id, deque()).append(sequence)

    def next_beside(self, running: Collection[Job]) -> Job:
        """Returns the next sequence of the call that holds the fewest slots."""
        held = Counter(sequence.call_id for sequence in running)
        return self.waiting[min(self.waiting, key=held.__getitem__)][0]

    def take(self, sequence: Job) -> None:
        """Removes the sequence that `next_beside` gave. Its call goes last, so ties rotate."""
        queue = self.waiting.pop(sequence.call_id)
        queue.popleft()
        if queue:
            self.waiting[sequence.call_id] = queue

    def due(self, running: Collection[Job]) -> list[Job]:
        """Returns the sequences that may join the next pass.

        A call that has used more than its share, such as a study beside a lone chain, skips some.
        """
        call_ids = {sequence.call_id for sequence in running}
        least = min((self._spent[call_id] for call_id in call_ids & self._spent.keys()), default=0)
        self._spent = {call_id: self._spent.get(call_id, least) - least for call_id in call_ids}
        return [sequence for sequence in running if self._spent[sequence.call_id] <= _MAX_LEAD]

    def charge(self, rows: Mapping[Job, int]) -> None:
        for sequence, count in rows.items():
            self._spent[sequence.call_id] += count + self._pass_cost / len(rows)
