"""Finds objects on which to call a class's methods, and values for their parameters."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from driftloop_server.languages.python.members import Kind, classify_method
from driftloop_server.languages.python.scopes import Renamer, list_bound_names
from driftloop_server.languages.python.syntax import Function, list_names, parse, unparse_statements
from driftloop_server.own_code.classes import Classes
from driftloop_server.own_code.growing import list_required
from driftloop_server.own_code.instances import Instances
from driftloop_server.own_code.known_calls import KnownCalls, find_last_call, spread
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.recorder.writing import name_variable
from driftloop_server.own_code.surroundings import Surroundings

OTHER = "other0"  # the variable of a second object, as for `__eq__`
_MOST_RECEIVERS = 80
_CALLS_A_METHOD = 12
_MOST_EARLIER_CALLS = 4


class Receiver(NamedTuple):
    """A receiver is an object whose method is called: the lines that build it, and its variable."""

    lines: str
    variable: str

    def write_as_other(self) -> str:
        """Gives its lines with other variables, so that they can stand beside another's."""
        tree = parse(self.lines)
        names = {name: f"other_{name}" for name in list_bound_names(tree.body)}
        return ast.unparse(Renamer(names | {self.variable: OTHER}).visit(tree))


class Usage(NamedTuple):
    """This is how a class is used. `values` has arguments by their parameter's name."""

    receivers: Sequence[Receiver] = ()
    values: Mapping[str, list[str]] = {}


class Usages:
    """`modules` has the module of each top-level class."""

    def __init__(
        self,
        classes: Classes,
        modules: Mapping[str, str],
        calls: KnownCalls,
        instances: Instances,
        surroundings: Surroundings,
    ) -> None:
        self._classes, self._modules, self._calls = classes, modules, calls
        self._instances, self._surroundings = instances, surroundings
        self._found: dict[str, Usage] = {}

    def find(self, owner: str) -> Usage:
        if owner not in self._found:
            values = defaultdict[str, list[str]](list)
            shown: dict[Receiver, None] = {}
            for method, body, call in self._list_recorded_calls(owner):
                for name, source in _name_arguments(call, method, list_bound_names(body)):
                    values[name].append(source)
                if receiver := self._read_receiver(owner, method, body, call):
                    shown[receiver] = None
            shown |= dict.fromkeys(self._list_documented(owner))
            usage = Usage(spread(list(shown), _MOST_RECEIVERS), dict(values))
            self._found[owner] = Usage([*usage.receivers, *self._build(owner, usage)], usage.values)
        return self._found[owner]

    def _list_recorded_calls(
        self, owner: str
    ) -> Iterator[tuple[Function, list[ast.stmt], ast.Call]]:
        """Yields calls of the methods of the class, of its heirs and of its bases."""
        classes = self._classes
        for path in dict.fromkeys([*classes.list_heirs(owner), *classes.list_lineage(owner)]):
            methods = (each for each in classes.by_path[path].body if isinstance(each, Function))
            for method in (each for each in methods if classify_method(each).takes_an_instance):
                id_ = f"{self._find_module(path)}.{plain_name(path)}.{method.name}"
                for source in self._calls.list_recorded(id_, _CALLS_A_METHOD):
                    body = parse(source).body
                    if (call := find_last_call(body)) and call.args:
                        yield method, body, call

    def _read_receiver(
        self, owner: str, method: Function, body: list[ast.stmt], call: ast.Call
    ) -> Receiver | None:
        """Returns the call's object, if that is made by the class or by one of its heirs."""
        variable, lines = ast.unparse(call.args[0]), unparse_statements(body[:-1])
        if not any(f"{variable} = {heir}" in lines for heir in self._classes.list_heirs(owner)):
            return None
        if method.name == "__init__":
            arguments = ", ".join(map(ast.unparse, [*call.args[1:], *call.keywords]))
            lines = f"{lines.rpartition('.__new__(')[0]}({arguments})"
        return Receiver(lines, variable)

    def _list_documented(self, owner: str) -> Iterator[Receiver]:
        """Yields each object that a doctest builds, as it is before the example's last line."""
        heirs, module = self._classes.list_heirs(owner), self._find_module(owner)
        makers = tuple(f"{heir}{sign}" for heir in heirs for sign in "(.")
        names = (plain_name(heir).rpartition(".")[2] for heir in heirs)
        texts = (text for name in names for text in self._surroundings.list_mentions(module, name))
        for text in dict.fromkeys(texts):
            for example in self._calls.read_doctests(text, module):
                body = parse(example.source).body
                for node in (node for statement in body for node in ast.walk(statement)):
                    match node:
                        case ast.Assign([ast.Name(name)], made):
                            if ast.unparse(made).startswith(makers):
                                yield Receiver(unparse_statements(body[:-1]), name)
                        case ast.Call(maker) if ast.unparse(maker) in heirs:
                            if not list_names(node) & list_bound_names(body):
                                yield _assign(owner, ast.unparse(node))

    def _build(self, owner: str, usage: Usage) -> list[Receiver]:
        """Builds objects from the type hints, and changes those and the others by a few calls."""
        built = [_assign(owner, each) for each in self._instances.list_values(ast.Name(owner))]
        changes = []
        for method in filter(_changes_its_object, self._classes.list_methods(owner).values()):
            pools = [
                usage.values.get(each.arg) or self._instances.list_values(each.annotation)
                for each, _ in list_required(method)[1:]
            ]
            if all(pools):
                # One without arguments mostly takes something out, and fails if nothing is there.
                changes += [(method.name, pools)] * (3 if pools else 1)
        beginnings, random = [*built, *usage.receivers], Random(0)
        if not (changes and beginnings):
            return built
        receivers = []
        for _ in range(_MOST_RECEIVERS - len(usage.receivers)):
            lines, variable = random.choice(beginnings)
            for name, pools in random.choices(changes, k=random.randint(0, _MOST_EARLIER_CALLS)):
                given = [random.choice(pool) for pool in pools]
                if name == "__setitem__":
                    lines += f"\n{variable}[{given[0]}] = {given[-1]}"
                else:
                    lines += f"\n{variable}.{name}({', '.join(given)})"
            receivers.append(Receiver(lines, variable))
        return receivers

    def _find_module(self, path: str) -> str:
        return self._modules.get(path.partition(".")[0], "")


def name_instance(owner: str) -> str:
    return f"{name_variable(plain_name(owner).rpartition('.')[2])}0"


def _assign(owner: str, making: str) -> Receiver:
    return Receiver(f"{name_instance(owner)} = {making}", name_instance(owner))


def _name_arguments(
    call: ast.Call, method: Function, variables: set[str]
) -> Iterator[tuple[str, str]]:
    """Yields each argument that needs no earlier line, with the name of its parameter."""
    parameters = [each.arg for each in (*method.args.posonlyargs, *method.args.args)]
    given = list(zip(parameters, call.args, strict=False))
    given += ((each.arg, each.value) for each in call.keywords if each.arg)
    for name, value in given:
        if not list_names(value) & variables:
            yield name, ast.unparse(value)


def _changes_its_object(method: Function) -> bool:
    is_public = not method.name.startswith("_") or method.name == "__setitem__"
    if not is_public or classify_method(method) is not Kind.METHOD:
        return False
    for node in ast.walk(method):
        match node:
            case ast.Attribute(ctx=context) | ast.Subscript(ctx=context) if not isinstance(
                context, ast.Load
            ):
                return True
            case ast.Expr(ast.Call()) | ast.Attribute(attr="pop" | "popleft" | "setdefault"):
                return True
    return False
