"""Generates groups of four tasks that differ in one operation, so each nearly matches the others.

All four are offered the same four outputs, each of which is right once. So whatever ignores the
function, such as a liking for short outputs or for the first, scores exactly chance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from random import Random

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import DEFAULT_LANGUAGE, Task
from driftloop_server.experiments.probes.views import View, write_views
from driftloop_server.languages import language_named
from driftloop_server.tasks.generator.inputs import random_arguments
from driftloop_server.tasks.generator.operation import LIST
from driftloop_server.tasks.generator.pipelines import (
    AGGREGATES,
    LONGEST_LIST,
    TRANSFORMS,
    Stage,
    draft_pipeline,
    find_family,
    make_pipeline_task,
    random_stage,
    random_stages,
    require_length,
)

GROUP_SIZE = 4
_MAX_REJECTIONS = 300  # in a row, which only happens when nearly every composition is used
_TRIED_INPUTS = 40


@dataclass(frozen=True)
class ProbeItem:
    """An item's `features` are its operations and their families."""

    task: Task
    views: dict[View, str]
    output: str
    features: frozenset[str]


@dataclass(frozen=True)
class Group:
    """A group is four items with one input.

    Items 0 and 1 are a minimal pair, and so are 2 and 3.
    """

    input: str
    items: Sequence[ProbeItem]


def rival_place(place: int) -> int:
    return place ^ 1


def generated_groups(count: int, seed: int, operations: int) -> list[Group]:
    """Returns enough groups for `count` items.

    No two items have the same operations, in whatever order.
    """
    require_within("probe_items", count, "the number of items")
    require_length(operations)
    random = Random(seed)
    used: set[frozenset[str]] = set()
    groups: list[Group] = []
    while len(groups) * GROUP_SIZE < count:
        tries = (_group(random, operations, used) for _ in range(_MAX_REJECTIONS))
        if (group := next(filter(None, tries), None)) is None:
            found = len(groups) * GROUP_SIZE
            raise BadRequestError(f"only {found} different items were found. Allow more operations")
        groups.append(group)
    return groups


def _group(random: Random, operations: int, used: set[frozenset[str]]) -> Group | None:
    members = []
    for stages in _variants(random, random_stages(random, operations)):
        if _composition(stages) not in used and (draft := draft_pipeline(stages)):
            members.append((stages, draft))
        if len(members) == GROUP_SIZE:
            break
    else:
        return None
    random.shuffle(members)
    longest = (random.randint(3, LONGEST_LIST) for _ in range(_TRIED_INPUTS))
    inputs = [random_arguments(random, [LIST], each)[0] for each in longest]
    for numbers in sorted(inputs, key=len):
        outputs = [draft.function.result([numbers]) for _, draft in members]
        if len(set(map(repr, outputs)) - {"None", "[]"}) == GROUP_SIZE:
            break
    else:
        return None
    items = []
    for (stages, draft), output in zip(members, outputs, strict=True):
        used.add(_composition(stages))
        task = make_pipeline_task(draft, itemgetter(0), language_named(DEFAULT_LANGUAGE))
        features = _composition(stages) | {find_family(stage.operation) for stage in stages}
        items.append(ProbeItem(task, write_views(stages), repr(output), features))
    return Group(repr(numbers), items)


def _variants(random: Random, stages: list[Stage]) -> Iterator[list[Stage]]:
    """Yields the stages with the operation in one place replaced, first by those of its kind."""
    changed = stages[place := random.randrange(len(stages))].operation
    kept = [stage.operation for stage in stages if stage.operation is not changed]
    pool = AGGREGATES if changed in AGGREGATES else TRANSFORMS
    others = [other for other in random.sample(pool, len(pool)) if other not in kept]
    for operation in sorted(others, key=lambda other: find_family(other) != find_family(changed)):
        yield [*stages[:place], random_stage(random, operation), *stages[place + 1 :]]


def _composition(stages: Sequence[Stage]) -> frozenset[str]:
    return frozenset(stage.operation.name for stage in stages)
