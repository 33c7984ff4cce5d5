"""Reads what a function asks of its arguments, from its docstring and its parameters' names."""

import ast
import datetime
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import Any

from driftloop_server.languages.python.literals import read_literal
from driftloop_server.languages.python.syntax import Function, list_names, parse

_BOUNDS = (
    "lo:hi low:high lower:upper min:max minimum:maximum lb:ub floor:ceil floor:ceiling least:most "
    "smallest:largest since:until earliest:latest"
)
# These may be the ends of a range, or just two values that a function sets against each other.
_ENDS = "start:end start:stop begin:end first:last"
_SPEAKS_OF_A_RANGE = re.compile(
    r"(?i)\b(range|interval|inclusive|exclusive|numbers|integers|primes|values|items|elements)\b"
)
_ALLOWS_EITHER_ORDER = re.compile(
    r"(?i)\b(down|back|revers|descend|negative|fall|change|differen|distance|gap"
    r"|(any|either) order)"
)
_QUALITIES: dict[str, Callable[[Any], bool]] = {
    "odd": lambda n: operator.index(n) % 2 == 1,
    "even": lambda n: operator.index(n) % 2 == 0,
    "(?:strictly )?positive": lambda n: n > 0,
    "negative": lambda n: n < 0,
    "(?:non-?|not |never )negative": lambda n: n >= 0,
    "(?:non-?|not |never )zero": lambda n: n != 0,
    "(?:non-?|not |never )empty": lambda items: len(items) > 0,
    "power of (?:two|2)": lambda n: n > 0 and n & (n - 1) == 0,
    "lower-? ?case": lambda text: text == text.lower(),
    "upper-? ?case": lambda text: text == text.upper(),
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=|at most|(?:not|no) (?:greater|more|larger) than|not exceed|less than or equal to": (
        operator.le
    ),
    ">=|at least|(?:not|no) (?:less|smaller) than|greater than or equal to": operator.ge,
    "<|(?:less|smaller) than|below": operator.lt,
    ">|(?:greater|more|larger) than|above": operator.gt,
    "!=": operator.ne,
    "(?:of )?the same length as|as long as": lambda a, b: len(a) == len(b),
}
_NUMBER = r"-?\d+(?:\.\d+)?"
_DEMANDS = re.compile(r"\b(must|should|has to|needs to|assum|requir|precondition|guarantee)", re.I)
_TELLS_CASES_APART = re.compile(
    r"\b(if|whether|when|where|unless|otherwise|else|while|until)\b", re.I
)
_VERB = r"(?:(?:is|are|must|should|has to|needs to|assumed to|guaranteed to|always|be|have) )*"
_ENDS_IN_A_VERB_OF_RESULT = re.compile(r"(?i)\b(return|give|make|produce|yield)s? (back )?$")
_NO_BOUND = re.compile(r"base|radix|source|target|src|dst|old|new|unit")


@dataclass(frozen=True)
class Condition:
    """A condition is on `operands`, which are parameters or numbers.

    It `is_demanded` if the docstring says that it must hold, and is otherwise only likely.
    """

    holds: Callable[..., bool]
    operands: tuple[str, ...]
    is_demanded: bool = False

    def is_broken_by(self, arguments: Mapping[str, Any]) -> bool:
        """Says no if an argument is unknown, or is of a type that the condition is not about."""
        with suppress(KeyError, TypeError, AttributeError):
            values = [
                float(each) if re.fullmatch(_NUMBER, each) else arguments[each]
                for each in self.operands
            ]
            return not self.holds(*values)
        return False


def conditions_on(function: Function, text: str) -> list[Condition]:
    given = function.args
    names = [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
    if not names:
        return []
    found = list(_bounds(function, names, text))
    for sentence in _sentences(text, names):
        if not _TELLS_CASES_APART.search(sentence):
            found += _stated(sentence, names)
    return found


def _sentences(text: str, names: list[str]) -> list[str]:
    """Splits the text, and rewrites an entry of a list of parameters as a sentence."""
    entry = rf"(?m)^\s*(?::param (?:\w+ )?|[-*] )?({'|'.join(names)})(?: \(.*?\))? ?(?::|--|-)\s"
    text = re.sub(entry, r". \1 is ", re.sub(r"[`*](?=\w)|(?<=\w)[`*]|`", "", text))
    text = text.replace("not be ", "be not ").replace("cannot ", "must not ")
    return [" ".join(each.split()) for each in re.split(r"[.;:](?:\s|$)|\n\s*\n", text)]


def _stated(sentence: str, names: list[str]) -> Iterator[Condition]:
    name = "|".join(names)
    is_demanded = bool(_DEMANDS.search(sentence))
    subject = rf"\b({name})(?: is [^,]*,| is [^,]*? (?:that|which))? "
    operand = rf"({name}|{_NUMBER})(?!\w| ?[-+*/^(])"
    for words, holds in _QUALITIES.items():
        quality = rf"(?i:{words})\b"
        for found in re.finditer(rf"{subject}{_VERB}(?i:an? )?{quality}", sentence):
            # "n is odd" is a demand if it is all that a sentence says.
            yield Condition(holds, (found[1],), is_demanded or found[0] == sentence)
        for found in re.finditer(rf"\b(?i:an?|the|for) {quality} (?:\w+ )?({name})\b", sentence):
            # "Return an uppercase s" describes the result, and not the argument.
            if not _ENDS_IN_A_VERB_OF_RESULT.search(sentence, 0, found.start()):
                yield Condition(holds, (found[1],), is_demanded)
    for words, compare in _COMPARISONS.items():
        pattern = rf"(?<![\w.])(?<![-+*/%] )(?={operand} ?{_VERB}(?:{words}) ?{operand})"
        for found in re.finditer(pattern, sentence):
            yield Condition(compare, found.groups(), is_demanded)
    between = rf"{subject}{_VERB}(?:an? \w+ )?(?:between|from) {operand} (?:and|to) {operand}"
    for found in re.finditer(between, sentence):
        yield Condition(lambda x, low, high: low <= x <= high, found.groups(), is_demanded)
    for found in re.finditer(rf"\b({name}) and ({name}) {_VERB}.{{0,7}}same length", sentence):
        yield Condition(lambda a, b: len(a) == len(b), found.groups(), is_demanded)


def _bounds(function: Function, names: list[str], text: str) -> Iterator[Condition]:
    """Yields that the lower end of a range is not above its upper end."""
    code = ast.unparse(function)
    text = " ".join(re.sub(r"[`*]", "", text).split())
    allows_either_order = bool(_ALLOWS_EITHER_ORDER.search(text))
    # "Between a and b" is a range if it holds something: a third argument, or what the text names.
    has_contents = len(names) > 2 or bool(_SPEAKS_OF_A_RANGE.search(text))
    for low, high in permutations(names, 2):
        told = rf"\b(between {low} and|from {low} (up )?(to|through)) {high}\b|\[{low}, ?{high}[])]"
        is_told = has_contents and re.search(told, text) and not _NO_BOUND.search(low + high)
        is_likely = (is_told or _are_named(low, high, _ENDS)) and not allows_either_order
        is_used = re.search(rf"\b{low} <=? \w+ <=? {high}\b", code)
        if is_likely or is_used or _are_named(low, high, _BOUNDS):
            yield Condition(_are_in_order, (low, high))


def _are_named(low: str, high: str, pairs: str) -> bool:
    words = (pair.split(":") for pair in pairs.split())
    return any(low.replace(lower, upper) == high for lower, upper in words)


def _are_in_order(low: Any, high: Any) -> bool:
    return not isinstance(low, int | float | datetime.date) or bool(low <= high)


def known_arguments(source: str, function: Function) -> dict[str, Any]:
    """Returns by parameter those arguments of a test's first call that its source shows."""
    tree = parse(source)
    given = function.args
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    call = next((each for each in calls if getattr(each.func, "id", "") == "candidate"), None)
    if call is None or any(isinstance(each, ast.Starred) for each in call.args):
        return {}
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    nodes: dict[str, ast.expr | None] = {
        **dict(zip(positional[::-1], given.defaults[::-1], strict=False)),
        **dict(zip((each.arg for each in given.kwonlyargs), given.kw_defaults, strict=True)),
        **dict(zip(positional, call.args, strict=False)),
        **{each.arg: each.value for each in call.keywords if each.arg},
    }
    variables = {ast.unparse(s.targets[0]): s.value for s in tree.body if isinstance(s, ast.Assign)}
    arguments = {}
    for name, node in nodes.items():
        if node is not None:
            with suppress(ValueError, TypeError, OverflowError):
                arguments[name] = _literal_or_date(variables.get(ast.unparse(node), node))
    return arguments


def _literal_or_date(node: ast.expr) -> Any:
    """Raises ValueError for anything else."""
    if value := read_literal(ast.unparse(node)):
        return value.data
    if isinstance(node, ast.Call) and re.search(r"\bdate(time)?$", ast.unparse(node.func)):
        return datetime.datetime(*map(_literal_or_date, node.args))
    raise ValueError("not a literal")


def unvaried_parameters(sources: Iterable[str], function: Function) -> list[str]:
    """Returns the required parameters that it uses, and that have one value in all the tests."""
    given = function.args
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    calls = [known_arguments(source, function) for source in sources]
    used = set().union(*map(list_names, function.body))
    return [
        name
        for name in positional[: len(positional) - len(given.defaults)]
        if name in used
        if all(name in each for each in calls) and len({repr(each[name]) for each in calls}) == 1
    ]
