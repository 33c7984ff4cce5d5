"""Finds inputs that growing would miss, such as a code whose checksum is right.

They come from around the function: the examples and calls of its siblings, quotations in its
docstring, and the constants and patterns in its code.
"""

import ast
import doctest
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from random import Random
from typing import Any, NamedTuple

from hypothesis import strategies as st
from hypothesis.errors import HypothesisException

from driftloop_server.languages.python.literals import read_literal
from driftloop_server.languages.python.syntax import parse
from driftloop_server.own_code.growing import drawn, in_logic, literals
from driftloop_server.own_code.trials import Trial

_MOST_CALLS = 300
_MOST_CONSTANTS = 60
_MOST_PATTERNS = 4
_LONGEST = 200
_MATCHES = 15
_DIGIT_STRINGS = 60
_QUOTED = re.compile(r"""(?<!\w)(['"`])([^'"`\n]{1,60})\1""")
_PATTERN = re.compile(r"\\[dws]|\[.+-.+\]|^\^|\$$")

Arguments = tuple[Any, ...]


class _Call(NamedTuple):
    beginning: str
    literals: Arguments


def shown_arguments(docstrings: Iterable[str], calls: Iterable[str]) -> list[Arguments]:
    """Returns the literals of each call, and each alone. What an example returns counts too."""
    sources = []
    for docstring in docstrings:
        with suppress(ValueError):
            for example in doctest.DocTestParser().get_examples(docstring):
                sources += [example.source, example.want]
        sources += [repr(found[2]) for found in _QUOTED.finditer(docstring)]
    shown: list[Arguments] = []
    for source in (*sources, *(f"call({each})" for each in calls)):
        with suppress(SyntaxError):
            values = tuple(value for _, value in literals(parse(source)))
            shown += [values, *((value,) for value in values)]
    return shown


def suggested_arguments(code: str, seed: int) -> list[Arguments]:
    """Returns the code's constants, with strings that match its patterns or have its lengths."""
    random = Random(seed)
    tree = parse(code)
    nodes = (node for node in in_logic(tree) if isinstance(node, ast.Constant))
    constants = list(dict.fromkeys(node.value for node in nodes))
    patterns = [each for each in constants if isinstance(each, str) and _PATTERN.search(each)]
    values: list[Any] = [
        match for pattern in patterns[:_MOST_PATTERNS] for match in _matches(pattern, seed)
    ]
    plain = [each for each in constants if each not in patterns]
    # A decorator may register a function under its name.
    functions = (node for node in tree.body if isinstance(node, ast.FunctionDef))
    values += [each.name for each in functions if each.decorator_list]
    for each in random.sample(plain, min(len(plain), _MOST_CONSTANTS)):
        values += [each - 1, each, each + 1] if type(each) is int else [each]
    lengths = re.findall(r"\blen\(\w+\) [!=<>]=? (\d\d?)\b|\\d\{(\d\d?)\}", ast.unparse(tree))
    for length in sorted({int(compared or repeated) for compared, repeated in lengths}):
        for _ in range(_DIGIT_STRINGS):
            values.append("".join(random.choices(string.digits, k=length)))
    return [(value,) for value in values]


def _matches(pattern: str, seed: int) -> list[str]:
    alphabet = st.characters(min_codepoint=32, max_codepoint=126)
    try:
        return drawn(st.from_regex(pattern, fullmatch=True, alphabet=alphabet), _MATCHES, seed)
    except (re.error, HypothesisException, NotImplementedError):
        return []


def borrowed_calls(trials: Sequence[Trial], borrowed: Iterable[Arguments]) -> list[str]:
    """Puts borrowed values in the place of arguments of the same kind in the trials' calls."""
    known: dict[tuple[object, ...], _Call] = {}
    for trial in trials:
        if call := _split_call(trial):
            known.setdefault(tuple(map(_kind, call.literals)), call)
    calls: dict[str, None] = {}
    emptied = [each for call in list(known.values())[:2] for each in _with_one_emptied(call)]
    for fitted in chain([emptied], (_fitted(values, known) for values in borrowed)):
        for call in fitted:
            source = ", ".join(map(_source, call.literals))
            if len(source) <= _LONGEST:
                calls[f"{call.beginning}{source})"] = None
        if len(calls) >= _MOST_CALLS:
            break
    return list(calls)


def _fitted(values: Arguments, known: dict[tuple[object, ...], _Call]) -> Iterator[_Call]:
    kinds = tuple(map(_kind, values))
    if kinds in known:
        yield known[kinds]._replace(literals=values)
    elif len(values) == 1:
        for others, call in list(known.items())[:2]:
            for place, kind in enumerate(others):
                if kind == kinds[0]:
                    before, after = call.literals[:place], call.literals[place + 1 :]
                    yield call._replace(literals=(*before, *values, *after))


def _with_one_emptied(call: _Call) -> Iterator[_Call]:
    for place, value in enumerate(call.literals):
        if isinstance(value, str | list | tuple | dict):
            before, after = call.literals[:place], call.literals[place + 1 :]
            yield call._replace(literals=(*before, type(value)(), *after))


def _split_call(trial: Trial) -> _Call | None:
    """Returns None unless the call has only literals, after any object whose method it is."""
    arguments = list(trial.arguments or ())
    beginning = f"{trial.call.rpartition('candidate(')[0]}candidate("
    if arguments and isinstance(arguments[0], ast.Name):
        beginning += f"{ast.unparse(arguments.pop(0))}, "
    value = read_literal(f"[{', '.join(map(ast.unparse, arguments))}]")
    return _Call(beginning, tuple(value.data)) if value and value.data else None


def _kind(value: Any) -> object:
    """Returns what growing never changes in a value: its type, its sign and its being sorted."""
    if isinstance(value, int | float):
        return type(value), value < 0
    if isinstance(value, list | tuple | set | dict):
        is_unsorted = False
        with suppress(TypeError):
            is_unsorted = isinstance(value, list) and value != sorted(value)
        return type(value), frozenset(map(_kind, value)), is_unsorted
    return type(value)


def _source(value: Any) -> str:
    """Writes a set in order, since that of its strings differs between processes."""
    return f"set({sorted(value, key=repr)!r})" if isinstance(value, set) else repr(value)
