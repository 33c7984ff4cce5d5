"""Grows more tests from a function's examples, or else from its type hints."""

import ast
import copy
import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from driftloop_server.languages.python.literals import read_literal
from driftloop_server.languages.python.syntax import Function, parse
from driftloop_server.own_code.reasons import lacks_inputs
from driftloop_server.own_code.strategies import Hints, Strategy, from_annotation, like

_MOST_TEMPLATES = 40
_FEW_LITERALS = 4
_PLAIN = re.compile(r"[\w ,./:-]{1,20}|.")  # not a format or a pattern
_NO_DEFAULT = ast.Name("no default")


def grown(
    function: Function,
    helpers: Sequence[ast.AST],
    text: str,
    examples: Sequence[str],
    count: int,
    random_seed: int,
) -> list[str]:
    """Returns the source of about `count` tests, each of which calls `candidate`.

    Without examples, it raises NoInputsError unless the type hints say how to call the function.
    """
    trees = [parse(each) for each in examples]
    constants = [
        node.value for each in helpers for node in in_logic(each) if isinstance(node, ast.Constant)
    ]
    code = "\n".join(map(ast.unparse, helpers))
    negative_bounds = [-int(each) for each in re.findall(r"[<>]=? -(\d{1,30})", code)]
    constants += negative_bounds
    hints = Hints(
        numbers=[each for each in constants if type(each) in (int, float) and abs(each) < 1e30],  # type: ignore[misc,arg-type]
        strings=[each for each in constants if isinstance(each, str) and _PLAIN.fullmatch(each)],
        seen=[leaf for tree in trees for _, value in literals(tree) for leaf in _leaves(value)],
        wants_order=bool(re.search(r"\b(sorted|ascending|increasing)\b", text, re.IGNORECASE)),
        minds_signs=bool(negative_bounds or re.search(r" < 0\b|\babs\(", code)),
    )
    options = _options(function, hints)
    stride = max(1, math.ceil(len(trees) / _MOST_TEMPLATES))
    spread = trees[::stride]
    spread += list(_with_iterators(spread, function))
    strategies = [_variations(tree, function, options, hints) for tree in spread]
    if not strategies:
        calls = st.tuples(_required(function, hints), st.fixed_dictionaries({}, optional=options))
        strategies = [
            calls.map(lambda both: f"candidate({', '.join([*both[0], *_keywords(both[1])])})")
        ]
    return drawn(st.one_of(strategies), count, random_seed)


def drawn(strategy: Strategy, count: int, random_seed: int) -> list[str]:
    found: dict[str, None] = {}

    @seed(random_seed)
    @settings(
        max_examples=count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def collect(source: str) -> None:
        found[source] = None

    collect()
    return list(found)


def _variations(
    tree: ast.Module, function: Function, options: dict[str, Strategy], hints: Hints
) -> Strategy:
    """Varies the example's literals, and may add options that its call leaves at their defaults."""
    places = list(literals(tree))
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    calls = _candidate_calls(tree)
    given = {
        name
        for call in calls
        for name in (*names[: len(call.args)], *(each.arg for each in call.keywords))
    }
    markers = {node: ast.Name(f"__place_{number}__") for number, (node, _) in enumerate(places)}

    class Marking(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if calls and node is calls[0]:
                calls[0].keywords.append(ast.keyword(None, ast.Name("__options__")))
            return markers.get(node) or self.generic_visit(node)

    template = ast.unparse(Marking().visit(tree))

    def filled(draw: tuple[tuple[Any, ...], dict[str, Any]]) -> str:
        arguments, keywords = draw

        def write_options(at: re.Match[str]) -> str:
            if not keywords:
                return ""
            return (at[1] or "") + ", ".join(_keywords(keywords))

        source = re.sub(r"(, )?\*\*__options__", write_options, template)
        return re.sub(r"__place_(\d+)__", lambda at: f"({arguments[int(at[1])]!r})", source)

    unused = {name: each for name, each in options.items() if name not in given}
    keywords: Strategy = st.just({}) | st.fixed_dictionaries({}, optional=unused)
    values = [value for _, value in places]
    is_a_story = len(tree.body) > 1 and len(values) > _FEW_LITERALS
    return st.tuples((_vary_some if is_a_story else _vary_each)(values, hints), keywords).map(
        filled
    )


def _vary_each(values: list[Any], hints: Hints) -> Strategy:
    if len(values) == 1:
        return st.tuples(like(values[0], hints))
    return st.tuples(*(st.just(value) | like(value, hints) for value in values))


def _vary_some(values: list[Any], hints: Hints) -> Strategy:
    """Changes a few, since calls that lead up to one another share their keys and the like."""

    @cache
    def change_at(place: int) -> Strategy:
        return st.tuples(st.just(place), like(values[place], hints))

    # The last are the arguments of the call that is tested.
    places = st.sampled_from(range(len(values))) | st.sampled_from(range(len(values))[-2:])
    changes = st.lists(places.flatmap(change_at), min_size=1, max_size=3).map(dict)
    return changes.map(lambda new: [new.get(*each) for each in enumerate(values)])


def _with_iterators(trees: Sequence[ast.Module], function: Function) -> Iterator[ast.Module]:
    """Yields some examples again with an iterator for a collection, if the function expects one."""
    code = ast.unparse(function)
    for place, (parameter, _, _) in enumerate(_parameters(function)):
        name = parameter.arg
        is_checked = re.search(
            rf"\b(iter|hasattr|isinstance)\({name}\b|except \(?(Type|Attribute)Error", code
        )
        if not (name.startswith("iter") or (name.startswith("seq") and is_checked)):
            continue
        for tree in map(copy.deepcopy, trees[:3]):
            for call in _candidate_calls(tree)[:1]:
                if place < len(call.args) and not isinstance(call.args[place], ast.Starred):
                    call.args[place] = ast.Call(ast.Name("iter"), [call.args[place]], [])
                    yield tree


def _candidate_calls(tree: ast.AST) -> list[ast.Call]:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "id", "") == "candidate"]


def _keywords(values: dict[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in values.items()]


def _parameters(function: Function) -> Iterator[tuple[ast.arg, ast.expr, bool]]:
    """Yields each parameter with its default, and whether it can be given by position."""
    given = function.args
    positional = [*function.args.posonlyargs, *function.args.args]
    defaults = [_NO_DEFAULT] * (len(positional) - len(given.defaults)) + given.defaults
    yield from ((each, default, True) for each, default in zip(positional, defaults, strict=True))
    for each, own in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        yield each, own or _NO_DEFAULT, False


def _required(function: Function, hints: Hints) -> Strategy:
    """Returns the source of each argument that a call needs, or raises NoInputsError."""
    arguments = []
    for each, is_positional in list_required(function):
        prefix = "" if is_positional else f"{each.arg}="
        values = _from_hint(each, hints)
        arguments.append(values.map(lambda value, prefix=prefix: f"{prefix}{value!r}"))  # type: ignore[misc]
    if function.args.vararg and not arguments:
        return st.lists(_from_hint(function.args.vararg, hints).map(repr), max_size=4)
    return st.tuples(*arguments)


def _from_hint(parameter: ast.arg, hints: Hints) -> Strategy:
    values = from_annotation(parameter.annotation, hints)
    if values is None:
        raise lacks_inputs(parameter)
    return values


def list_required(function: Function) -> list[tuple[ast.arg, bool]]:
    """Lists each parameter without a default, and whether it can be given by position."""
    return [
        (each, by_place)
        for each, default, by_place in _parameters(function)
        if default is _NO_DEFAULT
    ]


def _options(function: Function, hints: Hints) -> dict[str, Strategy]:
    """Returns values for those parameters with a default whose other values can be guessed."""
    options = {}
    for each, default, _ in _parameters(function):
        if default is _NO_DEFAULT or each in function.args.posonlyargs or each.arg.startswith("_"):
            continue
        value = getattr(read_literal(ast.unparse(default)), "data", None)
        is_choice = "Literal" in ast.unparse(each.annotation or default)
        hinted = from_annotation(each.annotation, hints)
        if hinted is not None and (is_choice or (value is None and "str" not in ast.unparse(each))):
            options[each.arg] = hinted
        elif isinstance(value, int | float) or _is_compared(each.arg, function):
            options[each.arg] = like(value, hints)
    return options


def literals(node: ast.AST) -> Iterator[tuple[ast.AST, Any]]:
    """Yields the largest literals in an example, but not in a function's body or a lookup."""
    is_data = isinstance(
        node, ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict | ast.UnaryOp
    )
    if is_data and (value := read_literal(ast.unparse(node))):
        yield node, value.data
    elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        yield from literals(node.value)
    elif isinstance(node, ast.Lambda) and not node.args.args:  # it only puts off a call
        yield from literals(node.body)
    elif not isinstance(node, Function | ast.Lambda | ast.ClassDef | ast.JoinedStr | ast.pattern):
        for child in ast.iter_child_nodes(node):
            yield from literals(child)


def _leaves(value: Any) -> Iterator[object]:
    if isinstance(value, list | tuple | dict):
        for member in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(member)
    else:
        yield value


def in_logic(node: ast.AST) -> Iterator[ast.AST]:
    """Walks the code without its docstrings and its messages."""
    if not isinstance(node, ast.Raise) and not (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    ):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from in_logic(child)


def _is_compared(name: str, function: Function) -> bool:
    """Says whether the code tests that parameter against a string, which so names a mode."""
    return bool(re.search(rf"\b{name} (==|!=|in|not in) \W*'", ast.unparse(function)))
