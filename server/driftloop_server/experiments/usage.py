"""Counts what a run's replies used, and notes what a reader must know of how they were made."""

from collections import Counter

import structlog

from driftloop import messages
from driftloop_server.runs.conversion import enum_member
from driftloop_server.runs.ids import Route
from driftloop_server.runs.places import generations

MANY_TRUNCATED = 0.1  # from this share of chains or answers on, figures measure the token limit
_MAX_SERVED, _MAX_NAMED = 50, 4

log = structlog.get_logger()


class Tally:
    """A tally is told of every event of one run, also of those that were cached or resumed."""

    def __init__(self, started: messages.Started) -> None:
        self._started, self._sampling, self.usage = started, started.sampling, messages.Usage()
        self._refused_fields: set[str] = set()
        self._served = Counter[tuple[str, str, str]]()
        self._cut_in_reasoning = self._abandoned = self._reasoned = 0

    def add(self, event: messages.Event) -> None:
        if not (replies := generations(event)):
            return
        is_code = event.step.modality == messages.MODALITY_CODE
        has_describer = self._started.HasField("describer")
        model = self._started.describer if has_describer and not is_code else self._started.model
        if is_code and self._started.HasField("writer") and _ends_at_the_writer(event.step):
            model = self._started.writer
        for made in replies:
            self._add_reply(made)
            self._add_exchange(model.alias, made.exchange)
        if getattr(event, str(event.WhichOneof("event"))).status == messages.STATUS_TRUNCATED:
            self._add_truncated(replies[-1])

    def add_unused(self, tokens: int) -> None:
        """Counts what was paid for replies that were asked for again, or ended in an error."""
        self.usage.retried_tokens += tokens
        self.usage.total_tokens += tokens

    def add_to(self, summary: messages.Summary) -> None:
        """Fills in the fields that say what the run's replies used, and who gave them."""
        if self.usage.requests:
            summary.usage.CopyFrom(self.usage)
        summary.served.extend(self._commonest_served())
        summary.refused_fields.extend(sorted(self._refused_fields))

    def truncation(self) -> str:
        """Says how many replies were cut short, and which flag to raise."""
        usage, sampling = self.usage, self._sampling
        found = f"{usage.truncated_requests} of {usage.requests} replies were truncated"
        may_think = sampling.thinking != messages.THINKING_OFF
        if 2 * self._abandoned > usage.truncated_requests:
            return (
                f"{found}, most of them since the model ended its turn without closing its "
                "reasoning. Check its chat template, or use --thinking off."
            )
        if may_think and 2 * self._cut_in_reasoning > usage.truncated_requests:
            return (
                f"{found}, most of them inside their reasoning, so the figures measure the token "
                f"limit. Raise --max-thinking-tokens ({sampling.max_thinking_tokens}), or use "
                f"--thinking off.{self._describe_loops()}"
            )
        return (
            f"{found}, so the figures partly measure the token limit. Raise --max-tokens "
            f"({sampling.max_tokens}), unless the model only repeats itself."
        )

    def warnings(self, *, is_much_truncated: bool) -> list[str]:
        found = [self.truncation()] if is_much_truncated else []
        closed, requests = self.usage.closed_reasoning_requests, self.usage.requests
        if closed and closed >= MANY_TRUNCATED * requests:
            found.append(
                f"In {closed} of {requests} replies the reasoning was closed at "
                f"--max-thinking-tokens ({self._sampling.max_thinking_tokens}), so the figures are "
                f"those of a model that may think only so long.{self._describe_loops()}"
            )
        if "temperature" in self._refused_fields:
            found.append(
                f"The endpoint refused a temperature of {self._sampling.temperature:g}, so it "
                "sampled at its own."
            )
        is_told_to_think = self._sampling.thinking == messages.THINKING_ON
        if is_told_to_think and self.usage.requests and not self._reasoned:
            found.append(
                "No reply showed any reasoning, although --thinking is on. The model may not have "
                "thought, or its endpoint may hide that."
            )
        served = self._commonest_served()
        for alias in sorted({each.alias for each in served}):
            if len(versions := [each for each in served if each.alias == alias]) > 1:
                found.append(_describe_change(alias, versions))
        return found

    def _describe_loops(self) -> str:
        if self._sampling.temperature or "temperature" in self._refused_fields:
            return ""
        return " Greedy decoding can make reasoning loop, so also try a --temperature."

    def _add_truncated(self, made: messages.Generation) -> None:
        self.usage.truncated_requests += 1
        if made.reasoning_closed:
            if not made.truncated:  # it is a question's answer that was forced, and not right
                self._cut_in_reasoning += 1
            return
        limit, has_answer = self._sampling.max_thinking_tokens, bool(made.reply.strip())
        is_local = bool(made.hardware)
        if is_local and not has_answer and 0 < made.reasoning_tokens < limit:
            self._abandoned += 1
        # An endpoint has one limit for both, so long reasoning can also cut off the answer.
        elif made.reasoning_tokens > limit or not has_answer:
            self._cut_in_reasoning += 1

    def _add_reply(self, made: messages.Generation) -> None:
        usage, tokens = self.usage, made.prompt_tokens + made.reply_tokens + made.reasoning_tokens
        usage.requests += 1
        usage.prompt_tokens += made.prompt_tokens
        usage.reply_tokens += made.reply_tokens
        usage.reasoning_tokens += made.reasoning_tokens
        usage.total_tokens += tokens
        self.add_unused(made.exchange.retried_tokens)
        if not (tokens or made.exchange.retried_tokens):
            usage.uncounted_requests += 1
        if made.reasoning or made.reasoning_tokens:
            self._reasoned += 1
        if made.reasoning_closed:
            usage.closed_reasoning_requests += 1

    def _add_exchange(self, alias: str, exchange: messages.Exchange) -> None:
        self._refused_fields.update(exchange.refused_fields)
        if exchange.served_model or exchange.fingerprint:
            served = alias, exchange.served_model, exchange.fingerprint
            is_new = served not in self._served
            if is_new and sum(known[0] == alias for known in self._served) == 1:
                log.warning("the endpoint changed", model=alias, now=" ".join(served[1:]))
            self._served[served] += 1

    def _commonest_served(self) -> list[messages.Served]:
        commonest = sorted(self._served.items(), key=lambda entry: (-entry[1], entry[0]))
        return [
            messages.Served(alias=alias, served_model=name, fingerprint=fingerprint, requests=count)
            for (alias, name, fingerprint), count in commonest[:_MAX_SERVED]
        ]


def _ends_at_the_writer(step: messages.Step) -> bool:
    return enum_member(Route, messages.Route, step.route).ends_at_the_writer


def _describe_change(alias: str, versions: list[messages.Served]) -> str:
    what = "model" if len({each.served_model for each in versions}) > 1 else "fingerprint"
    listed = ", ".join(
        f"{each.requests} from {' '.join(filter(None, [each.served_model, each.fingerprint]))}"
        for each in versions[:_MAX_NAMED]
    )
    if len(versions) > _MAX_NAMED:
        listed += " and more"
    return f"The {what} behind {alias} changed during the run. Its replies: {listed}."
