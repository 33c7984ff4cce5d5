"""Defines an operation, which is one step of a generated function, in words and in code."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, partial, reduce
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

# Each edit of an expression loses one facet.
_OTHER_COMPARISON = {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > "}
_TWO_CASES = re.compile(r"^([^\[(]+) if .+ else ([^\])]+|str\(.+\))$")
_REPLACING = re.compile(r"(\.replace\([^,]+, (?:[^,()]|\(\))+)\)")
_TRIMMING = re.compile(r"\.(?:remove(?:pre|suf)fix|[lr]strip)\((\{k!r\})\)")
_LOSING_EDITS: Sequence[tuple[str, Callable[[str], str]]] = (
    ("boundaries", partial(re.sub, " [<>]=? ", lambda found: _OTHER_COMPARISON[found[0]])),
    ("rounding", partial(re.sub, " // ", " / ")),
    ("every occurrence", partial(_REPLACING.sub, r"\1, 1)")),
    ("one end only", partial(_TRIMMING.sub, r".replace(\1, '')")),
    ("branches", partial(_TWO_CASES.sub, r"\2")),
    ("branches", partial(_TWO_CASES.sub, r"\1")),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    """In an operation's words and code, `{a}` and `{b}` are operands and `{k}` is a parameter.

    The tables in `operations/` have these fields. There, `signature` gives `takes` and `gives`,
    `range` may give the first and last of the `parameters`, and `on_each` says that the operation
    is also applied to each item of a list.

    Attributes:
        phrase: The result as a noun phrase. For a condition, what is then true of the operand.
        instruction: The same as a command. By default, "find" and the phrase.
        expression: Python as it is commonly written. It gives the tests' expected values, which
            the other forms and languages are checked against.
        functional: Python with `map`, `filter` or `reduce`. By default, a lambda.
        loop: Statements that assign to `{r}`. By default, an assignment of `expression`.
        settled: Python in `a`, `b` and `k` that is false where the words leave the result open, as
            for a tie or the remainder of a negative number. No test holds such a case.
        allows_empty: Whether the words settle the result for an empty string or collection.
        inputs: Python that turns random operands into ones on which the operation shows. It can
            call the functions of `inputs.py` named `pick`, `word` and `parts`.
    """

    name: str
    takes: tuple[ValueKind, ...]
    gives: ValueKind
    phrase: str
    instruction: str
    expression: str
    parameters: Sequence[Parameter] = ()
    functional: str = ""
    loop: str = ""
    settled: str = ""
    allows_empty: bool = False
    inputs: str = ""

    @property
    def precondition(self) -> str:
        """Returns Python in `a`, `b` and `k` that is true where the words settle the result."""
        operands = zip("ab", self.takes, strict=False)
        filled = [name for name, kind in operands if kind is not NUMBER and not self.allows_empty]
        return " and ".join(filter(None, [*filled, self.settled])) or "True"

    @cached_property
    def apply(self) -> Callable[[Any, Any, Any], Any]:
        """This takes `a`, `b` and `k`, and returns the result, or None if that is left open."""
        expression = self.expression.replace("{k!r}", "{k}").format(a="a", b="b", k="k")
        return compile_function(f"({expression}) if {self.precondition} else None")

    @cached_property
    def near_misses(self) -> list[tuple[str, "Operation"]]:
        """This lists each facet that the operation has, with an operation that has lost it."""
        edited = ((facet, edit(self.expression)) for facet, edit in _LOSING_EDITS)
        return [
            (facet, replace(self, expression=expression))
            for facet, expression in edited
            if expression != self.expression
        ]


def compile_function(expression: str, parameters: str = "a, b, k") -> Callable[..., Any]:
    """Compiles an expression from this package's own tables. No other source may come here."""
    scope = {"reduce": reduce, "gcd": math.gcd, "lcm": math.lcm}
    function: Callable[..., Any] = eval(f"lambda {parameters}: ({expression})", scope)
    return function
