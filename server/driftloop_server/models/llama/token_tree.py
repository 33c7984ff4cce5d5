"""Arranges sequences of tokens as a tree, in which a shared prefix has one row for each token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq


@dataclass
class TokenTree:
    """A token tree lists each row after the rows before it on its path.

    `paths` maps a sequence's number to its rows.
    """

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


def pack_trees(sequences: Sequence[list[int]], *, rows: int, paths: int) -> Iterator[TokenTree]:
    """Packs the sequences into trees. Only a tree of one sequence has more rows than `rows`."""
    tree = TokenTree()
    previous: list[int] = []
    path: list[int] = []
    for number in sorted(range(len(sequences)), key=sequences.__getitem__):
        tokens = sequences[number]
        shared = shared_length(previous, tokens)
        is_full = len(tree.paths) == paths or len(tree.tokens) + len(tokens) - shared > rows
        if tree.paths and is_full:
            yield tree
            tree = TokenTree()
            shared = 0
        start = len(tree.tokens)
        tree.tokens += tokens[shared:]
        tree.positions += range(shared, len(tokens))
        path = [*path[:shared], *range(start, len(tree.tokens))]
        tree.paths[number] = path
        previous = tokens
    if tree.paths:
        yield tree


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))
