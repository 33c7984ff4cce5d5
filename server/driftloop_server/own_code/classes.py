"""Looks up a project's classes among its linked statements: their bases, heirs and members."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from driftloop_server.languages.python.syntax import Function
from driftloop_server.own_code.naming import plain_name


class Classes:
    """A class is named by its path, which is a symbol followed by the names of inner classes."""

    def __init__(self, statements: Iterable[ast.stmt]) -> None:
        self.by_path = dict(walk_classes(statements))
        self._heirs = defaultdict[str, list[str]](list)
        for path in self.by_path:
            for base in self._list_bases(path):
                self._heirs[base].append(path)

    def list_lineage(self, path: str) -> list[str]:
        """Lists the class and then those of its bases that are the project's, nearest first."""
        lineage = [path]
        for each in lineage:
            lineage += [base for base in self._list_bases(each) if base not in lineage]
        return lineage

    def list_heirs(self, path: str) -> list[str]:
        """Lists the class and then all that inherit from it."""
        heirs = [path]
        for each in heirs:
            heirs += [heir for heir in self._heirs.get(each, ()) if heir not in heirs]
        return heirs

    def list_methods(self, path: str) -> dict[str, Function]:
        """Gives its methods by name, with those that it inherits."""
        members = (m for each in self.list_lineage(path)[::-1] for m in self.by_path[each].body)
        return {member.name: member for member in members if isinstance(member, Function)}

    def has_base(self, path: str, *endings: str) -> bool:
        """Says whether the name of one of its bases, such as `IntEnum`, has such an ending."""
        bases = (base for each in self.list_lineage(path) for base in self.by_path[each].bases)
        return any(plain_name(_name_base(base)).endswith(endings) for base in bases)

    def _list_bases(self, path: str) -> list[str]:
        return [name for name in map(_name_base, self.by_path[path].bases) if name in self.by_path]


def walk_classes(body: Iterable[ast.AST], prefix: str = "") -> Iterator[tuple[str, ast.ClassDef]]:
    """Yields each class with its path, and the classes inside it."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, node
            yield from walk_classes(node.body, f"{prefix}{node.name}.")


def _name_base(base: ast.expr) -> str:
    return ast.unparse(base.value if isinstance(base, ast.Subscript) else base)
