"""Defines an operation, which is one step of a generated function, in words and in code."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any

Parameter = int | str


class ValueKind(Enum):
    """A kind is a type of value, with the words for it and the names of arguments that have it."""

    NUMBER = "an integer", ("n", "m")
    TEXT = "a string", ("text", "label")
    LIST = "a list of integers", ("numbers", "others")
    WORDS = "a list of strings", ("words",)
    DICTIONARY = "a dictionary from strings to integers", ("counts", "extra")
    PAIRS = "a list of pairs of integers", ("pairs",)
    TRUTH = "true or false", ()

    def __init__(self, description: str, names: tuple[str, ...]) -> None:
        self.description = description
        self.names = names


NUMBER, TEXT, LIST, WORDS, DICTIONARY, PAIRS, TRUTH = ValueKind


class UnsettledError(Exception):
    """The operation's words leave this case open, so no test may hold it."""


@dataclass(frozen=True, eq=False)
class Operation:
    """In an operation's words and code, `{a}` and `{b}` are operands and `{k}` is a parameter.

    Attributes:
        phrase: The result as a noun phrase. For a condition, what is then true of the operand.
        instruction: The same as a command.
        expression: Python as it is commonly written, with comprehensions.
        apply: It takes the operands and any parameter, and gives the expected value. It is written
            apart from the code, so that a mistake in either shows as a failing reference.
        functional: Python with `map`, `filter` or `reduce`. By default, a lambda.
        loop: Statements that assign to `{r}`. By default, an assignment of `expression`.
    """

    name: str
    takes: tuple[ValueKind, ...]
    gives: ValueKind
    phrase: str
    instruction: str
    expression: str
    apply: Callable[..., Any]
    parameters: Sequence[Parameter] = ()
    _: KW_ONLY
    functional: str = ""
    loop: str = ""


def require(is_settled: object) -> None:
    if not is_settled:
        raise UnsettledError


def natural(number: int) -> int:
    """Leaves out negative numbers, whose digits, quotients and remainders are a convention."""
    require(number >= 0)
    return number


def longer_than(count: int, items: Any) -> Any:
    require(len(items) > count)
    return items


def without_ties(items: Any, key: Callable[[Any], Any]) -> list[Any]:
    """Sorts the items, and leaves out any case in which two of them tie."""
    require(len(set(map(key, items))) == len(items))
    return sorted(items, key=key)


def collecting(item: str, each: str, condition: str = "") -> str:
    """Returns a loop that appends `item` for `each`, such as "v in {a}"."""
    return accumulating("[]", each, f"{{r}}.append({item})", condition)


def accumulating(start: str, each: str, update: str, condition: str = "") -> str:
    """Returns a loop that begins with `start` and runs the statement `update`."""
    body = f"if {condition}:\n        {update}" if condition else update
    return f"{{r}} = {start}\nfor {each}:\n    {body}"
