"""Chooses the rows of the next pass.

A pass has one of two shapes. In a block, every sequence has the same number of rows. llama.cpp then
gives each sequence an attention of its own, over its own cells, so a block may be wide. In a ragged
pass they share one attention, which steps over the cells of all and changes its kernel at 64 rows.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from driftloop_server.models.llama.kernels import Kernels

_BLOCK_LENGTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 60)  # the rows of each sequence


class Offer(NamedTuple):
    """An offer is what one sequence could put in a pass.

    Attributes:
        chances: For each of its rows, the chance that it is of use. That is 1 but for a draft.
        cells: What the sequence holds in the KV cache.
    """

    chances: Sequence[float]
    cells: int


class _Plan(NamedTuple):
    gain: float
    rows: Mapping[int, int]


def plan_pass(offers: Sequence[Offer], kernels: Kernels) -> Mapping[int, int]:
    """Returns how many rows to take of each offer, by its index. Of equals, the first are taken.

    A useful row is worth what it would cost in a pass of one row for each sequence. So prompts
    wait until they make a wider pass than that, and drafts are checked only where they pay.
    """
    width = min(len(offers), kernels.most_rows)
    worth = (kernels.pass_cost + max(width, kernels.tile_rows)) / width
    plans = [_plan_ragged(offers, kernels, worth)]
    if kernels.block_tokens:
        plans += _plan_blocks(offers, kernels, worth)
    return max(plans, key=lambda plan: plan.gain).rows


def _plan_blocks(offers: Sequence[Offer], kernels: Kernels, worth: float) -> Iterator[_Plan]:
    for length in _BLOCK_LENGTHS:
        uses = {
            index: sum(offer.chances[:length])
            for index, offer in enumerate(offers)
            if len(offer.chances) >= length
        }
        best_first = sorted(uses, key=uses.__getitem__, reverse=True)
        fitting = best_first[: kernels.block_tokens // length]
        gains = {
            count: worth * use - kernels.cost(count * length)
            for count, use in enumerate(accumulate(map(uses.__getitem__, fitting)), 1)
            if kernels.padded(count * length) == count * length  # a filler would make it ragged
        }
        if gains:
            count = max(gains, key=gains.__getitem__)
            yield _Plan(gains[count], dict.fromkeys(fitting[:count], length))


def _plan_ragged(offers: Sequence[Offer], kernels: Kernels, worth: float) -> _Plan:
    def ranked(index: int) -> Iterator[tuple[float, bool, int]]:
        for depth, chance in enumerate(offers[index].chances):
            yield -chance, depth > 0, index

    rows = list(islice(heapq.merge(*map(ranked, range(len(offers)))), kernels.pass_tokens))
    taken: set[int] = set()
    use = cells = 0.0
    gains = {}
    for count, (minus_chance, _, index) in enumerate(rows, 1):
        use -= minus_chance
        if index not in taken:
            taken.add(index)
            cells += offers[index].cells
        others_cells = cells - cells / len(taken)
        gains[count] = worth * use - kernels.cost(count) - count * others_cells * kernels.cell_cost
    count = max(gains, key=gains.__getitem__)
    return _Plan(gains[count], Counter(index for _, _, index in rows[:count]))
