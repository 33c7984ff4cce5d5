"""Finds the first calls of a function, from which its tests are grown.

A seed is source in which the project's names are still symbols, and `candidate` is the function.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from random import Random
from typing import NamedTuple, TypeVar

from driftloop_server.languages.python.members import Kind, classify_method
from driftloop_server.languages.python.scopes import Renamer, list_bound_names
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    Function,
    list_names,
    parse,
    unparse_statements,
)
from driftloop_server.own_code import reasons
from driftloop_server.own_code.classes import Classes
from driftloop_server.own_code.examples import DocstringExample, find_examples
from driftloop_server.own_code.functions import PublicFunction
from driftloop_server.own_code.growing import list_required
from driftloop_server.own_code.instances import Instances
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.recorder.writing import name_variable
from driftloop_server.own_code.recording import Recorded, RecordedCall
from driftloop_server.own_code.surroundings import Surroundings

_MOST_RECORDED = 100  # of a method, whose calls are long
_MOST_RECEIVERS = 80
_COMPOSED = 60
_MOST_EARLIER_CALLS = 4
_OTHER = "other0"
T = TypeVar("T")


class Receiver(NamedTuple):
    """A receiver is an object whose method is called: the lines that build it, and its variable."""

    lines: str
    variable: str


class _Family(NamedTuple):
    """This is what examples show of a class. `values` has arguments by their parameter's name."""

    receivers: list[Receiver]
    values: dict[str, list[str]]


class Seeds:
    def __init__(self, linker: Linker, recorded: Recorded, seed: int) -> None:
        self._linker, self._recorded = linker, recorded
        self.surroundings = Surroundings(linker.docstrings, recorded)
        self._classes = Classes(linker.statements)
        self._instances = Instances(linker.statements, self._classes, seed)
        self._modules = {
            statement.name: module
            for module, body in linker.bodies.items()
            for statement in body
            if isinstance(statement, ast.ClassDef)
        }
        self._study_family = cache(self._read_family)

    def find(self, function: PublicFunction, seed: int) -> list[DocstringExample]:
        """Gives its doctests, then its recorded calls, then calls that are put together for it.

        It raises NoInputsError for a method without any. A function's plain hints are left to
        `grown`.
        """
        recorded = self._recorded.get(function.id, ())
        if function.owner:
            recorded = _spread(recorded, _MOST_RECORDED)
        seeds = list(self._read_doctests(function))
        seeds += (DocstringExample(s) for s in map(self._link_recorded, recorded) if s)
        annotations = (each.annotation for each, _ in list_required(function.definition))
        takes_own_type = any(map(self._instances.names_own_type, filter(None, annotations)))
        if function.owner or takes_own_type:
            try:
                seeds += map(DocstringExample, self._compose(function, seeds, Random(seed)))
            except reasons.NoInputsError:
                if not seeds:
                    raise
        if function.name == "__hash__":
            return _as_pairs([each.source for each in seeds], Random(seed))
        return seeds

    def _link(self, source: str, module: str = "") -> list[ast.stmt]:
        with suppress(SyntaxError, *CANNOT_REWRITE):
            return self._linker.linked_example(source, module)
        return []

    def _link_recorded(self, call: RecordedCall) -> str:
        return unparse_statements(self._link(f"{call.before}\ncandidate({call.arguments})"))

    def _read_doctests(self, function: PublicFunction) -> Iterator[DocstringExample]:
        """A method's own examples all count, since `len(x)` or `a + b` does not name it."""
        own = ast.get_docstring(function.definition) or ""
        others = self.surroundings.list_mentions(function.module, function.name)
        if function.name == "__init__":
            others = [ast.get_docstring(self._classes.by_path[function.owner]) or ""]
        for text in dict.fromkeys([own, *others]):
            for example in _read_examples(text):
                if not (body := self._link(example.source, function.module)):
                    continue
                if not function.owner:
                    if any(function.root in list_names(each) for each in body):
                        renamed = Renamer({function.root: "candidate"}).visit(ast.Module(body, []))
                        yield example._replace(source=ast.unparse(renamed))
                    continue
                source, direct = unparse_statements(body), _as_direct_call(body, function)
                if direct and not function.kind.takes_an_instance:
                    yield example._replace(source=direct)
                    continue
                if text == own or function.name in example.source:
                    yield example._replace(source=source)
                if direct:
                    yield DocstringExample(direct)

    def _compose(
        self, function: PublicFunction, seeds: Sequence[DocstringExample], random: Random
    ) -> list[str]:
        """Calls it on the objects that any example builds, with arguments that fit."""
        definition, kind = function.definition, function.kind
        family = self._study_family(function.owner) if function.owner else _Family([], {})
        required = list_required(definition)
        receivers = [Receiver("", "")]
        if kind is Kind.CLASS_METHOD or function.name == "__new__":
            receivers, required = [Receiver("", function.owner)], required[1:]
        elif function.name == "__init__":
            variable = _name_instance(function.owner)
            lines = f"{variable} = {function.owner}.__new__({function.owner})"
            receivers, required = [Receiver(lines, variable)], required[1:]
        elif kind.takes_an_instance:
            receivers, required = family.receivers, required[1:]
        if not receivers:
            raise reasons.lacks_instances(function.owner)
        choices = list(filter(None, (_read_arguments(each.source, function) for each in seeds)))
        try:
            pools = [
                [
                    source if by_place else f"{each.arg}={source}"
                    for source in self._list_choices(each, function, family)
                ]
                for each, by_place in required
            ]
        except reasons.NoInputsError:
            if not choices:
                raise
        else:
            choices += [list(map(random.choice, pools)) for _ in range(len(choices) or _COMPOSED)]
        calls: dict[str, None] = {}
        for _ in range(_COMPOSED):
            receiver, arguments = random.choice(receivers), random.choice(choices)
            lines = [receiver.lines]
            if any(each.endswith(_OTHER) for each in arguments):
                # An operator needs equal objects too, which chance would seldom give.
                other = receiver if random.random() < 0.3 else random.choice(family.receivers)
                lines.append(_as_other(other))
            call = f"candidate({', '.join(filter(None, [receiver.variable, *arguments]))})"
            calls["\n".join([*lines, call]).strip()] = None
        return list(calls)

    def _list_choices(
        self, parameter: ast.arg, function: PublicFunction, family: _Family
    ) -> list[str]:
        """Lists values for a parameter, or raises NoInputsError."""
        hint = plain_name(ast.unparse(parameter.annotation)) if parameter.annotation else ""
        is_like_self = hint.strip("'") in ("Self", plain_name(function.owner))
        is_an_operand = parameter.arg == "other" and hint in ("", "object", "Any")
        if function.owner and family.receivers and (is_like_self or is_an_operand):
            return [_OTHER]
        choices = family.values.get(parameter.arg, []) + self._instances.list_values(
            parameter.annotation
        )
        if choices:
            return choices
        if not any(parameter.arg in list_names(each) for each in function.definition.body):
            return ["None"]
        raise reasons.lacks_inputs(parameter)

    def _read_family(self, owner: str) -> _Family:
        heirs = self._classes.list_heirs(owner)
        values = defaultdict[str, list[str]](list)
        receivers: dict[Receiver, None] = {}
        for method, body in self._list_calls_within(owner):
            call = body[-1].value  # type: ignore[attr-defined]
            for name, source in _name_arguments(call, method, list_bound_names(body)):
                values[name].append(source)
            first = ast.unparse(call.args[0]) if call.args else ""
            makes_an_heir = any(
                ast.unparse(each).startswith(tuple(f"{first} = {heir}" for heir in heirs))
                for each in body
            )
            if makes_an_heir and method.name != "__init__":
                receivers[Receiver(unparse_statements(body[:-1]), first)] = None
            elif makes_an_heir:
                lines = unparse_statements(body[:-1]) + f"\n{first}.__init__"
                arguments = ", ".join(map(ast.unparse, [*call.args[1:], *call.keywords]))
                making = lines.rpartition(".__new__(")[0]
                receivers[Receiver(f"{making}({arguments})", first)] = None
        receivers |= dict.fromkeys(self._find_documented_receivers(owner, heirs))
        family = _Family(_spread(list(receivers), _MOST_RECEIVERS), dict(values))
        return family._replace(receivers=family.receivers + self._build_receivers(owner, family))

    def _list_calls_within(self, owner: str) -> Iterator[tuple[Function, list[ast.stmt]]]:
        """Yields linked calls of the methods of the class, its heirs and its bases."""
        classes = self._classes
        for path in dict.fromkeys([*classes.list_heirs(owner), *classes.list_lineage(owner)]):
            module = self._modules.get(path.partition(".")[0], "")
            for method in classes.by_path[path].body:
                if (
                    not isinstance(method, Function)
                    or not classify_method(method).takes_an_instance
                ):
                    continue
                calls = self._recorded.get(f"{module}.{plain_name(path)}.{method.name}", ())
                sources = map(self._link_recorded, _spread(calls, 12))
                yield from ((method, parse(source).body) for source in sources if source)

    def _find_documented_receivers(self, owner: str, heirs: Sequence[str]) -> Iterator[Receiver]:
        """Yields each object that a doctest builds, as it is after the example's last line."""
        module = self._modules.get(owner.partition(".")[0], "")
        name, beginnings = (
            plain_name(owner).rpartition(".")[2],
            tuple(f"{h}{c}" for h in heirs for c in "(."),
        )
        for text in self.surroundings.list_mentions(module, name):
            for example in _read_examples(text):
                body = self._link(example.source, module)
                for node in (node for each in body for node in ast.walk(each)):
                    match node:
                        case ast.Assign([ast.Name(variable)], value) if ast.unparse(
                            value
                        ).startswith(beginnings):
                            yield Receiver(unparse_statements(body[:-1]), variable)
                        case ast.Call(made) if ast.unparse(made) in heirs and not list_names(
                            node
                        ) - {owner, *heirs}:
                            variable = _name_instance(owner)
                            yield Receiver(f"{variable} = {ast.unparse(node)}", variable)

    def _build_receivers(self, owner: str, family: _Family) -> list[Receiver]:
        """Builds objects from the type hints, and changes each with a few calls."""
        made = self._instances.list_values(ast.Name(owner))
        variable, random = _name_instance(owner), Random(0)
        beginnings = [Receiver(f"{variable} = {each}", variable) for each in made]
        changes = []
        for method in self._classes.list_methods(owner).values():
            required = list_required(method)[1:]
            pools = [
                family.values.get(each.arg) or self._instances.list_values(each.annotation)
                for each, by_place in required
                if by_place
            ]
            if _changes_its_object(method) and len(pools) == len(required) and all(pools):
                # One without arguments mostly takes something out, and fails if nothing is there.
                changes += [(method.name, pools)] * (3 if pools else 1)
        if not changes or len(family.receivers) >= _MOST_RECEIVERS:
            return beginnings
        beginnings += family.receivers
        receivers = []
        for _ in range(_COMPOSED if beginnings else 0):
            lines, variable = random.choice(beginnings)
            for name, pools in random.choices(changes, k=random.randint(0, _MOST_EARLIER_CALLS)):
                given = list(map(random.choice, pools))
                if name == "__setitem__":
                    lines += f"\n{variable}[{given[0]}] = {given[-1]}"
                else:
                    lines += f"\n{variable}.{name}({', '.join(given)})"
            receivers.append(Receiver(lines, variable))
        return receivers


def _as_direct_call(body: Sequence[ast.stmt], function: PublicFunction) -> str:
    """Rewrites a last line `x.name(a)` as `candidate(x, a)`, or returns "" for any other."""
    last = body[-1]
    kind, lines = function.kind, unparse_statements(body[:-1])
    value = getattr(last, "value", None)
    if function.name == "__init__" and isinstance(value, ast.Call):
        value = ast.Call(ast.Attribute(value.func, "__init__"), value.args, value.keywords)
    match value:
        case ast.Attribute(receiver, function.name) if kind is Kind.PROPERTY:
            arguments = []
        case ast.Call(ast.Attribute(receiver, function.name), given, named):
            arguments = list(map(ast.unparse, [*given, *named]))
        case _:
            return ""
    first = ast.unparse(receiver)
    if (function.name == "__init__" or not kind.takes_an_instance) and first != function.owner:
        return ""
    if function.name == "__init__":
        first = f"{first}.__new__({first})"
    if kind is not Kind.STATIC_METHOD:
        if kind.takes_an_instance and not first.isidentifier():
            lines += f"\n{_name_instance(function.owner)} = {first}"
            first = _name_instance(function.owner)
        arguments.insert(0, first)
    return f"{lines}\ncandidate({', '.join(arguments)})".strip()


def _read_arguments(source: str, function: PublicFunction) -> list[str]:
    """Returns those after the receiver, if the last line is a call that needs no other."""
    body = parse(source).body
    match body[-1:]:
        case [ast.Expr(ast.Call(ast.Name("candidate"), given, named))]:
            skipped = (
                function.kind not in (Kind.FUNCTION, Kind.STATIC_METHOD)
                or function.name == "__new__"
            )
            arguments = [*given[skipped:], *named]
            if not any(list_names(each) & list_bound_names(body) for each in arguments):
                return list(map(ast.unparse, arguments))
    return []


def _name_arguments(
    call: ast.Call, method: Function, variables: set[str]
) -> Iterator[tuple[str, str]]:
    parameters = [each.arg for each in (*method.args.posonlyargs, *method.args.args)]
    given = [
        *zip(parameters, call.args, strict=False),
        *((k.arg or "", k.value) for k in call.keywords),
    ]
    return (
        (name, ast.unparse(value)) for name, value in given if not list_names(value) & variables
    )


def _as_other(receiver: Receiver) -> str:
    """Gives the receiver's lines with other variables, so that they can stand beside any others."""
    tree = parse(receiver.lines)
    names = {name: f"other_{name}" for name in list_bound_names(tree.body)}
    return ast.unparse(Renamer(names | {receiver.variable: _OTHER}).visit(tree))


def _as_pairs(sources: Sequence[str], random: Random) -> list[DocstringExample]:
    """Any hash is right if it tells the same objects apart, so the tests compare two."""
    receivers = []
    for lines, _, last in (source.rpartition("\n") for source in sources):
        if last.startswith("candidate("):
            receivers.append(Receiver(lines, last.removeprefix("candidate(").removesuffix(")")))
    pairs = [(each, other) for each in receivers for other in (each, random.choice(receivers))]
    return [
        DocstringExample(
            f"{one.lines}\n{_as_other(other)}\ncandidate({one.variable}) == candidate({_OTHER})"
        )
        for one, other in pairs
    ]


def _changes_its_object(method: Function) -> bool:
    is_public = not method.name.startswith("_") or method.name == "__setitem__"
    if not is_public or classify_method(method) is not Kind.METHOD:
        return False
    for node in ast.walk(method):
        match node:
            case (
                ast.Attribute(ctx=ast.Store() | ast.Del())
                | ast.Subscript(ctx=ast.Store() | ast.Del())
            ):
                return True
            case ast.Expr(ast.Call()) | ast.Attribute(attr="pop" | "popleft" | "setdefault"):
                return True
    return False


def _name_instance(owner: str) -> str:
    return f"{name_variable(plain_name(owner).rpartition('.')[2])}0"


def _spread(items: Sequence[T], most: int) -> list[T]:
    """Picks evenly among them."""
    return (
        [items[place * len(items) // most] for place in range(most)]
        if len(items) > most
        else list(items)
    )


@lru_cache(maxsize=4096)
def _read_examples(docstring: str) -> list[DocstringExample]:
    try:
        return list(find_examples(docstring))
    except ValueError:
        return []
