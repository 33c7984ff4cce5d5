"""Holds the state of one trace while it is replayed."""

from collections.abc import Callable, Hashable

from driftloop_server.core.traces import Divergence, Trace
from driftloop_server.models.llama.batch import Logits
from driftloop_server.models.llama.distributions import compared
from driftloop_server.models.llama.sequence import Sequence


class Replay:
    """This feeds a trace's tokens through the engine, and then tells `listener` the divergence.

    A `follower` is a reply to the same prompt. It takes its tokens from the same logits, for as
    long as it chooses as the trace did, and then goes on alone.
    """

    def __init__(
        self,
        trace: Trace,
        listener: Callable[[Divergence | Exception], None],
        follower: Sequence | None = None,
        call_id: Hashable = None,
    ) -> None:
        self.tokens = trace.tokens
        self.follower = follower
        self.listener = listener
        self.call_id = call_id
        self.cancelled = False
        self.most_tokens = max(len(self.tokens), follower.most_tokens if follower else 0)
        self._distributions = trace.distributions
        self._sum = Divergence()
        self._first_compared = len(self.tokens) - len(trace.distributions)
        # This is the place of the first token whose logits are needed.
        self.first_output = self._first_compared
        if follower:
            self.first_output = min(self.first_output, follower.first_output)

    def take(self, place: int, logits: Logits) -> None:
        """Takes the logits that follow the token at `place`."""
        if place >= self._first_compared:
            self._sum += compared(self._distributions[place - self._first_compared], logits)
        follower = self.follower
        if (
            follower
            and follower.tokens == self.tokens[: place + 1]
            and not follower.advance(logits)
        ):
            self.follower = None
        if place == len(self.tokens) - 1:
            self.listener(self._sum)
