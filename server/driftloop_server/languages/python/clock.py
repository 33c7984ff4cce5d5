"""Finds the examples that depend on the clock, in a module that is only parsed."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from driftloop_server.languages.python.syntax import Function, find_globals, list_names

NUMPY_CLOCK = re.compile(r"""datetime64\(['"](now|today)""")
_CLOCK = re.compile(
    r"time\.(time|monotonic|perf_counter|process_time|thread_time|clock_gettime)(_ns)?"
    r"|os\.times|uuid\.uuid1|datetime\.date(time)?\.(now|utcnow|today)"
)
# These read the clock unless they are given this many arguments.
_CONVERTERS = {f"time.{name}": 1 for name in ("localtime", "gmtime", "ctime", "asctime")}
_CONVERTERS |= {"time.strftime": 2, "email.utils.formatdate": 1}
_REPORTS = re.compile(r"(print|[\w.]+\.(debug|info|warning|warn|error|log))\(")


class ClockFinder:
    """A clock finder knows which names of a module, and then of its examples, lead to the clock.

    It errs towards finding one.
    """

    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self._origins = dict[str, str]()
        self._starred: list[str] = []
        self._tainted: set[str] = set()
        self._variables: set[str] = set()
        self._functions = {s.name: s for s in statements if isinstance(s, Function)}
        self._note_imports(statements)
        known = -1
        while known != len(self._tainted):
            known = len(self._tainted)
            for statement in statements:
                if self._reads_the_clock(statement):
                    self._tainted |= _written_names(statement)

    def depends_on_the_clock(self, example: ast.Module) -> bool:
        """Judges one example. It must be given those of a docstring in their order."""
        self._note_imports(example.body)
        bound = {name for statement in example.body for name in find_globals(statement).binds}
        if self._reads_the_clock(example):
            # It may have changed any variable that it names.
            self._tainted |= bound | (list_names(example) & self._variables)
            return True
        self._tainted -= bound & self._variables
        if not any(isinstance(s, ast.Import | ast.ImportFrom) for s in example.body):
            self._variables |= bound
        return False

    def _note_imports(self, statements: Iterable[ast.stmt]) -> None:
        for node in (node for statement in statements for node in ast.walk(statement)):
            if isinstance(node, ast.Import):
                self._origins |= {each.asname: each.name for each in node.names if each.asname}
            elif isinstance(node, ast.ImportFrom):
                for each in node.names:
                    if each.name == "*":
                        self._starred.append(node.module or "")
                    else:
                        self._origins[each.asname or each.name] = f"{node.module}.{each.name}"

    def _reads_the_clock(self, node: ast.AST, given: frozenset[str] = frozenset()) -> bool:
        """`given` has the parameters that are known to have got a value other than None."""
        match node:
            case ast.Call(ast.Name(name)) if name in self._functions.keys() & self._tainted:
                parts = [*node.args, *node.keywords]
                if self._call_reads_the_clock(node, self._functions[name]):
                    return True
            case ast.Call(function, arguments, named) if needed := self._time_arguments(function):
                times = [each for each in arguments if ast.unparse(each) != "None"]
                if len(times) < needed:
                    return True
                parts = [*arguments, *named]
            case ast.Call(ast.Attribute(attr="now" | "utcnow" | "today")):  # of any date, too
                return True
            case ast.Call() if NUMPY_CLOCK.search(ast.unparse(node)):
                return True
            case ast.Name(name, ast.Load()) if name in self._tainted and name not in given:
                return True
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()) if self._is_a_clock(node):
                return ast.unparse(node) not in given
            case _:
                parts = list(_parts_that_count(node, given))
        if isinstance(node, Function):
            given |= _shadowing_names(node, self._origins.keys() | self._tainted)
        return any(self._reads_the_clock(part, given) for part in parts)

    def _call_reads_the_clock(self, call: ast.Call, function: Function) -> bool:
        """Follows a call one level, since the caller may supply the time."""
        parameters = function.args
        positional = [each.arg for each in (*parameters.posonlyargs, *parameters.args)]
        values = dict(zip(positional, call.args, strict=False))
        values |= {each.arg: each.value for each in call.keywords if each.arg}
        given = frozenset(
            name
            for name, value in values.items()
            if ast.unparse(value) not in ("None", "0") and not isinstance(value, ast.Starred)
        )
        defaults = [
            *zip(positional[::-1], parameters.defaults[::-1], strict=False),
            *zip((each.arg for each in parameters.kwonlyargs), parameters.kw_defaults, strict=True),
        ]
        parts: list[ast.AST] = [value for name, value in defaults if value and name not in values]
        parts += [*function.decorator_list, *_without_timing(function)]
        del self._functions[function.name]  # so that a recursive call is not followed for ever
        try:
            return any(self._reads_the_clock(part, given) for part in parts)
        finally:
            self._functions[function.name] = function

    def _full_names(self, node: ast.expr) -> list[str]:
        first, dot, rest = ast.unparse(node).partition(".")
        if first in self._origins:
            return [f"{self._origins[first]}{dot}{rest}"]
        return [f"{first}{dot}{rest}", *(f"{each}.{first}{dot}{rest}" for each in self._starred)]

    def _is_a_clock(self, node: ast.expr) -> bool:
        return any(map(_CLOCK.fullmatch, self._full_names(node)))

    def _time_arguments(self, function: ast.expr) -> int:
        return max(_CONVERTERS.get(name, 0) for name in self._full_names(function))


def _written_names(statement: ast.stmt) -> set[str]:
    """Returns the names that a top-level statement binds, or may store something in."""
    names = set(find_globals(statement).binds)
    for node in ast.walk(statement):
        match node:
            case ast.Global():
                names.update(node.names)
            case ast.Attribute(owner, ctx=ast.Store()) | ast.Subscript(owner, ctx=ast.Store()):
                names |= list_names(owner) & find_globals(statement).reads
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))) if not _is_a_report(node):
                names |= {name} & find_globals(statement).reads
    return names


def _shadowing_names(function: Function, names: Iterable[str]) -> frozenset[str]:
    """Returns those of the names that are the function's parameters."""
    return frozenset(n.arg for n in ast.walk(function.args) if isinstance(n, ast.arg)) & {*names}


def _parts_that_count(node: ast.AST, given: frozenset[str]) -> Iterator[ast.AST]:
    """Yields the node's parts, without a fallback for a parameter that was given."""
    match node:
        case ast.BoolOp(ast.Or(), [ast.Name(name), *_]) if name in given:
            return
        case ast.If(test, body, orelse) | ast.IfExp(test, body, orelse) if (
            tested := list_names(test) & given
        ):
            name = min(tested)
            if ast.unparse(test) in (f"{name} is None", f"not {name}"):
                yield from orelse if isinstance(orelse, list) else [orelse]
                return
            if ast.unparse(test) in (f"{name} is not None", name):
                yield from body if isinstance(body, list) else [body]
                return
        case ast.FunctionDef():
            yield from (node.args, *node.decorator_list, *_without_timing(node))
            return
    yield from ast.iter_child_nodes(node)


def _without_timing(function: Function) -> list[ast.stmt]:
    """Returns the body without its reports, and the variables that are set only for those."""
    if any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(function)):
        return function.body
    kept, used = list[ast.stmt](), set[str]()
    for statement in reversed(function.body):
        match statement:
            case ast.Assign([ast.Name(name)]) if name not in used and _only_times(statement):
                continue
            case ast.Expr() if _is_a_report(statement) and _only_times(statement):
                continue
        kept.append(statement)
        used |= list_names(statement)
    return kept[::-1]


def _is_a_report(statement: ast.AST) -> bool:
    return bool(_REPORTS.match(ast.unparse(statement)))


def _only_times(statement: ast.stmt) -> bool:
    """Says whether it calls nothing that could change state, such as one of the module's own."""
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    harmless = r"print|round|(.*\.)?(time|monotonic|perf_counter|now|debug|info|warning|log)"
    return all(re.fullmatch(harmless, ast.unparse(call.func)) for call in calls)
