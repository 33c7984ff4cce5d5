"""Holds the state of one reply while it is generated."""

import codecs
from collections.abc import Callable, Hashable
from dataclasses import replace

from driftloop_server.core.backend import Reply, Sampling
from driftloop_server.core.traces import Trace
from driftloop_server.models.llama.batch import Logits
from driftloop_server.models.llama.distributions import pooled_distribution
from driftloop_server.models.llama.endings import NO_CHOICE, Endings
from driftloop_server.models.llama.healing import EndingSearch
from driftloop_server.models.llama.reasoning import Reasoning, ReasoningState
from driftloop_server.models.llama.sampler import Sampler
from driftloop_server.models.llama.tokenizer import Tokenizer

Update = str | Reply | Exception


class Sequence:
    """Tells `listener` each piece of text if `streamed`, and then the Reply or an exception."""

    def __init__(
        self,
        prompt: list[int],
        stop: tuple[str, ...],
        sampling: Sampling,
        tokenizer: Tokenizer,
        listener: Callable[[Update], None],
        *,
        endings: Endings = NO_CHOICE,
        reasoning: Reasoning | None = None,
        call_id: Hashable = None,
        streamed: bool = False,
        trace: Trace | None = None,
    ) -> None:
        """With `reasoning`, the model thinks first, and `prompt` ends where it may begin to.

        The reply is recorded in `trace`, if there is one.
        """
        self._trace = trace
        self.cancelled = False
        self.is_thinking = reasoning is not None
        self.listener = listener
        self.call_id = call_id
        self._generated = 0
        self._reasoning = reasoning
        self._tokenizer = tokenizer
        self._stop = stop
        self._streamed = streamed
        self._max_tokens = sampling.max_tokens
        self._temperature = sampling.temperature
        self.most_tokens = (reasoning.most_tokens if reasoning else len(prompt)) + self._max_tokens
        self._sampler = Sampler(sampling, tokenizer.suppressed)
        self._begin(prompt, endings)
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._text = ""
        self._sent = 0
        self._held_back = max(map(len, stop), default=1) - 1  # it may be the start of a stop

    @property
    def tokens_left(self) -> int:
        if self._reasoning and self.is_thinking:
            return self._reasoning.tokens_left
        return self._max_tokens - self._generated

    @property
    def first_output(self) -> int:
        """Returns the place of the first token whose logits are needed."""
        return len(self.tokens) - 1

    @property
    def is_healing(self) -> bool:
        """Says whether the prompt's end is still being chosen, so that its tokens may change."""
        return self._search is not None

    def advance(self, logits: Logits) -> bool:
        """Takes the next token, and says whether the reply goes on."""
        try:
            if self._search:
                return self._heal(self._search, logits)
            token = self._sampler.next_token(logits)
            self.tokens.append(token)
        except FloatingPointError as error:
            self.listener(error)
            return False
        if self._reasoning and self.is_thinking:
            return self._think(self._reasoning, token)
        self._generated += 1
        if self._trace:
            self._trace.distributions.append(pooled_distribution(logits))
        if self._tokenizer.ends_reply(token):
            return self._finish(truncated=False)
        return self._write(self._tokenizer.piece(token))

    def _begin(self, prompt: list[int], endings: Endings) -> None:
        self.tokens = prompt[: len(prompt) - endings.dropped]
        self._sampler.read(prompt)
        self._settled = len(self.tokens)
        self._prompt_length = len(prompt) - (self._reasoning.token_count if self._reasoning else 0)
        self._search = None
        if endings.dropped:
            self._search = EndingSearch(endings, self._sampler, self._temperature)

    def _think(self, reasoning: Reasoning, token: int) -> bool:
        progress = reasoning.take(token)
        if progress is ReasoningState.ABANDONED:
            return self._finish(truncated=True)
        if progress is ReasoningState.ENDED:
            self.is_thinking = False
            self._begin(*reasoning.answer_after(self.tokens))
        return True

    def _heal(self, search: EndingSearch, logits: Logits) -> bool:
        beyond = search.advance(logits)
        self.tokens[self._settled :] = search.path
        if beyond is not None:
            self._search = None
        if not beyond:
            return True
        self._generated += 1
        return self._write(beyond)

    def _write(self, piece: bytes) -> bool:
        unsearched = max(0, len(self._text) - self._held_back)
        self._text += self._utf8.decode(piece)
        places = [self._text.find(stop, unsearched) for stop in self._stop]
        stops = [at for at in places if at >= 0]
        if stops:
            self._text = self._text[: min(stops)]
            return self._finish(truncated=False)
        if not self.tokens_left:
            return self._finish(truncated=True)
        self._send(len(self._text) - self._held_back)
        return True

    def _send(self, end: int) -> None:
        if self._streamed and end > self._sent:
            self.listener(self._text[self._sent : end])
            self._sent = end

    def _finish(self, *, truncated: bool) -> bool:
        self._send(len(self._text))
        if self._trace:
            self._trace.tokens = self.tokens[:-1]
        reply = Reply(self._text, truncated, self._prompt_length, self._generated)
        if thought := self._reasoning:
            reply = replace(
                reply,
                reasoning=thought.text.strip(),
                reasoning_tokens=thought.token_count,
                reasoning_closed=thought.is_closed,
            )
        self.listener(reply)
        return False
