"""Draws the arguments on which generated functions are tried."""

from collections.abc import Callable, Sequence
from functools import cache
from random import Random
from typing import Any

from driftloop_server.tasks.generator.function import Arguments, OperationUse
from driftloop_server.tasks.generator.operation import ValueKind, compile_function
from driftloop_server.tasks.generator.operations import EASY

_FIXED_INPUTS = 28
_WORDS = """
    ant bag cat dog egg fox hat oak owl pen sun toy bear boat door fern frog goat kite lamp moon
    pear rain road rope star tree wolf apple beach bread cloud grape horse lemon otter plant river
    robot stone tiger water banana basket carrot forest garden letter orange pepper rocket silver
    teapot tomato blanket feather lantern monster rainbow
""".split()  # noqa: SIM905
# These are for operations that need a long word, or one with a certain letter.
_MORE_WORDS = """
    bubble cactus circus hammer kiwi ladder middle mirror puddle rabbit scissors summer tulip
    umbrella dinosaur elephant mountain sandwich butterfly chocolate pineapple telescope basketball
    lighthouse strawberry watermelon caterpillar grasshopper countryside hummingbird
    refrigerator thunderstorm kindergarten encyclopedia hippopotamus neighbourhood
    granddaughter international understanding extraordinary transportation superintendent
    photosynthesis responsibility congratulations
""".split()  # noqa: SIM905


def random_arguments(random: Random, kinds: Sequence[ValueKind], longest: int) -> Arguments:
    """`longest` is the most items in a list. Two lists have the same length."""
    length = random.randint(max(3, longest - 3), longest)
    return tuple(_value(random, kind, length) for kind in kinds)


def fit_arguments(random: Random, arguments: Arguments, use: OperationUse) -> Arguments:
    """Changes the first arguments, which are the use's operands, so that its operation shows."""

    def word(part: str = "", length: int = 0) -> str:
        return random.choice(_words_with(part, length))

    def parts(separator: str) -> str:
        return separator.join(random.sample(_WORDS[:28], random.randint(2, 3)))

    if not use.operation.inputs:
        return arguments
    count = len(use.operands)
    fit = _compile_inputs(use.operation.inputs)
    made = fit(arguments[0], arguments[count - 1], use.k, random.choice, word, parts)
    return (*(made if count > 1 else [made]), *arguments[count:])


@cache
def fixed_inputs(kinds: tuple[ValueKind, ...]) -> list[Arguments]:
    """Returns random inputs, and one on which each easy operation shows with each parameter."""
    random = Random(0)
    inputs = [random_arguments(random, kinds, longest=4 + n % 7) for n in range(_FIXED_INPUTS)]
    for operation in (each for each in EASY if each.takes == kinds and each.inputs):
        for k in operation.parameters:
            use = OperationUse(operation, tuple(range(len(kinds))), k)
            inputs.append(fit_arguments(random, random_arguments(random, kinds, 4), use))
    return list({repr(each): each for each in inputs}.values())


@cache
def _compile_inputs(expression: str) -> Callable[..., Any]:
    return compile_function(expression, "a, b, k, pick, word, parts")


@cache
def _words_with(part: str, length: int) -> list[str]:
    """Returns the shortest words that have the part and at least that length."""
    fitting = (word for word in (*_WORDS, *_MORE_WORDS) if part in word and len(word) >= length)
    longest = length + 2 if length else 8
    return [word for word in fitting if len(word) <= longest]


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
