"""Finds the first calls of a function, from which its tests are grown.

A seed is source in which the project's names are still symbols, and `candidate` is the function.
"""

import ast
from collections.abc import Iterator, Sequence
from random import Random

from driftloop_server.languages.python.members import Kind
from driftloop_server.languages.python.scopes import Renamer, list_bound_names
from driftloop_server.languages.python.syntax import list_names, parse, unparse_statements
from driftloop_server.own_code import reasons
from driftloop_server.own_code.classes import Classes
from driftloop_server.own_code.examples import DocstringExample
from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.growing import list_required
from driftloop_server.own_code.instances import Instances
from driftloop_server.own_code.known_calls import KnownCalls, find_last_call
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.receivers import OTHER, Receiver, Usage, Usages, name_instance
from driftloop_server.own_code.recording import Recorded
from driftloop_server.own_code.surroundings import Surroundings

_RECORDED_CALLS = 300
_RECORDED_METHOD_CALLS = 100  # each of these is several lines
_COMPOSED = 60
_EQUAL_OPERANDS = 0.3  # an operator needs equal objects too, which chance would seldom give
_COMPARISONS = {"__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"}
_OPERANDS = [*[OTHER] * 12, "None", "'text'"]  # for a comparison that looks at its operand's type
_EXITS = [["None", "None", "None"], ["ValueError", "ValueError('wrong')", "None"]]


class Seeds:
    def __init__(
        self, linker: Linker, recorded: Recorded, surroundings: Surroundings, seed: int
    ) -> None:
        self._surroundings = surroundings
        self._calls = KnownCalls(linker, recorded)
        self._classes = Classes(linker.statements)
        self._instances = Instances(linker.statements, self._classes, seed)
        modules = {
            statement.name: module
            for module, body in linker.bodies.items()
            for statement in body
            if isinstance(statement, ast.ClassDef)
        }
        self._usages = Usages(self._classes, modules, self._calls, self._instances, surroundings)

    def find(self, function: PublicFunction, seed: int) -> list[DocstringExample]:
        """Gives its doctests, then its recorded calls, then calls that are put together for it.

        It raises NoInputsError for a method without any. A function's plain hints are left to
        `grown`.
        """
        most = _RECORDED_METHOD_CALLS if function.owner else _RECORDED_CALLS
        seeds = list(self._read_doctests(function))
        seeds += map(DocstringExample, self._calls.list_recorded(function.id, most))
        hints = filter(None, (each.annotation for each, _ in list_required(function.definition)))
        if function.owner or any(map(self._instances.names_own_type, hints)):
            try:
                seeds += map(DocstringExample, self._compose(function, seeds, Random(seed)))
            except reasons.NoInputsError:
                if not seeds:
                    raise
        if function.name == "__hash__":
            return list(map(DocstringExample, _compare_hashes(seeds, Random(seed))))
        return seeds

    def _read_doctests(self, function: PublicFunction) -> Iterator[DocstringExample]:
        own = ast.get_docstring(function.definition) or ""
        others = self._surroundings.list_mentions(function.module, function.name)
        if function.name == "__init__" and function.owner in self._classes.by_path:
            others = [ast.get_docstring(self._classes.by_path[function.owner]) or ""]
        for text in dict.fromkeys([own, *others]):
            for example in self._calls.read_doctests(text, function.module):
                if function.owner:
                    yield from _fit_to_method(example, function, is_its_own=text == own)
                elif function.root in list_names(tree := parse(example.source)):
                    renamed = Renamer({function.root: "candidate"}).visit(tree)
                    yield example._replace(source=ast.unparse(renamed))

    def _compose(
        self, function: PublicFunction, seeds: Sequence[DocstringExample], random: Random
    ) -> list[str]:
        """Calls it on the objects that any example builds, with arguments that fit."""
        usage = self._usages.find(function.owner) if function.owner else Usage()
        receivers = _list_receivers(function, usage)
        choices = self._list_arguments(function, seeds, usage, random)
        calls: dict[str, None] = {}
        for _ in range(_COMPOSED):
            receiver, arguments = random.choice(receivers), random.choice(choices)
            lines = [receiver.lines]
            if any(each.endswith(OTHER) for each in arguments):
                is_equal = receiver in usage.receivers and random.random() < _EQUAL_OPERANDS
                lines.append(
                    (receiver if is_equal else random.choice(usage.receivers)).write_as_other()
                )
            call = f"candidate({', '.join(filter(None, [receiver.variable, *arguments]))})"
            calls["\n".join([*lines, call]).strip()] = None
        return list(calls)

    def _list_arguments(
        self,
        function: PublicFunction,
        seeds: Sequence[DocstringExample],
        usage: Usage,
        random: Random,
    ) -> list[list[str]]:
        """Lists the seeds' own arguments, and as many again that are drawn."""
        if function.name == "__exit__":
            return _EXITS
        shown = list(filter(None, (_read_arguments(each.source, function) for each in seeds)))
        try:
            pools = list(self._list_pools(function, usage))
        except reasons.NoInputsError:
            if not shown:
                raise
            return shown
        drawn = ([random.choice(pool) for pool in pools] for _ in range(len(shown) or _COMPOSED))
        return [*shown, *drawn]

    def _list_pools(self, function: PublicFunction, usage: Usage) -> Iterator[list[str]]:
        """Yields the arguments for each required parameter, or raises NoInputsError."""
        used = set().union(*map(list_names, function.definition.body))
        for parameter, by_place in list_required(function.definition)[
            _takes_a_receiver(function) :
        ]:
            hint = plain_name(ast.unparse(parameter.annotation)) if parameter.annotation else ""
            is_like_self = hint.strip("'") in ("Self", plain_name(function.owner))
            is_compared = function.name in _COMPARISONS
            is_an_operand = (is_compared or parameter.arg == "other") and hint in (
                "",
                "object",
                "Any",
            )
            if usage.receivers and (is_like_self or is_an_operand):
                values = _OPERANDS if is_compared and "isinstance" in used else [OTHER]
            else:
                hinted = self._instances.list_values(parameter.annotation)
                values = [*usage.values.get(parameter.arg, ()), *hinted]
            if not values and parameter.arg in used:
                raise reasons.lacks_inputs(parameter)
            yield [each if by_place else f"{parameter.arg}={each}" for each in values or ["None"]]


def _takes_a_receiver(function: PublicFunction) -> bool:
    return function.kind not in (Kind.FUNCTION, Kind.STATIC_METHOD) or function.name == "__new__"


def _list_receivers(function: PublicFunction, usage: Usage) -> Sequence[Receiver]:
    owner = function.owner
    if not _takes_a_receiver(function):
        return [Receiver("", "")]
    if not function.kind.takes_an_instance:
        return [Receiver("", owner)]
    if function.name == "__init__":
        return [
            Receiver(f"{name_instance(owner)} = {owner}.__new__({owner})", name_instance(owner))
        ]
    if not usage.receivers:
        raise reasons.lacks_instances(owner)
    return usage.receivers


def _fit_to_method(
    example: DocstringExample, method: PublicFunction, *, is_its_own: bool
) -> Iterator[DocstringExample]:
    """Every example in its own docstring counts, since `len(x)` or `a + b` does not name it."""
    direct = _write_direct_call(parse(example.source).body, method)
    if direct and not method.kind.takes_an_instance:
        yield example._replace(source=direct)
        return
    if is_its_own or f".{method.name}" in example.source.rpartition("\n")[2]:
        yield example
    if direct:
        yield DocstringExample(direct)  # this one compares the state too


def _write_direct_call(body: Sequence[ast.stmt], method: PublicFunction) -> str:
    """Rewrites a last line `x.name(a)` as `candidate(x, a)`, or returns "" for any other."""
    value, is_a_constructor = getattr(body[-1], "value", None), method.name == "__init__"
    if is_a_constructor and isinstance(value, ast.Call):
        value = ast.Call(ast.Attribute(value.func, "__init__"), value.args, value.keywords)
    match value:
        case ast.Attribute(receiver, method.name) if method.kind is Kind.PROPERTY:
            arguments = []
        case ast.Call(ast.Attribute(receiver, method.name), given, named):
            arguments = list(map(ast.unparse, [*given, *named]))
        case _:
            return ""
    first, lines = ast.unparse(receiver), unparse_statements(body[:-1])
    if (is_a_constructor or not method.kind.takes_an_instance) and first != method.owner:
        return ""
    if is_a_constructor:
        first = f"{first}.__new__({first})"
    if method.kind.takes_an_instance and not first.isidentifier():
        lines += f"\n{name_instance(method.owner)} = {first}"
        first = name_instance(method.owner)
    if method.kind is not Kind.STATIC_METHOD:
        arguments.insert(0, first)
    return f"{lines}\ncandidate({', '.join(arguments)})".strip()


def _read_arguments(source: str, function: PublicFunction) -> list[str]:
    """Returns those after the receiver, if the last line is a call that needs no other."""
    body = parse(source).body
    if not (call := find_last_call(body)):
        return []
    arguments = [*call.args[_takes_a_receiver(function) :], *call.keywords]
    variables = list_bound_names(body)
    if any(list_names(each) & variables for each in arguments):
        return []
    return list(map(ast.unparse, arguments))


def _compare_hashes(seeds: Sequence[DocstringExample], random: Random) -> Iterator[str]:
    """Any hash is right if it tells the same objects apart, so each test compares two."""
    receivers = []
    for body in (parse(each.source).body for each in seeds):
        if (call := find_last_call(body)) and call.args:
            receivers.append(Receiver(unparse_statements(body[:-1]), ast.unparse(call.args[0])))
    for one in receivers:
        for other in (one, random.choice(receivers)):
            comparison = f"int(candidate({one.variable})) == int(candidate({OTHER}))"
            yield f"{one.lines}\n{other.write_as_other()}\n{comparison}"
