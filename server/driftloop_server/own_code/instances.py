"""Makes values from type hints that name the project's own classes, enums and aliases."""

import ast
import zlib
from collections.abc import Iterable, Iterator
from random import Random

from hypothesis import strategies as st

from driftloop_server.languages.python.syntax import Function, list_words, parse
from driftloop_server.own_code.classes import Classes
from driftloop_server.own_code.growing import drawn, list_required
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.strategies import Hints, Strategy, Verbatim, from_annotation

_VALUES = 12  # so few that the calls of one test often share a key
_INSTANCES = 12
_DEEPEST = 3


class Instances:
    """It gives source, in which the project's names are symbols."""

    def __init__(self, statements: Iterable[ast.stmt], classes: Classes, seed: int) -> None:
        self._classes, self._seed = classes, seed
        self._aliases = dict(_list_aliases(statements))
        # A hint in quotes, or one that only a type checker imports, has not been linked.
        self._symbols = {plain_name(name): name for name in (*self._aliases, *classes.by_path)}
        self._values: dict[tuple[str, tuple[str, ...]], list[str]] = {}
        self._under_way: list[str] = []

    def list_values(self, annotation: ast.expr | None) -> list[str]:
        """Returns none if the hint is missing or unknown."""
        if annotation is None:
            return []
        key = ast.unparse(annotation), tuple(self._under_way)
        if key not in self._values:
            hints = Hints([], [], [0], wants_order=False, look_up=self._look_up)
            values = from_annotation(annotation, hints)
            seed = self._seed_for(key[0])
            self._values[key] = [] if values is None else drawn(values.map(repr), _VALUES, seed)
        return self._values[key]

    def names_own_type(self, annotation: ast.expr) -> bool:
        words = (plain_name(word) for word in list_words(ast.unparse(annotation)))
        return any(word in self._symbols for word in words)

    def _look_up(self, name: str) -> Strategy | None:
        symbol = name if name != plain_name(name) else self._symbols.get(name, "")
        if symbol in self._under_way or len(self._under_way) >= _DEEPEST:
            return st.nothing() if symbol in self._classes.by_path else None
        self._under_way.append(symbol)
        try:
            if symbol in self._classes.by_path:
                heirs = self._classes.list_heirs(symbol)
                values = [each for heir in heirs[:_INSTANCES] for each in self._construct(heir)]
            else:
                values = self.list_values(self._aliases.get(symbol))
        finally:
            self._under_way.pop()
        return st.sampled_from(list(map(Verbatim, values))) if values else None

    def _construct(self, path: str) -> list[str]:
        owner, classes = self._classes.by_path[path], self._classes
        if classes.has_base(path, "Enum", "Flag"):
            names = (name for name, _ in _list_aliases(owner.body) if not name.startswith("_"))
            return [f"{path}.{name}" for name in names]
        methods = classes.list_methods(path)
        if any(
            "abstractmethod" in ast.unparse(d) for m in methods.values() for d in m.decorator_list
        ):
            return []
        constructor = (
            methods.get("__init__") or methods.get("__new__") or self._as_constructor(path)
        )
        required = list_required(constructor)[1:]
        pools = [
            (each.arg, by_place, self.list_values(each.annotation)) for each, by_place in required
        ]
        if not all(values for _, _, values in pools):
            return []
        given = {each.arg for each, _ in required}
        parameters = [*constructor.args.args[1:], *constructor.args.kwonlyargs]
        options = [
            (p.arg, self.list_values(p.annotation)) for p in parameters if p.arg not in given
        ]
        random = Random(self._seed_for(path))
        calls: dict[str, None] = {}
        for _ in range(_INSTANCES):
            arguments = [
                ("" if by_place else f"{name}=") + random.choice(values)
                for name, by_place, values in pools
            ]
            for name, values in options:
                if values and random.random() < 0.5:
                    arguments.append(f"{name}={random.choice(values)}")
            calls[f"{path}({', '.join(arguments)})"] = None
        return list(calls)

    def _as_constructor(self, path: str) -> Function:
        """Writes the `__init__` that a dataclass or a named tuple gets from its fields."""
        fields = {}
        for each in self._classes.list_lineage(path)[::-1]:
            owner = self._classes.by_path[each]
            for member in owner.body if owner.decorator_list or owner.bases else ():
                source = ast.unparse(member)
                is_given = "ClassVar" not in source and "init=False" not in source
                if isinstance(member, ast.AnnAssign) and is_given:
                    fields[ast.unparse(member.target)] = source
        [constructor] = parse(
            f"def __init__(self, *, _=None, {', '.join(fields.values())}): pass"
        ).body
        assert isinstance(constructor, Function)
        return constructor

    def _seed_for(self, source: str) -> int:
        return zlib.crc32(f"{self._seed} {plain_name(source)}".encode())


def _list_aliases(body: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    """Yields each name with what it is assigned. A type variable stands for its bound."""
    for statement in body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                ast.Name(name), _, ast.expr() as value
            ):
                yield name, _read_type(value)


def _read_type(value: ast.expr) -> ast.expr:
    match value:
        case ast.Call(maker, [_, *choices], named) if plain_name(ast.unparse(maker)).endswith(
            ("TypeVar", "NewType")
        ):
            bounds = (each.value for each in named if each.arg == "bound")
            return next(iter([*choices, *bounds]), ast.Name("Any"))
    return value
