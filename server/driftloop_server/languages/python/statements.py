"""Splits Python into its top-level statements, and writes any selection of them back."""

import ast
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby

from driftloop_server.languages.policy.statements import ANY_NUMBER, Function, Method, Role
from driftloop_server.languages.python import syntax

_IMPORTABLE = sys.stdlib_module_names | {"numpy"}
_FILLERS = ("pass", "...", "raise NotImplementedError", "raise NotImplementedError()")


class ParsedSource:
    """A source is valid Python, whose statements keep their layout and comments."""

    def __init__(self, text: str, tree: ast.Module) -> None:
        self.text, self.lines = text, text.split("\n")
        self.statements = [Statement(node, self, place) for place, node in enumerate(tree.body)]


class Statement:
    """The policy's Statement documents this. Each part is worked out when first used."""

    def __init__(self, node: ast.stmt, source: ParsedSource, place: int) -> None:
        self.node, self.source, self.place = node, source, place
        self.is_class = isinstance(node, ast.ClassDef)
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)

    @cached_property
    def role(self) -> Role:
        match self.node:
            case ast.Assert() | ast.Expr(ast.Constant() | ast.Name()) | ast.AnnAssign(value=None):
                return Role.DEMONSTRATION
            case ast.If(test):
                if "__name__" in syntax.list_names(test) or "sys.argv" in ast.unparse(test):
                    return Role.DEMONSTRATION
            case ast.Assign(targets):
                if all(isinstance(target, ast.Name | ast.Tuple) for target in targets):
                    return Role.DEFINITION
        return Role.EFFECT  # even `def` and `import` run code

    @cached_property
    def key(self) -> str:
        return ast.dump(self.node)

    @property
    def line_numbers(self) -> range:
        decorators = getattr(self.node, "decorator_list", None)
        first = decorators[0].lineno if decorators else self.node.lineno
        return range(first, (self.node.end_lineno or first) + 1)

    @property
    def comment(self) -> str:
        above = self.source.lines[max(0, self.line_numbers.start - 2)]
        return above if above.startswith("#") else ""

    @cached_property
    def _globals(self) -> syntax.Globals:
        return syntax.find_globals(self.node)

    @property
    def binds(self) -> frozenset[str]:
        return self._globals.binds

    @property
    def reads(self) -> frozenset[str]:
        return self._globals.reads

    @property
    def calls(self) -> frozenset[str]:
        return self.reads

    @cached_property
    def reads_on_loading(self) -> frozenset[str]:
        return frozenset(syntax.reads_on_loading(self.node))

    @cached_property
    def function(self) -> Function | None:
        if not isinstance(self.node, syntax.Function):
            return None
        is_decorated = bool(self.node.decorator_list)
        return Function(self.node.name, _arity(self.node.args), is_decorated=is_decorated)

    @property
    def returns_a_value(self) -> bool:
        giving = ast.Return | ast.Yield | ast.YieldFrom
        return any(isinstance(node, giving) and node.value for node in ast.walk(self.node))

    @cached_property
    def is_stub(self) -> bool:
        return isinstance(self.node, syntax.Function) and all(map(_is_filler, self.node.body))

    @property
    def methods(self) -> list[Method]:
        return list(_methods(self.node)) if isinstance(self.node, ast.ClassDef) else []

    @property
    def is_foreign_import(self) -> bool:
        match self.node:
            case ast.Import(aliases):
                return any(alias.name.partition(".")[0] not in _IMPORTABLE for alias in aliases)
            case ast.ImportFrom(module, level=level):
                return bool(level) or str(module).partition(".")[0] not in _IMPORTABLE
        return False

    def sets_member(self, owner: str) -> bool:
        match self.node:
            case ast.Assign([ast.Attribute(ast.Name(name))]):
                return name == owner
        return False


def read_statements(text: str) -> list[Statement]:
    return ParsedSource(text, syntax.parse(text)).statements


def write_statements(statements: Sequence[Statement]) -> str:
    runs = [list(run) for _, run in groupby(statements, lambda statement: statement.source)]
    if len(runs) > len({statement.source for statement in statements}):
        # Cutting one source several times would repeat its comments.
        return syntax.unparse_statements(statement.node for statement in statements)
    return "\n\n".join(map(_cut, runs))


def _cut(kept: list[Statement]) -> str:
    """Returns their source without its other statements, cut by lines so that comments survive."""
    source, staying = kept[0].source, set(kept)
    if kept == source.statements:
        return source.text
    kept_lines = {number for statement in kept for number in statement.line_numbers}
    dropped_lines: set[int] = set()
    for statement in source.statements:
        if statement not in staying:
            dropped_lines.update(statement.line_numbers)
            if statement.function and statement.comment:  # it may call that version wrong
                dropped_lines.add(statement.line_numbers.start - 1)
    is_reordered = kept != sorted(kept, key=lambda statement: statement.place)
    if is_reordered or kept_lines & dropped_lines:
        return syntax.unparse_statements(statement.node for statement in kept)
    lines = enumerate(source.lines[: max(kept_lines)], start=1)
    return "\n".join(line for number, line in lines if number not in dropped_lines)


def _is_filler(node: ast.stmt) -> bool:
    may_be_filler = isinstance(node, ast.Pass | ast.Expr | ast.Raise)
    return may_be_filler and (syntax.is_string(node) or ast.unparse(node) in _FILLERS)


def _arity(parameters: ast.arguments, *, implicit: int = 0) -> range:
    """`implicit` counts the arguments that Python supplies, as it does `self`."""
    positional = len(parameters.posonlyargs) + len(parameters.args) - implicit
    most = ANY_NUMBER if parameters.vararg else positional
    return range(positional - len(parameters.defaults), most + 1)


def _methods(owner: ast.ClassDef) -> Iterator[Method]:
    for node in syntax.list_functions(owner):
        on_instance = bool(node.args.args) and node.args.args[0].arg == "self"
        on_class = "classmethod" in map(ast.unparse, node.decorator_list)
        function = Function(node.name, _arity(node.args, implicit=int(on_instance or on_class)))
        receiver = f"{owner.name}()" if on_instance else owner.name
        yield Method(owner.name, function, f"{receiver}.{node.name}")
