"""Draws the arguments on which generated functions are tried."""

from collections.abc import Sequence
from random import Random
from typing import Any

from driftloop_server.tasks.graded.function import Arguments
from driftloop_server.tasks.graded.operation import ValueKind

_WORDS = """
    ant bag cat dog egg fox hat oak owl pen sun toy bear boat door fern frog goat kite lamp moon
    pear rain road rope star tree wolf apple beach bread cloud grape horse lemon otter plant river
    robot stone tiger water banana basket carrot forest garden letter orange pepper rocket silver
    teapot tomato blanket feather lantern monster rainbow
""".split()  # noqa: SIM905


def random_arguments(random: Random, kinds: Sequence[ValueKind], longest: int) -> Arguments:
    """`longest` is the most items in a list. Two lists have the same length."""
    length = random.randint(max(3, longest - 3), longest)
    return tuple(_value(random, kind, length) for kind in kinds)


def _value(random: Random, kind: ValueKind, length: int) -> Any:
    few = min(length - 1, 5)
    match kind:
        case ValueKind.NUMBER:
            return random.randint(1, 20)
        case ValueKind.TEXT:
            return random.choice(_WORDS)
        case ValueKind.LIST:  # from a small pool, so that numbers repeat
            return random.choices(random.sample(range(-4, 21), 2 * length), k=length)
        case ValueKind.WORDS:
            return random.sample(_WORDS, few)
        case ValueKind.DICTIONARY:
            return {key: random.randint(1, 20) for key in random.sample(_WORDS[:12], few)}
    return [(random.randint(0, 12), random.randint(0, 12)) for _ in range(few)]
