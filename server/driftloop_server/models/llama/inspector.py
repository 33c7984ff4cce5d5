"""Computes log-likelihoods and hidden states of given text. A shared prefix is read once."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from driftloop_server.core.backend import Passage
from driftloop_server.core.errors import PromptTooLongError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.models.llama.context import passes
from driftloop_server.models.llama.layer_watcher import LayerWatcher
from driftloop_server.models.llama.token_tree import TokenTree, shared_length, trees_of
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.llama.tree_context import Setup, TreeContext

_TREE_ROWS = 1024  # every row's attention steps over all the rows of its tree


class _Tokens(NamedTuple):
    """Holds a passage's tokens. Its continuation begins at the index `start`."""

    tokens: list[int]
    start: int


class Inspector:
    def __init__(self, setup: Setup, tokenizer: Tokenizer, context_tokens: int) -> None:
        self._setup, self._tokenizer, self._context_tokens = setup, tokenizer, context_tokens
        self._one_at_a_time = asyncio.Lock()  # each call allocates a context while it runs

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        measured, totals = list(map(self._tokens, passages)), np.zeros(len(passages))

        def score(context: TreeContext, tree: TokenTree) -> Iterator[None]:
            wanted = defaultdict[int, list[tuple[int, int]]](list)
            for number, path in tree.paths.items():
                tokens, start = measured[number]
                for row, token in zip(path[start - 1 :], tokens[start:], strict=True):
                    wanted[row].append((number, token))
            for rows, every_logits in context.read(tree, wanted):
                for row, logits in zip(rows, every_logits, strict=True):
                    best = logits.max()
                    whole = best + np.log(np.exp(logits - best).sum(), dtype=float)
                    for number, token in wanted[row]:
                        totals[number] += logits[token] - whole
                yield

        await self._read([passage.tokens[:-1] for passage in measured], score)
        _require_finite(totals)
        return totals

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        measured, watcher = list(map(self._tokens, passages)), LayerWatcher(self._setup.weights)
        means = np.zeros((len(passages), *watcher.shape), np.float32)

        def pool(context: TreeContext, tree: TokenTree) -> Iterator[None]:
            shares = defaultdict[int, list[tuple[int, float]]](list)
            for number, path in tree.paths.items():
                for row in (continuation := path[measured[number].start :]):
                    shares[row].append((number, 1 / len(continuation)))
            # The last layer is computed only for the rows that are outputs.
            for rows, _ in context.read(tree, range(len(tree.tokens))):
                for row, states in zip(rows, watcher.taken(len(rows)), strict=True):
                    for number, share in shares[row]:
                        means[number] += share * states
                yield

        await self._read([passage.tokens for passage in measured], pool, watcher.callback)
        _require_finite(means)
        return means

    def close(self) -> None:
        """Waits for the last pass of a call that was cancelled."""
        passes.submit(lambda: None).result()

    async def _read(
        self,
        sequences: Sequence[list[int]],
        take: Callable[[TreeContext, TokenTree], Iterator[None]],
        watcher: object = None,
    ) -> None:
        """Arranges the sequences as trees, and runs `take` on each.

        `take` yields after each pass, so that replies get their turns and a call can end.
        """
        context = TreeContext(self._setup, max([_TREE_ROWS, *map(len, sequences)]), watcher)
        trees = trees_of(sequences, rows=_TREE_ROWS, paths=self._setup.paths)
        work = (True for tree in trees for _ in take(context, tree))
        async with self._one_at_a_time:
            try:
                await asyncio.wrap_future(passes.submit(context.open))
                while await asyncio.wrap_future(passes.submit(next, work, False)):
                    pass
            finally:
                passes.submit(context.close)

    def _tokens(self, passage: Passage) -> _Tokens:
        """Tokenizes a passage. A token that spans the border belongs to the continuation."""
        tokens = self._tokenizer.plain_tokens(passage.context + passage.continuation)
        start = shared_length(self._tokenizer.plain_tokens(passage.context), tokens)
        if not 0 < start < len(tokens):
            raise ValueError("a passage needs a token of context and one of continuation")
        if len(tokens) > self._context_tokens:
            raise PromptTooLongError(
                f"a passage of {len(tokens)} tokens does not fit the context of "
                f"{self._context_tokens}. Raise --context"
            )
        return _Tokens(tokens, start)


def _require_finite(values: Vector | States) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError("the model's outputs are not finite")
