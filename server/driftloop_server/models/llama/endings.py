"""Finds every way in which the end of a text may be tokenized, once more text follows it.

A text that we begin can end inside a token. Qwen writes `):` and the line break after it as one
token, so a header that ends in the token `):` is a split that it never saw in training. Token
healing therefore feeds only the tokens that no continuation can change, and lets the model choose
among the endings that complete the text.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, takewhile

from driftloop_server.models.llama.token_tree import shared_length
from driftloop_server.models.llama.tokenizer import Tokenizer

TokenPath = tuple[int, ...]

_TAIL_TOKENS = 4  # a continuation is taken to change no token before these
# These can move a split without joining the text's last token, as a word after two line breaks.
_NEXT_CHARACTERS = (b"a", b"0", b"(", b" ", b"\n")


@dataclass(frozen=True)
class Endings:
    """The endings form a tree, which takes the place of the text's last `dropped` tokens.

    `children` has the tokens that may follow each unfinished path. `beyond` has each finished
    path, with the bytes by which its last token reaches past the text.
    """

    dropped: int
    children: Mapping[TokenPath, Sequence[int]]
    beyond: Mapping[TokenPath, bytes]


NO_CHOICE = Endings(0, {}, {(): b""})


class EndingFinder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._find_cached = lru_cache(4096)(self._find)

    def find_endings(self, tokens: Sequence[int]) -> Endings:
        """Returns the endings of the text that has these tokens. Its first token always stays."""
        last = tokens[max(1, len(tokens) - _TAIL_TOKENS) :]
        tail = list(takewhile(self._tokenizer.is_text, reversed(last)))
        tail.reverse()
        while tail and not _is_utf8(self._spell(tail)):
            del tail[0]
        return self._find_cached(tuple(tail)) if tail else NO_CHOICE

    def _find(self, tail: TokenPath) -> Endings:
        text = self._spell(tail)
        # Alone, the tail may start with other tokens than in its place. Only its end is used.
        plain = self._tokenizer.tokens(text.decode())
        spelled = self._spell(plain)
        agreeing = shared_length(plain[::-1], tail[::-1])
        paths = {tuple(plain): b""}
        for more in {*_NEXT_CHARACTERS, *self._completions(text)}:
            tokens = self._tokenizer.tokens((text + more).decode())
            ends = list(accumulate(len(self._tokenizer.piece(token)) for token in tokens))
            path = tuple(tokens[: bisect_left(ends, len(spelled)) + 1])
            written = self._spell(path)
            if written.startswith(spelled) and shared_length(path, plain) >= len(plain) - agreeing:
                paths[path] = written[len(spelled) :]
        if len(paths) == 1:
            return NO_CHOICE
        kept = min(shared_length(path, plain) for path in paths)
        children = defaultdict[TokenPath, set[int]](set)
        for path in paths:
            for length in range(kept, len(path)):
                children[path[kept:length]].add(path[length])
        return Endings(
            len(plain) - kept,
            {start: sorted(following) for start, following in sorted(children.items())},
            {path[kept:]: more for path, more in paths.items()},
        )

    def _completions(self, text: bytes) -> Iterator[bytes]:
        """Yields the rest of each token that could start inside the text and end beyond it."""
        pieces = self._sorted_pieces
        for start in range(len(text)):
            end = text[start:]
            at = bisect_left(pieces, end)
            while at < len(pieces) and pieces[at].startswith(end):
                more = pieces[at].removeprefix(end)
                if more and _is_utf8(more):
                    yield more
                at += 1

    @cached_property
    def _sorted_pieces(self) -> list[bytes]:
        tokens = filter(self._tokenizer.is_text, range(self._tokenizer.size))
        return sorted(map(self._tokenizer.piece, tokens))

    def _spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join(map(self._tokenizer.piece, tokens))


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
