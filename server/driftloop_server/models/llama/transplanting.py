"""Moves hidden states from donors into receivers, and scores the receivers' answers.

A donor is read once for all layers. The transplants into one receiver branch from its prompt, so
each costs one row, and one more for each start that two of the answers share.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from driftloop_server.core.protocols import States, Vector
from driftloop_server.core.transplants import Donor, Receiver, TransplantScores
from driftloop_server.models.llama.inspector import Inspector, require_finite
from driftloop_server.models.llama.layer_watcher import LayerWatcher, LayerWriter
from driftloop_server.models.llama.sampler import log_chances
from driftloop_server.models.llama.token_tree import TokenTree, shared_length
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.llama.tree_context import TreeContext

# For each start that answers share, the number of each such answer and its next token.
_Forks = dict[tuple[int, ...], dict[int, int]]


class _Graft(NamedTuple):
    """A graft is one donor's state in one receiver, after the layer at `place` among its own."""

    receiver: int
    donor: int
    place: int


async def transplant(
    inspector: Inspector, donors: Sequence[Donor], receivers: Sequence[Receiver]
) -> TransplantScores:
    tokens = [list(map(inspector.tokenizer.plain_tokens, prompts)) for prompts in donors]
    layers = sorted({layer for receiver in receivers for layer in receiver.layers})
    states = await _read_donors(inspector, tokens, layers)
    scores = await _score_receivers(inspector, receivers, states)
    for of_receiver in scores:
        require_finite(of_receiver)
    return TransplantScores(scores, [len(prompts[0]) for prompts in tokens])


async def _read_donors(
    inspector: Inspector, donors: Sequence[Sequence[list[int]]], layers: Sequence[int]
) -> list[dict[int, States]]:
    """Returns each donor's state after each layer."""
    prompts = [prompt for donor in donors for prompt in donor]
    watcher = LayerWatcher(inspector.setup, layers)
    states = np.zeros((len(prompts), *watcher.shape), np.float32)

    def take(context: TreeContext, tree: TokenTree) -> Iterator[None]:
        passes: list[range] = []
        for _ in context.read(tree, (), passes.append):
            rows = passes.pop()
            taken = watcher.taken(len(rows))
            for number, path in tree.paths.items():
                if path[-1] in rows:
                    states[number] = taken[path[-1] - rows.start]
            yield

    await inspector.read_trees(prompts, take, watcher.callback)
    ends = np.cumsum(list(map(len, donors)))
    return [dict(zip(layers, own.mean(axis=0), strict=True)) for own in np.split(states, ends[:-1])]


async def _score_receivers(
    inspector: Inspector, receivers: Sequence[Receiver], states: Sequence[dict[int, States]]
) -> list[Vector]:
    tokenizer = inspector.tokenizer
    prompts = [tokenizer.plain_tokens(receiver.prompt) for receiver in receivers]
    forks = [_find_forks(tokenizer, receiver.answers) for receiver in receivers]
    scores = [np.zeros((len(states), len(each.layers), len(each.answers))) for each in receivers]
    grafts = [
        _Graft(number, donor, place)
        for number, receiver in enumerate(receivers)
        for donor, place in product(range(len(states)), range(len(receiver.layers)))
    ]
    readings: list[tuple[_Graft, tuple[int, ...]]] = []
    sequences = []
    for mark, graft in enumerate(grafts, start=1):
        *before, last = prompts[graft.receiver]
        for start in forks[graft.receiver]:
            readings.append((graft, start))
            # A token past the vocabulary keeps the tree from merging the rows of two grafts.
            sequences.append([*before, last + mark * tokenizer.size, *start])
    writer = LayerWriter(inspector.setup, list(states[0]))

    def take(context: TreeContext, tree: TokenTree) -> Iterator[None]:
        ending_at = {path[-1]: readings[number] for number, path in tree.paths.items()}
        passes: list[range] = []

        def begin_pass(rows: range) -> None:
            passes.append(rows)
            written = {}
            for row in rows:
                if mark := tree.tokens[row] // tokenizer.size:
                    graft = grafts[mark - 1]
                    layer = receivers[graft.receiver].layers[graft.place]
                    written[layer, row - rows.start] = states[graft.donor][layer]
            writer.begin_pass(written)

        unmarked = replace(tree, tokens=[token % tokenizer.size for token in tree.tokens])
        for outputs in context.read(unmarked, ending_at, begin_pass):
            writer.end_pass(len(passes.pop()))
            for row, logits in outputs.items():
                graft, start = ending_at[row]
                following = forks[graft.receiver][start]
                chances = log_chances(logits, list(following.values()))
                scores[graft.receiver][graft.donor, graft.place, list(following)] += chances
            yield

    await inspector.read_trees(sequences, take, writer.callback)
    return scores


def _find_forks(tokenizer: Tokenizer, answers: Sequence[str]) -> _Forks:
    # Alone, SentencePiece would begin an answer with a space.
    line_end = tokenizer.tokens("\n")
    on_new_lines = [tokenizer.tokens(f"\n{answer}") for answer in answers]
    paths = [tokens[shared_length(line_end, tokens) :] for tokens in on_new_lines]
    forks = defaultdict[tuple[int, ...], dict[int, int]](dict)
    for number, path in enumerate(paths):
        rivals = (*paths[:number], *paths[number + 1 :])
        shared = max(shared_length(path, rival) for rival in rivals)
        for place, token in enumerate(path[: shared + 1]):
            forks[tuple(path[:place])][number] = token
    return forks
