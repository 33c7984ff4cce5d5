"""Generates the functions that a model is measured on, in groups of four with the same tokens.

A group has three operations in two orders, and two of their numbers either way round.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from random import Random

from driftloop_server.tasks.generator.function import Arguments
from driftloop_server.tasks.generator.inputs import random_arguments
from driftloop_server.tasks.generator.operation import LIST
from driftloop_server.tasks.generator.pipelines import (
    DEFAULT_OPERATIONS,
    LONGEST_LIST,
    TRANSFORMS,
    Stage,
    join_stages,
    random_stage,
)
from driftloop_server.tasks.generator.splits import Split, assign_split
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
        return {str(stage) for stage in self.stages if stage.k is not None}


def held_out_items(count: int, seed: int) -> list[HeldOutItem]:
    """Returns at least `count` items, group after group. All four of a group behave differently."""
    random = Random(f"held out {seed}")
    items: list[HeldOutItem] = []
    inputs = [random_arguments(random, [LIST], LONGEST_LIST) for _ in range(20)]
    while len(items) < count:
        stages = [
            random_stage(random, operation)
            for operation in random.sample(TRANSFORMS, DEFAULT_OPERATIONS)
        ]
        if assign_split(composition_name(stages)) is not Split.HELD_OUT:
            continue
        group = list(_variants(stages, random))
        if _count_behaviours(group, inputs) == GROUP_SIZE:
            choose = cache(random.choice)  # so that the group shares its wordings
            items += (HeldOutItem(v, make_function(v, choose)) for v in group)
    return items


def _count_behaviours(group: Sequence[Sequence[Stage]], inputs: Sequence[Arguments]) -> int:
    """Counts the functions that differ, on the inputs for which each of them has a result."""
    functions = list(map(join_stages, group))
    results = ([function.result(given) for function in functions] for given in inputs)
    settled = [each for each in results if None not in each]
    return len(set(map(repr, zip(*settled, strict=True))))


def _variants(stages: list[Stage], random: Random) -> Iterator[list[Stage]]:
    """Yields the group, or nothing if the first two operations cannot exchange their numbers."""
    first, second, *rest = stages
    exchanged = [Stage(first.operation, second.k), Stage(second.operation, first.k)]
    if all(s.k in s.operation.parameters for s in exchanged):
        for order in random.sample(list(permutations(range(len(stages)))), 2):
            yield from ([each[at] for at in order] for each in (stages, exchanged + rest))
