"""Follows the reasoning of one reply, and begins the answer where that ends."""

import codecs
from enum import Enum, auto

from driftloop_server.core.backend import Prompt, Sampling, Thinking
from driftloop_server.core.reasoning import LAST_THOUGHT
from driftloop_server.models.llama.chat_template import ThinkingTurn
from driftloop_server.models.llama.endings import NO_CHOICE, EndingFinder, Endings
from driftloop_server.models.llama.tokenizer import Tokenizer


class ReasoningState(Enum):
    GOES_ON = auto()
    ENDED = auto()
    ABANDONED = auto()


class Reasoning:
    """This holds the prompt that lets a model think, and then what it thinks.

    Unless thinking is ON, the model may also answer at once, as one does that only shares its
    template with a thinking model. Reasoning that reaches its budget is closed for the model.
    """

    def __init__(
        self,
        turn: ThinkingTurn,
        prompt: Prompt,
        sampling: Sampling,
        tokenizer: Tokenizer,
        finder: EndingFinder,
    ) -> None:
        self._turn = turn
        self._tokenizer = tokenizer
        self._finder = finder
        self._prompt = prompt
        self.stops = (turn.wrapper_end,) if turn.wrapper_end else ()
        self._budget = sampling.max_thinking_tokens
        forced = turn.opening if sampling.thinking is Thinking.ON else ""
        self._opening = "" if forced else turn.opening.strip()
        self.prompt_tokens = tokenizer.in_turn(turn.before, prompt.message, turn.after + forced)
        self._direct = tokenizer.in_turn(
            turn.before, prompt.message, turn.after + turn.without_reasoning, prompt.prefill
        )
        # No token joins a digit to what follows, so one can stand for the reasoning's end.
        self._closing_tokens = tokenizer.after_marker(
            "0", LAST_THOUGHT + turn.to_answer, prompt.prefill
        )
        # The tokens before the answer, at their most. A marker's tokens may split another way.
        self.most_tokens = len(self.prompt_tokens) + self._budget + len(self._closing_tokens) + 2
        self._utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self.text = ""
        self.token_count = 0
        self.is_closed = False
        self._markup: str | None = None

    @property
    def tokens_left(self) -> int:
        return self._budget - self.token_count

    def take(self, token: int) -> ReasoningState:
        closing = self._turn.closing
        piece = self._tokenizer.piece(token)
        unsearched = max(0, len(self.text) - len(closing))
        self.token_count += 1
        self.text += self._utf8.decode(piece)
        if self._opening:
            begun = self.text.lstrip()
            if begun.startswith(self._opening):
                self.text = begun.removeprefix(self._opening)
                self._opening = ""
                unsearched = 0
            elif not self._opening.startswith(begun):
                self.text = ""
                self.token_count = 0
                return ReasoningState.ENDED
        at = self.text.find(closing, unsearched)
        if at >= 0 and not self._opening:
            self.text, beyond = self.text[:at], self.text[at + len(closing) :]
            self._markup = self._turn.after_closing.removeprefix(beyond)
            return ReasoningState.ENDED
        if self._tokenizer.ends_reply(token):
            self.text = self.text.removesuffix(piece.decode(errors="replace"))
            return ReasoningState.ABANDONED
        self.is_closed = not self.tokens_left
        return ReasoningState.ENDED if self.is_closed else ReasoningState.GOES_ON

    def answer_after(self, tokens: list[int]) -> tuple[list[int], Endings]:
        """Returns the tokens up to where the model goes on with its answer, and their endings."""
        prefill = self._prompt.prefill
        if self.is_closed and not self._opening:
            tokens = tokens + self._closing_tokens
        elif self._markup is None:
            tokens = self._direct
        else:
            tokens = tokens + self._tokenizer.after_marker(
                self._turn.closing, self._markup, prefill
            )
        return tokens, self._finder.find_endings(tokens) if prefill else NO_CHOICE
