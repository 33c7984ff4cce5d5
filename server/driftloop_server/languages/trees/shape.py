"""Counts the fragments and branches of a masked program."""

from collections import Counter

from driftloop_server.core.language import Shape
from driftloop_server.languages.trees.grammar import Grammar, NameKind
from driftloop_server.languages.trees.scopes import resolve_names
from driftloop_server.languages.trees.syntax import COMMENT, Node, dump

_PUNCTUATION = frozenset({COMMENT, *"()[]{},;'\"\n"})


def measure_shape(grammar: Grammar, code: str) -> Shape:
    tree = grammar.parse(code)
    alike = {
        use.node
        for use in resolve_names(grammar, tree)
        if use.binding and (use.declares or use.binding.kind is NameKind.VARIABLE)
    }

    def label(node: Node) -> str:
        if node in alike:
            return "name"
        return node.type if node.children else node.text

    nodes = [node for node in tree.walk() if node.is_named and node is not tree]
    fragments = Counter(
        tuple(label(part) for part in (node, *node.children) if part.type not in _PUNCTUATION)
        for node in nodes
    )
    source = dump(tree.children, lambda token: '"' if token.type == "'" else token.text)
    return Shape(source, fragments, sum(node.type in grammar.branches for node in nodes))
