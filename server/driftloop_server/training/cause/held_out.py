"""Generates the functions that a model is measured on, in groups of four with the same tokens.

A group has three operations in two orders, and two of their numbers either way round.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations
from random import Random

from driftloop_server.tasks.composition import Stage, output_of, text_of
from driftloop_server.tasks.generator import DEFAULT_OPERATIONS, random_numbers
from driftloop_server.tasks.operations import TRANSFORMS
from driftloop_server.tasks.splits import Split, assign_split
from driftloop_server.training.cause.corpus import TextAndCode, composition_name, make_function

GROUP_SIZE = 4
# For each kind of label, the place of each member's rival, which differs from it in that alone.
RIVALS = {"order": [2, 3, 0, 1], "binding": [1, 0, 3, 2]}


@dataclass(frozen=True)
class HeldOutItem:
    stages: Sequence[Stage]
    function: TextAndCode

    def labels(self, kind: str) -> set[str]:
        """Says which operation is at each step, or else which number each operation takes."""
        if kind == "order":
            return {f"{stage.operation.name} at {at}" for at, stage in enumerate(self.stages)}
        return {str(stage) for stage in self.stages if len(stage.operation.parameters) > 1}


def held_out_items(count: int, seed: int) -> list[HeldOutItem]:
    """Returns at least `count` items, group after group. All four of a group behave differently."""
    random = Random(f"held out {seed}")
    items: list[HeldOutItem] = []
    inputs = [random_numbers(random) for _ in range(20)]
    while len(items) < count:
        stages = [
            Stage(operation, random.choice(operation.parameters))
            for operation in random.sample(TRANSFORMS, DEFAULT_OPERATIONS)
        ]
        if assign_split(composition_name(stages)) is not Split.HELD_OUT:
            continue
        group = list(_variants(stages, random))
        if len({repr([output_of(v, each) for each in inputs]) for v in group}) == GROUP_SIZE:
            choose = cache(random.choice)  # so that the group shares its wordings
            items += (HeldOutItem(v, make_function(v, text_of(v, choose))) for v in group)
    return items


def _variants(stages: list[Stage], random: Random) -> Iterator[list[Stage]]:
    """Yields the group, or nothing if the first two operations cannot exchange their numbers."""
    first, second, *rest = stages
    exchanged = [replace(first, k=second.k), replace(second, k=first.k)]
    if all(s.k in s.operation.parameters and len(s.operation.parameters) > 1 for s in exchanged):
        for order in random.sample(list(permutations(range(len(stages)))), 2):
            yield from ([each[at] for at in order] for each in (stages, exchanged + rest))
