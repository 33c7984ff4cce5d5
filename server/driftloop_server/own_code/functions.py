"""Lists a project's public functions and methods."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from driftloop_server.core.task import Location
from driftloop_server.languages.python.members import Kind, classify_method, has_no_body, is_special
from driftloop_server.languages.python.scopes import in_scope
from driftloop_server.languages.python.syntax import Function, is_string
from driftloop_server.own_code.classes import Classes
from driftloop_server.own_code.linking import Linker, is_for_type_checkers
from driftloop_server.own_code.marks import find_marks
from driftloop_server.own_code.naming import plain_name
from driftloop_server.own_code.sources import IN_THE_SANDBOX, Project, SourceFile


@dataclass(frozen=True)
class PublicFunction:
    """This is a function, or a method of the class whose path is `owner`.

    `obstacle` says why it cannot become a task, if its definition alone shows that.
    """

    id: str
    module: str
    defined_at: Location
    definition: Function
    owner: str = ""
    obstacle: str = ""
    marks: tuple[str, ...] = ()

    @property
    def kind(self) -> Kind:
        return classify_method(self.definition) if self.owner else Kind.FUNCTION

    @property
    def name(self) -> str:
        return plain_name(self.definition.name)

    @property
    def root(self) -> str:
        """Gives the symbol of the top-level statement that holds it."""
        return self.owner.partition(".")[0] or self.definition.name

    @property
    def line_count(self) -> int:
        """Counts its lines, without those of its docstring."""
        first = self.definition.body[0]
        docstring = _count_lines(first) if is_string(first) else 0
        return max(1, _count_lines(self.definition) - docstring)


def public_functions(
    project: Project, linker: Linker, *, with_private: bool = False
) -> list[PublicFunction]:
    """Lists them in the order of their files, but with wrappers and deprecated names last.

    In a private module, a name is public only if a public module imports it. A private class counts
    as public if a public one inherits its methods.
    """
    classes = Classes(linker.statements)
    public_symbols = _find_public_symbols(project, linker, with_private)
    for symbol in public_symbols & classes.by_path.keys():
        public_symbols.update(classes.list_lineage(symbol))
    found = {}
    for file in project.wanted:
        body = linker.bodies.get(file.name, [])
        for function in _walk(file, body, "", with_private, is_reachable=True):
            if function.root in public_symbols:
                found[function.id] = function  # the last definition wins, as over its overloads
    return sorted(found.values(), key=lambda function: bool(function.marks))


def _find_public_symbols(project: Project, linker: Linker, with_private: bool) -> set[str]:
    public = {file.name for file in project.wanted if "._" not in file.name}
    symbols = set()
    for file in project.wanted:
        for node in in_scope(linker.bodies.get(file.name, [])):
            if not isinstance(node, Function | ast.ClassDef):
                continue
            name = plain_name(node.name)
            if name.startswith("_") and not with_private:
                continue
            importers = (other for other in linker.list_importers(name) if other in public)
            offered = (linker.resolve_symbol(other, name) for other in importers)
            if file.name in public or not public or node.name in offered:
                symbols.add(node.name)
    return symbols


def _walk(
    file: SourceFile, body: list[ast.stmt], owner: str, with_private: bool, *, is_reachable: bool
) -> Iterator[PublicFunction]:
    """Yields the functions in the body of a module or a class, and in the classes there."""
    unconditional = set[ast.AST](body if is_reachable else ())
    for node in in_scope([each for each in body if not is_for_type_checkers(each)]):
        if not isinstance(node, Function | ast.ClassDef):
            continue
        is_private = node.name.startswith("_") and not is_special(node.name)
        if owner and is_private and not with_private:
            continue
        path = f"{owner}.{node.name}" if owner else node.name
        if isinstance(node, ast.ClassDef):
            yield from _walk(
                file, node.body, path, with_private, is_reachable=node in unconditional
            )
            continue
        id_ = f"{file.name}.{plain_name(path)}"
        if owner and (kind := classify_method(node)) in (Kind.SETTER, Kind.DELETER):
            id_ += f".{kind}"
        obstacle = _find_obstacle(node, file.name, is_conditional=node not in unconditional)
        place = Location(file.shown, node.lineno)
        yield PublicFunction(id_, file.name, place, node, owner, obstacle, find_marks(node))


def _find_obstacle(function: Function, module: str, *, is_conditional: bool) -> str:
    top = module.partition(".")[0]
    if top in IN_THE_SANDBOX:
        return f"{top} is also the name of a module that programs can import. Rename it"
    if has_no_body(function):
        return "it has no body, so there is nothing to measure"
    if isinstance(function, ast.AsyncFunctionDef):
        return "it is async, and the sandbox has no event loop. Move its logic to a plain function"
    return "it is defined inside an `if` or a `try`. Move it out" if is_conditional else ""


def _count_lines(node: ast.stmt) -> int:
    return (node.end_lineno or node.lineno) - node.lineno + 1
