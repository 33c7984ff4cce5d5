"""Parses source with tree-sitter, into nodes that count in characters and know their parents."""

import sys
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from driftloop_server.core.limits import LIMITS

if TYPE_CHECKING:
    import tree_sitter

Load = Callable[[], object]
COMMENT = "comment"
TOO_DEEP = "it nests too deeply"
_DEEPEST = 3 * LIMITS["nesting"]  # one level of the source takes up to three of the tree


class Node:
    """A node is a stretch of `source`. `field` is what its parent calls it, if anything."""

    __slots__ = ("children", "end", "field", "is_named", "parent", "source", "start", "type")

    def __init__(
        self, type_: str, source: str, start: int, end: int, parent: "Node | None" = None
    ) -> None:
        self.type, self.source, self.start, self.end = type_, source, start, end
        self.parent = parent or self  # the root is its own
        self.field: str | None = None
        self.is_named = True
        self.children: list[Node] = []
        if parent:
            parent.children.append(self)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def parts(self) -> list["Node"]:
        """Gives the children that are neither punctuation, keywords nor comments."""
        return [child for child in self.children if child.is_named and child.type != COMMENT]

    def get(self, field: str) -> "Node | None":
        return next((child for child in self.children if child.field == field), None)

    def __getitem__(self, field: str) -> "Node":
        """Returns the child in a field that the grammar requires."""
        if child := self.get(field):
            return child
        raise SyntaxError(f"{self.text[:40]!r} has no {field}")

    def has(self, *types: str) -> bool:
        return any(child.type in types for child in self.children)

    def inside(self, types: Collection[str]) -> "Node":
        """Returns the nearest ancestor of one of those types, or else the root."""
        node = self.parent
        while node.type not in types and node.parent is not node:
            node = node.parent
        return node

    def walk(self, skipping: Collection[str] = ()) -> Iterator["Node"]:
        """Yields it and all below it in the order of the source, but none inside a skipped type."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            if node is self or node.type not in skipping:
                pending += reversed(node.children)


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def edited(source: str, edits: Iterable[Edit]) -> str:
    """Applies the edits. One that starts inside another is dropped."""
    parts, done = list[str](), 0
    for start, end, text in sorted(edits, key=lambda e: (e.start, e.end > e.start, -e.end)):
        if start >= done:
            parts += [source[done:start], text]
            done = end
    return "".join([*parts, source[done:]])


def parse(load: Load, source: str, *, read_as: str = "", tolerant: bool = False) -> Node:
    """Returns the tree. Unless it is `tolerant`, it raises SyntaxError where that has an error.

    `read_as` is a text of the same length, which the parser gets in place of the source.
    """
    # A C++ directive on the last line needs that line to end.
    content = (read_as or source).encode(errors="replace") + b"\n"
    root = _parser(load).parse(content).root_node
    if root.has_error and not tolerant:
        raise _locate_error(root, content)
    return _converted(root, source, content)


def unwrapped(node: Node) -> Node:
    while node.type == "parenthesized_expression" and len(node.parts) == 1:
        [node] = node.parts
    return node


def dump(nodes: Iterable[Node], label: Callable[[Node], str] = lambda node: node.text) -> str:
    """Writes trees out so that they differ only in more than layout, comments and semicolons."""
    words = []
    for node in (node for root in nodes for node in root.walk() if _counts(node)):
        children = sum(map(_counts, node.children))
        words.append(f"{node.type}/{children}" if children else label(node))
    return " ".join(words)


def _counts(node: Node) -> bool:
    return node.type not in (COMMENT, ";", "\n")


def _parser(load: Load) -> "tree_sitter.Parser":
    """Returns a new parser, since threads cannot share one."""
    import tree_sitter

    return tree_sitter.Parser(_language(load))


@cache
def _language(load: Load) -> "tree_sitter.Language":
    import tree_sitter

    return tree_sitter.Language(load())


def _locate_error(node: "tree_sitter.Node", content: bytes) -> SyntaxError:
    while faulty := next((child for child in node.children if child.has_error), None):
        node = faulty
    found = content[node.start_byte : node.end_byte].decode(errors="replace").partition("\n")[0]
    error = SyntaxError(
        f"{node.type!r} is missing" if node.is_missing else f"cannot read {found[:40]!r}"
    )
    error.lineno = content.count(b"\n", 0, min(node.start_byte, len(content) - 1)) + 1
    return error


def _converted(root: "tree_sitter.Node", source: str, content: bytes) -> Node:
    starts_a_character = (byte & 0xC0 != 0x80 for byte in content[:-1])
    places = array("I", accumulate(starts_a_character, initial=0))
    places.append(len(source))
    tree = parent = Node(root.type, source, 0, len(source))
    cursor, depth = root.walk(), 1
    if not cursor.goto_first_child():
        return tree
    while found := cursor.node:
        type_ = "ERROR" if found.is_missing else sys.intern(found.type)
        node = Node(type_, source, places[found.start_byte], places[found.end_byte], parent)
        node.field, node.is_named = cursor.field_name, found.is_named
        if cursor.goto_first_child():
            parent, depth = node, depth + 1
            if depth > _DEEPEST:
                raise SyntaxError(TOO_DEEP)
            continue
        while not cursor.goto_next_sibling():
            if parent is tree:
                return tree
            cursor.goto_parent()
            parent, depth = parent.parent, depth - 1
    return tree
