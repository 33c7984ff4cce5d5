"""Counts what a run's replies used, and notes what a reader must know of how they were made."""

from collections import Counter
from dataclasses import dataclass

import structlog

from driftloop_server.core.backend import Reply, Sampling, Thinking

MANY_TRUNCATED = 0.1  # from this share of chains or answers on, figures measure the token limit
_MAX_SERVED, _MAX_NAMED = 50, 4

log = structlog.get_logger()


@dataclass
class Usage:
    """Usage holds a run's totals. Its fields mirror Usage in cost.proto."""

    requests: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    reasoning_tokens: int = 0
    retried_tokens: int = 0
    total_tokens: int = 0
    uncounted_requests: int = 0
    truncated_requests: int = 0


@dataclass(frozen=True)
class Served:
    alias: str
    served_model: str
    fingerprint: str
    requests: int


class Tally:
    """A tally is told of every reply of one run, also of those that were cached or resumed."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self.usage = sampling, Usage()
        self.refused_fields: list[str] = []
        self._served = Counter[tuple[str, str, str]]()
        self._cut_in_reasoning = self._reasoned = 0

    def add(self, alias: str, reply: Reply, *, is_truncated: bool) -> None:
        """`is_truncated` says that the reply could not be used because it was cut short."""
        usage, exchange = self.usage, reply.exchange
        usage.requests += 1
        usage.prompt_tokens += reply.prompt_tokens
        usage.reply_tokens += reply.tokens
        usage.reasoning_tokens += reply.reasoning_tokens
        usage.total_tokens += reply.total_tokens
        usage.uncounted_requests += not reply.total_tokens
        usage.truncated_requests += is_truncated
        self._reasoned += reply.has_reasoning
        # An endpoint has one limit for both, so long reasoning can also cut off the answer.
        is_too_long = reply.reasoning_tokens > self._sampling.max_thinking_tokens
        self._cut_in_reasoning += is_truncated and (is_too_long or not reply.text.strip())
        if not exchange:
            return
        usage.retried_tokens += exchange.retried_tokens
        self.refused_fields = sorted({*self.refused_fields, *exchange.refused_fields})
        if exchange.served_model or exchange.fingerprint:
            served = alias, exchange.served_model, exchange.fingerprint
            is_new = served not in self._served
            if is_new and sum(known[0] == alias for known in self._served) == 1:
                log.warning("the endpoint changed", model=alias, now=" ".join(served[1:]))
            self._served[served] += 1

    def add_unused(self, tokens: int) -> None:
        """Counts what was paid for replies that ended in an error."""
        self.usage.retried_tokens += tokens
        self.usage.total_tokens += tokens

    @property
    def served(self) -> list[Served]:
        commonest = sorted(self._served.items(), key=lambda entry: (-entry[1], entry[0]))
        return [Served(*served, count) for served, count in commonest[:_MAX_SERVED]]

    def truncation(self) -> str:
        """Says how many replies were cut short, and which flag to raise."""
        usage, sampling = self.usage, self._sampling
        found = f"{usage.truncated_requests} of {usage.requests} replies were truncated"
        if 2 * self._cut_in_reasoning > usage.truncated_requests:
            return (
                f"{found}, most of them inside their reasoning, so the figures measure the token "
                f"limit. Raise --max-thinking-tokens ({sampling.max_thinking_tokens}), or use "
                "--thinking off."
            )
        return (
            f"{found}, so the figures partly measure the token limit. Raise --max-tokens "
            f"({sampling.max_tokens}), unless the model only repeats itself."
        )

    def warnings(self, *, is_much_truncated: bool) -> list[str]:
        found = [self.truncation()] * is_much_truncated
        if "temperature" in self.refused_fields:
            found.append(
                f"The endpoint refused a temperature of {self._sampling.temperature:g}, so it "
                "sampled at its own."
            )
        if self._sampling.thinking is Thinking.ON and self.usage.requests and not self._reasoned:
            found.append(
                "No reply showed any reasoning, although --thinking is on. The model may not have "
                "thought, or its endpoint may hide that."
            )
        for alias in sorted({served.alias for served in self.served}):
            if len(versions := [served for served in self.served if served.alias == alias]) > 1:
                found.append(_change_of(alias, versions))
        return found


def _change_of(alias: str, versions: list[Served]) -> str:
    what = "model" if len({each.served_model for each in versions}) > 1 else "fingerprint"
    named = [
        f"{each.requests} from {' '.join(filter(None, [each.served_model, each.fingerprint]))}"
        for each in versions[:_MAX_NAMED]
    ]
    listed = ", ".join(named) + " and more" * (len(versions) > _MAX_NAMED)
    return f"The {what} behind {alias} changed during the run. Its replies: {listed}."
