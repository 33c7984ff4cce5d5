"""Computes log-likelihoods and hidden states of given text. A shared prefix is read once."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from driftloop_server.core.backend import Passage
from driftloop_server.core.errors import PromptTooLongError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.models.llama.context import ContextSetup, passes
from driftloop_server.models.llama.endings import EndingFinder, Endings, TokenPath
from driftloop_server.models.llama.layer_watcher import LayerWatcher
from driftloop_server.models.llama.sampler import log_chances
from driftloop_server.models.llama.token_tree import TokenTree, pack_trees, shared_length
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.llama.tree_context import TreeContext

_TREE_ROWS = 1024  # every row's attention steps over all the rows of its tree


class _Tokens(NamedTuple):
    """Holds a passage's tokens. Its continuation begins at the index `start`."""

    tokens: list[int]
    start: int


@dataclass(frozen=True)
class _Text:
    """This is a text to score from its token `first` on, and over all its endings."""

    tokens: TokenPath
    first: int
    endings: Endings = field(compare=False)

    @property
    def settled(self) -> TokenPath:
        return self.tokens[: len(self.tokens) - self.endings.dropped]

    def read_for(self, start: TokenPath) -> list[int]:
        """Returns the tokens to feed, to learn what follows that start of an ending."""
        if self.endings.dropped:
            return [*self.settled, *start]
        return list(self.tokens[:-1])


class Inspector:
    def __init__(
        self, setup: ContextSetup, tokenizer: Tokenizer, endings: EndingFinder, context_tokens: int
    ) -> None:
        self.setup = setup
        self.tokenizer = tokenizer
        self._endings = endings
        self._context_tokens = context_tokens
        self._one_at_a_time = asyncio.Lock()  # each call has a context of its own, while it lasts

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        """Divides the chance of the whole text by that of the context, each over all its endings.

        So a score does not depend on where the tokens happen to split, at either end.
        """
        pairs = []
        for passage in passages:
            pairs.append(self._texts(passage))
            await asyncio.sleep(0)  # finding endings takes long enough to hold up replies
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        chances: dict[_Text, dict[TokenPath, Vector]] = {text: {} for text in texts}
        totals = dict.fromkeys(texts, 0.0)
        readings = [
            (text, start)
            for text in texts
            for start in text.endings.children or [()]
            if text.first < len(text.tokens)
        ]

        def score(context: TreeContext, tree: TokenTree) -> Iterator[None]:
            steps = defaultdict[int, list[tuple[_Text, int]]](list)
            forks = defaultdict[int, list[tuple[_Text, TokenPath]]](list)
            for number, path in tree.paths.items():
                text, start = readings[number]
                if not start:
                    for at in range(text.first, len(text.settled)):
                        steps[path[at - 1]].append((text, text.tokens[at]))
                if text.endings.dropped:
                    forks[path[-1]].append((text, start))
            for rows in context.read(tree, steps.keys() | forks.keys()):
                for row, logits in rows.items():
                    asked = [[token for _, token in steps[row]]]
                    asked += [list(text.endings.children[start]) for text, start in forks[row]]
                    found = log_chances(logits, [token for tokens in asked for token in tokens])
                    first, *rest = np.split(found, np.cumsum(list(map(len, asked)))[:-1])
                    for (text, _), chance in zip(steps[row], first, strict=True):
                        totals[text] += chance
                    for (text, start), following in zip(forks[row], rest, strict=True):
                        chances[text][start] = following
                yield

        await self.read_trees([text.read_for(start) for text, start in readings], score)
        whole = {text: totals[text] + _chance_of_any(text.endings, chances[text]) for text in texts}
        scores = np.array([whole[text] - whole[context] for context, text in pairs])
        require_finite(scores)
        return scores

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        measured = list(map(self._tokens, passages))
        watcher = LayerWatcher(self.setup)
        means = np.zeros((len(passages), *watcher.shape), np.float32)

        def pool(context: TreeContext, tree: TokenTree) -> Iterator[None]:
            shares = defaultdict[int, list[tuple[int, float]]](list)
            for number, path in tree.paths.items():
                continuation = path[measured[number].start :]
                for row in continuation:
                    shares[row].append((number, 1 / len(continuation)))
            # The last layer is computed only for the rows that are outputs.
            for rows in context.read(tree, range(len(tree.tokens))):
                for row, states in zip(rows, watcher.taken(len(rows)), strict=True):
                    for number, share in shares[row]:
                        means[number] += share * states
                yield

        await self.read_trees([passage.tokens for passage in measured], pool, watcher.callback)
        require_finite(means)
        return means

    def close(self) -> None:
        """Waits for the last pass of a call that was cancelled."""
        passes.submit(lambda: None).result()

    async def read_trees(
        self,
        sequences: Sequence[list[int]],
        take: Callable[[TreeContext, TokenTree], Iterator[None]],
        watcher: object = None,
    ) -> None:
        """Arranges the sequences as trees, and runs `take` on each.

        `take` yields after each pass, so that replies get their turns and a call can end.
        """
        longest = max(map(len, sequences), default=0)
        self._require_room(longest)
        context = TreeContext(self.setup, max(_TREE_ROWS, longest), watcher)
        trees = pack_trees(sequences, rows=_TREE_ROWS, paths=context.paths)
        work = (True for tree in trees for _ in take(context, tree))
        async with self._one_at_a_time:
            try:
                await asyncio.wrap_future(passes.submit(context.open))
                while await asyncio.wrap_future(passes.submit(next, work, False)):
                    pass
            finally:
                passes.submit(context.close)

    def _texts(self, passage: Passage) -> tuple[_Text, _Text]:
        """Returns the context and the whole text, both scored from where they may part."""
        whole, shared = self._tokens(passage)
        both = self.tokenizer.plain_tokens(passage.context), whole
        endings = list(map(self._endings.find_endings, both))
        first = min(shared, *(len(t) - e.dropped for t, e in zip(both, endings, strict=True)))
        return _Text(tuple(both[0]), first, endings[0]), _Text(tuple(whole), first, endings[1])

    def _tokens(self, passage: Passage) -> _Tokens:
        """Tokenizes a passage. A token that spans the border belongs to the continuation."""
        tokens = self.tokenizer.plain_tokens(passage.context + passage.continuation)
        self._require_room(len(tokens))
        start = shared_length(self.tokenizer.plain_tokens(passage.context), tokens)
        if not 0 < start < len(tokens):
            raise ValueError("a passage needs a token of context and one of continuation")
        return _Tokens(tokens, start)

    def _require_room(self, tokens: int) -> None:
        if tokens > self._context_tokens:
            raise PromptTooLongError(
                f"a passage of {tokens} tokens does not fit the context of "
                f"{self._context_tokens}. Raise --context"
            )


def _chance_of_any(
    endings: Endings, chances: Mapping[TokenPath, Vector], start: TokenPath = ()
) -> float:
    """Returns the log-probability that one of the endings follows `start`."""
    if start not in endings.children:
        return 0.0
    rest = [_chance_of_any(endings, chances, (*start, token)) for token in endings.children[start]]
    return float(np.logaddexp.reduce(chances[start] + rest))


def require_finite(values: Vector | States) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError("the model's outputs are not finite")
