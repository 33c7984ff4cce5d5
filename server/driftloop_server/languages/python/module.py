"""Finds the top-level statements that give a name its meaning, including those that fill it."""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeGuard

from driftloop_server.languages.policy.statements import reachable
from driftloop_server.languages.python.closures import Closures
from driftloop_server.languages.python.decorators import (
    applied_decorators,
    decorator_name,
    without_decorators,
    without_wrappers,
)
from driftloop_server.languages.python.syntax import (
    Function,
    Globals,
    find_globals,
    list_names,
)

_READING_METHODS = frozenset(
    "copy count endswith find findall format fullmatch get index items join keys lower match "  # noqa: SIM905
    "replace search split startswith strip sub upper values "
    "critical debug error exception info warning".split()  # a log changes no result
)
_CHANGING_BUILTINS = frozenset({"setattr", "delattr", "next", "exec", "eval", "vars"})
# These change how all code computes, even code that never names their module.
_SETTERS = re.compile(r"\b(setrecursionlimit|set_int_max_str_digits|[gs]etcontext|seed|seterr)\(")
SETTINGS = "<settings>"  # the name that a statement which calls one of those is taken to change
_DEFINITIONS = Function | ast.ClassDef | ast.Assign | ast.AnnAssign
_READS_ITS_OPERAND = ast.Compare | ast.BinOp | ast.UnaryOp | ast.FormattedValue | ast.Starred


class _Effects(NamedTuple):
    """Code changes some names outright. It hands others on, so they may be changed elsewhere."""

    changed: frozenset[str]
    handed_on: frozenset[str]


# A decorator's name, and whether it takes arguments.
_Decorator = tuple[str, bool]


class _Loading(NamedTuple):
    """This is what one statement does by itself as the module loads.

    `changed` is what it writes to. `may_change` adds what it hands on, and the settings.
    """

    changed: frozenset[str]
    may_change: frozenset[str]
    called: frozenset[str]
    may_call: frozenset[str]
    decorators: frozenset[_Decorator]


class _Graph:
    """Each statement leads from the names that it binds or changes to those that it reads."""

    def __init__(self, edges: Sequence[Globals]) -> None:
        self.edges = edges
        self._places = defaultdict[str, list[int]](list)
        for place, (binds, _) in enumerate(edges):
            for name in binds:
                self._places[name].append(place)

    def walk(self, names: Iterable[str]) -> Iterator[int]:
        """Yields the place of each statement that the names lead to, and looks at no other."""
        seen, places = set(names), set[int]()
        pending = list(seen)
        while pending:
            for place in self._places.get(pending.pop(), ()):
                if place not in places:
                    places.add(place)
                    yield place
                    further = self.edges[place].reads - seen
                    seen |= further
                    pending += further


class Module:
    """A module is a list of top-level statements. It is only parsed, so it errs towards keeping."""

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self._statements = list(statements)
        self._globals = list(map(find_globals, self._statements))
        pairs = list(zip(self._statements, self._globals, strict=True))
        self._imported = {n for s, names in pairs if is_import(s) for n in names.binds}
        self._mutable = {n for s, names in pairs if _makes_state(s) for n in names.binds}
        self._with_class_state = {s.name for s in self._statements if _has_class_state(s)}
        self._unchangeable = _unchangeable_names(pairs)
        self._flat = frozenset[str]()
        if flat := frozenset(n for s, names in pairs if _is_flat_table(s) for n in names.binds):
            self._flat = flat - self._find_effects(self._statements, flat).changed
        self._functions = {s.name: s for s in self._statements if isinstance(s, Function)}
        self._definitions = {
            statement.name: (statement, names.reads)
            for statement, names in pairs
            if isinstance(statement, Function | ast.ClassDef)
        }
        self._calling: dict[tuple[str, bool | None], tuple[frozenset[str], frozenset[str]]] = {}
        self._last_graph: tuple[str, _Graph] | None = None

    def definitions_for(self, names: Iterable[str], under_test: str = "") -> list[ast.stmt]:
        """Returns the statements that bind or change these names, or any that those rely on.

        A statement that calls the function `under_test` only shows it off, whatever that changes.
        """
        return self._reached(self._graph(under_test), names)

    def definitions_without_siblings(self, names: Iterable[str], under_test: str) -> list[ast.stmt]:
        """Leaves out of `definitions_for` what is there only because it shares a decorator.

        Such a sibling stays if the code itself reads what the decorator changes, as when it looks
        a rule up in the table that `@rule` fills.
        """
        graph = self._graph(under_test).edges
        undecorated = list(graph)
        for place, reads in self._undecorated_reads.items():
            undecorated[place] = Globals(graph[place].binds, reads)
        used = reachable(undecorated, names)
        kept = {place for place, each in enumerate(graph) if each.binds & used}
        shared = {
            decorator_name(each)
            for place in kept
            for each in applied_decorators(self._statements[place])
        }
        apart = list(graph)
        for place, statement in enumerate(self._statements):
            if place not in kept and shared & _possible_decorators(statement):
                apart[place] = self._globals[place]
        return self._reached(_Graph(apart), used)

    def definitions_by_name(self, names: Iterable[str], under_test: str) -> list[ast.stmt]:
        """Takes a definition or an assignment only for its name, and not for what it may change.

        That can be too few, so it is for a caller that can run the statements to see.
        """
        graph = list(self._graph(under_test).edges)
        for place, (binds, reads) in enumerate(self._globals):
            is_a_definition = isinstance(self._statements[place], _DEFINITIONS)
            if binds and is_a_definition:
                graph[place] = Globals(binds | (graph[place].binds & {SETTINGS, "*"}), reads)
        return self._reached(_Graph(graph), names)

    def walk_bindings(self, names: Iterable[str]) -> Iterator[ast.stmt]:
        """Yields, in no order, only what binds these names or any that those rely on."""
        return (self._statements[place] for place in self._bindings.walk(names))

    def unbound(self, names: Iterable[str]) -> set[str]:
        """Returns what those names rely on, and neither the module nor Python defines."""
        bound = {name for each in self._globals for name in each.binds}
        return reachable(self._globals, names) - bound - vars(builtins).keys()

    @cached_property
    def _bindings(self) -> _Graph:
        return _Graph(self._globals)

    @cached_property
    def _undecorated_reads(self) -> dict[int, frozenset[str]]:
        return {
            place: find_globals(without_decorators(statement)).reads
            for place, statement in enumerate(self._statements)
            if any(applied_decorators(statement))
        }

    @cached_property
    def _loadings(self) -> list[_Loading]:
        pairs = zip(self._statements, self._globals, strict=True)
        return [self._find_loading(statement, names.reads) for statement, names in pairs]

    def _reached(self, graph: _Graph, names: Iterable[str]) -> list[ast.stmt]:
        return [self._statements[place] for place in sorted(graph.walk(names))]

    def _graph(self, under_test: str) -> _Graph:
        if self._last_graph and self._last_graph[0] == under_test:
            return self._last_graph[1]
        edges = []
        calls: dict[frozenset[_Decorator], Closures] = {}
        for (binds, reads), loading in zip(self._globals, self._loadings, strict=True):
            changed = loading.changed
            if under_test not in loading.called:  # or else it only shows the function off
                if loading.decorators not in calls:
                    describe = partial(self._describe_call, under_test, dict(loading.decorators))
                    calls[loading.decorators] = Closures(describe)
                changed = loading.may_change | calls[loading.decorators].gather(loading.may_call)
            changed -= self._unchangeable
            # What it binds may be another name for what it was handed, as in `alias = TABLE`.
            aliases = binds & self._mutable if changed else frozenset()
            edges.append(Globals(binds | changed, reads | aliases))
        self._last_graph = under_test, _Graph(edges)
        return self._last_graph[1]

    def _find_loading(self, statement: ast.stmt, reads: frozenset[str]) -> _Loading:
        run_now = list(_run_at_once(statement))
        changed, handed_on = self._find_effects(run_now, reads)
        changed |= {name for name in _owners_of_plain_calls(run_now) if name in reads}
        if isinstance(statement, ast.Assert):
            return _Loading(changed, changed, frozenset(), frozenset(), frozenset())
        named = reads & {name for node in run_now for name in list_names(node)}
        called = reads & {name for node in run_now for name in _called_names(node)}
        if isinstance(statement, Function | ast.ClassDef):
            called = named
        may_change, may_call = changed, called
        if any(_SETTERS.search(ast.unparse(node)) for node in run_now):
            may_change |= {SETTINGS}
        if "globals" in called:
            may_change |= {"*"}  # like `import *`, it may bind any name
        if "print" not in called:
            may_change |= handed_on
            if called:  # a function that is handed to another is as good as called
                may_call = named
        applied = {
            decorator_name(d): isinstance(d, ast.Call) for d in applied_decorators(statement)
        }
        own = frozenset(each for each in applied.items() if each[0] in self._functions)
        return _Loading(changed, may_change, called, may_call, own)

    def _describe_call(
        self, under_test: str, decorators: Mapping[str, bool], name: str
    ) -> tuple[frozenset[str], frozenset[str]]:
        """Returns what calling a definition may change by itself, and what it reads.

        Of a function that is applied as one of the `decorators`, only a part runs.
        """
        if name == under_test or name not in self._definitions:
            return frozenset(), frozenset()
        takes_arguments = decorators.get(name)
        if (name, takes_arguments) not in self._calling:
            definition, reads = self._definitions[name]
            if takes_arguments is not None:
                definition = without_wrappers(
                    self._functions[name], takes_arguments=takes_arguments
                )
                reads = find_globals(definition).reads
            changed, handed_on = self._find_effects([definition], reads)
            own_state = {name} & self._with_class_state
            self._calling[name, takes_arguments] = changed | handed_on | own_state, reads
        return self._calling[name, takes_arguments]

    def _find_effects(self, roots: Iterable[ast.AST], reads: frozenset[str]) -> _Effects:
        changed, handed_on = set[str](), set[str]()
        for root in roots:
            parents = {
                child: node for node in ast.walk(root) for child in ast.iter_child_nodes(node)
            }
            for node in ast.walk(root):
                if isinstance(node, ast.Global):
                    changed.update(node.names)
                elif isinstance(node, ast.For):  # its variables are the members themselves
                    if _changes_members(node):
                        changed |= list_names(node.iter) & reads & self._mutable
                elif isinstance(node, ast.Name) and node.id in reads:
                    used = _outermost_access(node, parents)
                    parent = parents.get(used)
                    if used is not node and not isinstance(getattr(used, "ctx", None), ast.Load):
                        changed.add(node.id)
                    elif isinstance(parent, ast.Call) and parent.func is used:
                        method = used.attr if isinstance(used, ast.Attribute) else None
                        may_write = method and method not in _READING_METHODS
                        if may_write and node.id not in self._imported:
                            changed.add(node.id)
                    elif node.id in self._flat and _takes_members(parent, used):
                        continue
                    elif node.id in self._mutable and not _only_reads(parent, used):
                        handed_on.add(node.id)
        return _Effects(frozenset(changed), frozenset(handed_on))


def is_import(statement: ast.AST) -> TypeGuard[ast.Import | ast.ImportFrom]:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _outermost_access(name: ast.Name, parents: Mapping[ast.AST, ast.AST]) -> ast.AST:
    """Returns all of `table[0].rows` for the name `table` in it."""
    used: ast.AST = name
    while isinstance(parent := parents.get(used), ast.Attribute | ast.Subscript):
        if parent.value is not used:
            break
        used = parent
    return used


def _unchangeable_names(statements: Iterable[tuple[ast.stmt, Globals]]) -> set[str]:
    """Returns the built-ins and the constants, which no call of a method can change."""
    fixed, others = set(vars(builtins)), set[str]()
    for statement, names in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and not _makes_state(statement):
            fixed |= names.binds
        else:
            others |= names.binds
        for node in ast.walk(statement):
            if isinstance(node, ast.Global):
                others.update(node.names)
    return fixed - others


def _possible_decorators(statement: ast.stmt) -> set[str]:
    """Returns the names of its decorators, which `f = decorator(g)` applies as well as `@` does."""
    match statement:
        case ast.Assign([ast.Name()], ast.Call(decorator, [ast.Name() | ast.Lambda()])):
            return {decorator_name(decorator)}
    return set(map(decorator_name, applied_decorators(statement)))


def _run_at_once(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yields the parts of a statement that run when the module loads."""
    if isinstance(statement, Function):
        # A decorator is called, as in `@show.register`.
        yield from (ast.Call(decorator, [], []) for decorator in statement.decorator_list)
    elif isinstance(statement, ast.ClassDef):
        yield from (ast.Call(decorator, [], []) for decorator in statement.decorator_list)
        yield from (*statement.bases, *statement.keywords)
        yield from (part for member in statement.body for part in _run_at_once(member))
    else:
        yield statement


def _called_names(root: ast.AST) -> Iterator[str]:
    for node in ast.walk(root):
        if isinstance(node, ast.Call):
            yield from list_names(node.func)


def _owners_of_plain_calls(roots: Iterable[ast.AST]) -> Iterator[str]:
    """Yields `sys` for `sys.setrecursionlimit(n)`. A call whose value is unused has an effect."""
    for node in (node for root in roots for node in ast.walk(root)):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(owner))):
                yield from list_names(owner)


def _only_reads(parent: ast.AST | None, used: ast.AST) -> bool:
    match parent:
        case ast.Call(ast.Name(name)):
            return hasattr(builtins, name) and name not in _CHANGING_BUILTINS
        case ast.If(test) | ast.While(test) | ast.IfExp(test) | ast.Subscript(slice=test):
            return test is used
    return isinstance(parent, _READS_ITS_OPERAND)


def _takes_members(parent: ast.AST | None, used: ast.AST) -> bool:
    if isinstance(parent, ast.For | ast.comprehension) and parent.iter is used:
        return True
    return isinstance(used, ast.Subscript)


def _is_flat_table(statement: ast.stmt) -> bool:
    """Says whether it binds a table whose members cannot be changed by whoever gets them."""
    match getattr(statement, "value", None):
        case ast.List(members) | ast.Set(members) | ast.Dict(values=members):
            return bool(members) and all(map(_is_immutable, members))
    return False


def _makes_state(statement: ast.stmt) -> bool:
    """Says whether the statement may bind a name to something that can be changed."""
    match statement:
        case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
            return not _is_immutable(value)
    return not (is_import(statement) or isinstance(statement, Function))


def _has_class_state(statement: ast.stmt) -> TypeGuard[ast.ClassDef]:
    """Says whether it is a class with a table of its own, which any of its methods may fill."""
    members = statement.body if isinstance(statement, ast.ClassDef) else []
    return any(isinstance(s, ast.Assign | ast.AnnAssign) and _is_table(s.value) for s in members)


def _is_table(value: ast.expr | None) -> bool:
    return value is not None and not _is_immutable(value)


def _changes_members(loop: ast.For) -> bool:
    """Says whether a loop assigns into its variables, or calls one's method for its effect."""
    nodes = (node for statement in loop.body for node in ast.walk(statement))
    written = {
        name
        for node in nodes
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
        for name in list_names(node.value)
    }
    return bool(list_names(loop.target) & {*written, *_owners_of_plain_calls(loop.body)})


def _is_immutable(value: ast.expr) -> bool:
    match value:
        case ast.Tuple(members):
            return all(map(_is_immutable, members))
        case ast.Call(function):
            return ast.unparse(function) in ("re.compile", "frozenset", "int", "float", "str")
    simple = ast.Constant | ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop
    return isinstance(value, ast.JoinedStr) or all(isinstance(n, simple) for n in ast.walk(value))
