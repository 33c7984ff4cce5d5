"""Turns prompts into tokens through the model's chat template, and tokens back into bytes."""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cached_property, lru_cache, partial

import llama_cpp as llama

from driftloop_server.core.backend import Prompt
from driftloop_server.models.llama.chat_template import ChatTemplate, Turn


class Tokenizer:
    """A tokenizer is safe on any thread, as it reads the vocabulary and never touches a context."""

    def __init__(
        self,
        weights: llama.llama_model_p,
        chat_template: str = "",
        look: Callable[..., str] | None = None,
    ) -> None:
        """`chat_template` replaces the model's own. `look` is a Look that first takes `self`."""
        vocabulary = llama.llama_model_get_vocab(weights)
        assert vocabulary is not None
        self._vocabulary = vocabulary
        self._pieces: dict[int, bytes] = {}
        self.size = llama.llama_vocab_n_tokens(vocabulary)
        own_template = llama.llama_model_chat_template(weights, None) or b""
        self.chat_template = chat_template or own_template.decode()
        ends = llama.llama_vocab_bos(vocabulary), llama.llama_vocab_eos(vocabulary)
        bos, eos = (self.piece(token).decode() if token >= 0 else "" for token in ends)
        self._template = ChatTemplate(self.chat_template, bos=bos, eos=eos)
        self.turn = self._template.learn_turn(partial(look, self) if look else None)
        self._with_system = lru_cache(16)(self._template.with_system)
        count = ctypes.c_int32()
        suppressed = llama.llama_vocab_get_suppress_tokens(vocabulary, ctypes.pointer(count))
        self.suppressed: list[int] = suppressed[: count.value] if suppressed else []
        # Some thinking models close their answer with a marker, before the token that ends it all.
        end = self.turn.thinking.end if self.turn.thinking else ""
        is_markup = end and not any(map(self.ends_reply, self.tokens(end, special=True)))
        self.stops = (end,) if is_markup else ()

    @cached_property
    def sha256(self) -> str:
        """Hashes the vocabulary and what the chat template puts around a message."""
        pieces = list(map(self.piece, range(self.size)))
        return hashlib.sha256(repr([pieces, self.prompt_tokens(Prompt("?"))]).encode()).hexdigest()

    def turn_with(self, system: str) -> Turn:
        return self._with_system(self.turn, system) if system else self.turn

    def prompt_tokens(self, prompt: Prompt, system: str = "") -> list[int]:
        """Returns the tokens of a prompt that the model must answer at once."""
        turn = self.turn_with(system)
        return self.in_turn(turn.before, prompt.message, turn.after + turn.space, prompt.prefill)

    def in_turn(self, before: str, message: str, after: str, prefill: str = "") -> list[int]:
        if self._template.trims:
            message = message.strip()
        if not prefill:
            after = after.rstrip(" ")  # a model writes a space in one token with the next word
        parts = [(before, True), (message, False), (after, True), (prefill, False)]
        return self._with_bos(self.joined(parts))

    def joined(self, parts: list[tuple[str, bool]]) -> list[int]:
        """Tokenizes texts as one. Only those that are marked as ours may hold control tokens."""
        if all(
            self.tokens(text, special=True) == self.tokens(text) for text, ours in parts if not ours
        ):
            return self.tokens("".join(text for text, _ in parts), special=True)
        return [token for text, ours in parts for token in self.tokens(text, special=ours)]

    def after_marker(self, marker: str, markup: str, prefill: str) -> list[int]:
        """Returns the tokens that go on from a marker which the model wrote.

        SentencePiece would put a space before a text of its own, so the marker is tokenized too.
        """
        alone = self.tokens(marker, special=True)
        whole = self.joined([(marker + markup, True), (prefill, False)])
        if whole[: len(alone)] == alone:
            return whole[len(alone) :]
        return self.joined([(markup, True), (prefill, False)])

    def plain_tokens(self, text: str) -> list[int]:
        """Tokenizes text without the chat template."""
        return self._with_bos(self.tokens(text))

    def _with_bos(self, tokens: list[int]) -> list[int]:
        beginning = llama.llama_vocab_bos(self._vocabulary)
        if llama.llama_vocab_get_add_bos(self._vocabulary) and tokens[:1] != [beginning]:
            tokens.insert(0, beginning)
        return tokens

    def tokens(self, text: str, *, special: bool = False) -> list[int]:
        data = text.encode(errors="replace")
        buffer = (llama.llama_token * (3 * len(data) + 8))()  # a space can become three bytes
        count = llama.llama_tokenize(
            self._vocabulary, data, len(data), buffer, len(buffer), False, special
        )
        return buffer[:count]

    def piece(self, token: int) -> bytes:
        if token not in self._pieces:
            size = -llama.llama_token_to_piece(self._vocabulary, token, b"", 0, 0, True)
            buffer = ctypes.create_string_buffer(size)
            llama.llama_token_to_piece(self._vocabulary, token, buffer, size, 0, True)
            self._pieces[token] = buffer.raw
        return self._pieces[token]

    def is_text(self, token: int) -> bool:
        """Says whether plain text can be split into this token, as it cannot into a control one."""
        kinds = llama.LLAMA_TOKEN_ATTR_NORMAL | llama.LLAMA_TOKEN_ATTR_BYTE
        kinds |= llama.LLAMA_TOKEN_ATTR_USER_DEFINED
        is_text = llama.llama_vocab_get_attr(self._vocabulary, token) & kinds
        return bool(is_text) and not self.ends_reply(token)

    def ends_reply(self, token: int) -> bool:
        return bool(llama.llama_vocab_is_eog(self._vocabulary, token))
