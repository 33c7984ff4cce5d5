"""Writes what a model is shown of a scaffold: the heads of the things that the function uses."""

import ast
import copy
from collections.abc import Iterator, Sequence

from driftloop_server.languages.masked_text import masked_text
from driftloop_server.languages.python.members import Kind, classify_method, is_special
from driftloop_server.languages.python.scaffold import SLOT
from driftloop_server.languages.python.scopes import list_bound_names
from driftloop_server.languages.python.syntax import (
    Function,
    find_globals,
    list_names,
    unparse_statements,
)
from driftloop_server.own_code.classes import Classes

_LONGEST_BODY = 500
_ALL_BODIES = 1000
_LONGEST_VALUE = 160
_MOST_ITEMS = 4
_MOST_ATTRIBUTES = 20
# A call of one of these on an unknown object is far likelier to be that of a built-in type.
_COMMON = frozenset(name for kind in (dict, list, set, str) for name in dir(kind))
_ON_SELF = {"len": "__len__", "iter": "__iter__", "str": "__str__", "repr": "__repr__"}
_SUBSCRIPTS = {ast.Load: "__getitem__", ast.Store: "__setitem__", ast.Del: "__delitem__"}
_ELLIPSIS = ast.Constant(...)


class Outline:
    """`functions` are those of the reference. `name` is the first one's in the scaffold.

    `owner` is the path of its class, or empty.
    """

    def __init__(
        self, scaffold: Sequence[ast.stmt], functions: Sequence[Function], name: str, owner: str
    ) -> None:
        self._scaffold, self._name, self._owner = scaffold, name, owner
        self._classes = Classes(scaffold)
        self._lineage = self._classes.list_lineage(owner) if owner else []
        self._reads = {read for each in functions for read in find_globals(each).reads}
        nodes = [node for each in functions for node in ast.walk(each)]
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        self._attributes = {node.attr for node in attributes}
        self._written = {node.attr for node in attributes if not isinstance(node.ctx, ast.Load)}
        self._on_self = dict.fromkeys(_list_uses_of_self(functions[0]) if owner else ())
        bases = {"super()", *self._lineage[1:]}
        self._on_classes = {node.attr for node in attributes if ast.unparse(node.value) in bases}
        self._room = _ALL_BODIES

    def write(self, kind: Kind) -> str:
        imports, others = list[ast.stmt](), list[str]()
        for statement in self._scaffold:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                if list_bound_names([statement]) & self._reads:
                    _add_import(imports, statement)
            elif shown := self._outline_statement(statement):
                others.append(ast.unparse(ast.fix_missing_locations(shown)).replace("\n\n", "\n"))
        if self._owner:
            others.append(self._say_where_it_belongs(kind))
        return "\n\n".join(filter(None, [unparse_statements(imports), *others]))

    def _say_where_it_belongs(self, kind: Kind) -> str:
        """Names it only if a writer would otherwise call it by mistake, as `len(self)` would."""
        what = f"property's {kind}" if kind in (Kind.SETTER, Kind.DELETER) else str(kind)
        if is_special(self._name) or self._name in {*self._on_self, *self._on_classes}:
            return f"# The function below is the {what} {self._name} of {self._owner}."
        return f"# The function below is a {what} of {self._owner}."

    def _outline_statement(self, statement: ast.stmt) -> ast.stmt | None:
        if isinstance(statement, ast.ClassDef):
            return self._outline_class(statement, statement.name)
        used = list_bound_names([statement]) & self._reads
        if not used or _is_the_slot(statement):
            return None
        if isinstance(statement, Function):
            return self._outline_function(statement)
        return _shorten_statement(statement, used)

    def _outline_class(self, owner: ast.ClassDef, path: str) -> ast.stmt | None:
        is_named = owner.name in self._reads | self._attributes
        wanted = self._list_wanted_members(path, is_named=is_named)
        members: list[ast.stmt] = []
        for member in owner.body:
            if isinstance(member, ast.ClassDef):
                members += filter(None, [self._outline_class(member, f"{path}.{member.name}")])
            elif isinstance(member, Function):
                members += self._outline_method(member, path, wanted, is_named=is_named)
            elif used := list_bound_names([member]) & wanted:
                members.append(_shorten_statement(member, used))
            elif (is_named or path in self._lineage) and _is_a_field(member):
                members.append(member)
        if path == self._owner:
            members[:0] = map(_declare, self._list_unexplained(members))
        if not (members or is_named or path in self._lineage):
            return None
        shown = copy.copy(owner)
        shown.body = [*self._summarize(owner), *members] or [ast.Expr(_ELLIPSIS)]
        return shown

    def _list_wanted_members(self, path: str, *, is_named: bool) -> set[str]:
        on_objects = (self._attributes - self._on_classes) | self._on_self.keys()
        if path == self._owner:
            return on_objects | self._reads
        # A name that begins with two underscores belongs to the class that spells it.
        shared = {a for a in on_objects if is_special(a) or not a.startswith("__")}
        if path in self._lineage:
            nearer = (self._classes.by_path[p] for p in self._lineage[: self._lineage.index(path)])
            overridden = list_bound_names(member for each in nearer for member in each.body)
            return (shared - overridden) | self._on_classes
        if is_named:
            return shared - self._on_self.keys()
        return shared - self._on_self.keys() - _COMMON

    def _outline_method(
        self, method: Function, path: str, wanted: set[str], *, is_named: bool
    ) -> Iterator[ast.stmt]:
        if _is_the_slot(method) or any("overload" in ast.unparse(d) for d in method.decorator_list):
            return
        if method.name in ("__init__", "__new__"):
            assignments = _list_assignments(method)
            if path == self._owner or is_named or wanted & {method.name, *assignments}:
                shown = self._outline_head(method)
                kept = [
                    s for name, s in assignments.items() if path == self._owner or name in wanted
                ]
                shown.body = [*shown.body[:-1], *kept[:_MOST_ATTRIBUTES]] if kept else shown.body
                yield shown
        elif method.name in wanted:
            writes = classify_method(method) in (Kind.SETTER, Kind.DELETER)
            if method.name in self._written or not writes:
                yield self._outline_function(method)

    def _outline_function(self, function: Function) -> ast.stmt:
        """Keeps a short body if there is no docstring, since nothing else says what it does."""
        size = len(ast.unparse(function))
        if ast.get_docstring(function) or size > min(_LONGEST_BODY, self._room):
            return self._outline_head(function)
        self._room -= size
        return function

    def _outline_head(self, function: Function) -> Function:
        shown = copy.copy(function)
        shown.body = [*self._summarize(function), ast.Expr(_ELLIPSIS)]
        return shown

    def _summarize(self, definition: Function | ast.ClassDef) -> list[ast.stmt]:
        """Returns the first sentence of the docstring, unless it would unmask the function."""
        paragraph = (ast.get_docstring(definition) or "").strip().partition("\n\n")[0]
        line = " ".join(paragraph.split()).partition(". ")[0][:_LONGEST_VALUE]
        if not line or masked_text(line, {self._name: "func"}) != line:
            return []
        return [ast.Expr(ast.Constant(line))]

    def _list_unexplained(self, members: Sequence[ast.stmt]) -> list[str]:
        """Lists the attributes that the function uses on `self`, and that no class here shows."""
        known = {*self._classes.list_methods(self._owner), *list_bound_names(members)}
        for path in self._lineage:
            owner = self._classes.by_path[path]
            known |= list_bound_names(owner.body)
            for method in owner.body:
                if isinstance(method, Function) and method.name == "__init__":
                    known.update(_list_assignments(method))
        return [name for name in self._on_self if name not in known and not is_special(name)]


def _list_uses_of_self(method: Function) -> Iterator[str]:
    """Yields the members that it names on its first parameter, or reaches by Python's syntax."""
    first = [each.arg for each in (*method.args.posonlyargs, *method.args.args)][:1]
    for node in ast.walk(method):
        match node:
            case ast.Attribute(ast.Name(name), member) if name in first:
                yield member
            case ast.Subscript(ast.Name(name), _, context) if name in first:
                yield _SUBSCRIPTS[type(context)]
            case ast.Compare(_, [ast.In() | ast.NotIn()], [ast.Name(name)]) if name in first:
                yield "__contains__"
            case ast.For(iter=ast.Name(name)) | ast.comprehension(iter=ast.Name(name)) if (
                name in first
            ):
                yield "__iter__"
            case ast.Call(ast.Name(called), [ast.Name(name)]) if (
                name in first and called in _ON_SELF
            ):
                yield _ON_SELF[called]


def _list_assignments(constructor: Function) -> dict[str, ast.stmt]:
    """Gives a line for each attribute that it sets. One whose value varies has `...` for it."""
    found: dict[str, ast.stmt] = {}
    variables = list_bound_names(constructor.body)
    for node in ast.walk(constructor):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            is_certain = node in constructor.body and not list_names(node.value) & variables
            for target in (part for each in targets for part in getattr(each, "elts", [each])):
                match target:
                    case ast.Attribute(ast.Name("self"), name):
                        is_plain = is_certain and target in targets and name not in found
                        value = _shorten(node.value) if is_plain else _ELLIPSIS
                        found[name] = ast.Assign([target], value, lineno=0)
                        if isinstance(node, ast.AnnAssign):
                            found[name] = ast.AnnAssign(target, node.annotation, value, 0)
    return found


def _shorten_statement(statement: ast.stmt, used: set[str]) -> ast.stmt:
    if len(ast.unparse(statement)) <= _LONGEST_VALUE:
        return statement
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        shown = copy.copy(statement)
        shown.value = _shorten(statement.value)
        return shown
    return ast.Assign([ast.Name(name) for name in sorted(used)], _ELLIPSIS, lineno=0)


def _shorten(value: ast.expr) -> ast.expr:
    """Keeps the first few items of a long table, and the start of a long string."""
    if len(ast.unparse(value)) <= _LONGEST_VALUE:
        return value
    shown = copy.copy(value)
    match shown:
        case ast.Dict(keys, values) if len(keys) > _MOST_ITEMS:
            shown.keys = [*keys[:_MOST_ITEMS], _ELLIPSIS]
            shown.values = [*values[:_MOST_ITEMS], _ELLIPSIS]
        case ast.List(items) | ast.Tuple(items) | ast.Set(items) if len(items) > _MOST_ITEMS:
            shown.elts = [*items[:_MOST_ITEMS], _ELLIPSIS]
        case ast.Constant(str(text)):
            shown.value = f"{text[: _LONGEST_VALUE // 2]}..."
        case ast.Call(_, given):
            shown.args = list(map(_shorten, given))
    return shown if len(ast.unparse(shown)) <= 2 * _LONGEST_VALUE else _ELLIPSIS


def _add_import(imports: list[ast.stmt], new: ast.Import | ast.ImportFrom) -> None:
    """Joins the imports from one module into a line."""
    for each in imports:
        if isinstance(each, ast.ImportFrom) and each.module == getattr(new, "module", None):
            each.names = [*each.names, *new.names]
            return
    imports.append(copy.copy(new))


def _declare(attribute: str) -> ast.stmt:
    return ast.Assign([ast.Name(attribute)], _ELLIPSIS, lineno=0)


def _is_a_field(member: ast.stmt) -> bool:
    """Says whether it declares an attribute of each instance, as in a dataclass."""
    if isinstance(member, ast.AnnAssign):
        is_of_the_class = list_names(member.annotation) & {"ClassVar", "Final"}
        return not is_of_the_class and len(ast.unparse(member)) <= _LONGEST_VALUE
    return False


def _is_the_slot(statement: ast.stmt) -> bool:
    return isinstance(statement, Function) and ast.unparse(statement.body[0]) == SLOT
