"""Generates groups of four tasks that differ in one operation, so each nearly matches the others.

All four are offered the same four outputs, each of which is right once. So whatever ignores the
function, such as a liking for short outputs or for the first, scores exactly chance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.limits import require_within
from driftloop_server.core.task import Task
from driftloop_server.experiments.probes.views import View, write_views
from driftloop_server.tasks.composition import Stage, output_of, task_of, tests_of
from driftloop_server.tasks.generator import MAX_OPERATIONS, random_numbers, random_stages
from driftloop_server.tasks.operations import AGGREGATES, TRANSFORMS

GROUP_SIZE = 4
_MAX_REJECTIONS = 300  # in a row, which only happens when nearly every composition is used
_SHORTEST_INPUT = 3


@dataclass(frozen=True)
class ProbeItem:
    task: Task
    views: dict[View, str]
    output: str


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
    if not 1 <= operations <= MAX_OPERATIONS:
        raise BadRequestError(f"`operations` must be from 1 to {MAX_OPERATIONS}")
    random = Random(seed)
    inputs = [random_numbers(random) for _ in range(60)]
    used: set[frozenset[str]] = set()
    groups: list[Group] = []
    while len(groups) * GROUP_SIZE < count:
        tries = (_group(random, operations, inputs, used) for _ in range(_MAX_REJECTIONS))
        if (group := next(filter(None, tries), None)) is None:
            found = len(groups) * GROUP_SIZE
            raise BadRequestError(f"only {found} different items were found. Allow more operations")
        groups.append(group)
    return groups


def _group(
    random: Random, operations: int, inputs: list[list[int]], used: set[frozenset[str]]
) -> Group | None:
    members = []
    for stages in _variants(random, random_stages(random, operations)):
        if _composition(stages) not in used and (tests := tests_of(stages, inputs)):
            members.append((stages, tests))
        if len(members) == GROUP_SIZE:
            break
    else:
        return None
    random.shuffle(members)
    for numbers in sorted((random_numbers(random) for _ in range(40)), key=len):
        outputs = [output_of(stages, numbers) for stages, _ in members]
        is_telling = len(set(map(repr, outputs))) == GROUP_SIZE and not {"None", "[]"} & {
            *map(repr, outputs)
        }
        if is_telling and len(numbers) >= _SHORTEST_INPUT:
            break
    else:
        return None
    items = []
    for (stages, tests), output in zip(members, outputs, strict=True):
        used.add(_composition(stages))
        views = write_views(stages)
        items.append(ProbeItem(task_of(stages, views[View.TEXT], tests), views, repr(output)))
    return Group(repr(numbers), items)


def _variants(random: Random, stages: list[Stage]) -> Iterator[list[Stage]]:
    """Yields the stages with the operation in one place replaced, first by those of its kind."""
    changed = stages[place := random.randrange(len(stages))].operation
    kept = [stage.operation for stage in stages if stage.operation is not changed]
    pool = AGGREGATES if changed in AGGREGATES else TRANSFORMS
    others = [other for other in random.sample(pool, len(pool)) if other not in kept]
    for operation in sorted(others, key=lambda other: other.features[0] != changed.features[0]):
        stage = Stage(operation, random.choice(operation.parameters))
        yield [*stages[:place], stage, *stages[place + 1 :]]


def _composition(stages: Sequence[Stage]) -> frozenset[str]:
    return frozenset(stage.operation.name for stage in stages)
