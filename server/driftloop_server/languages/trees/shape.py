"""Builds a program's syntax tree with its names normalised, to compare and measure programs."""

from collections import Counter
from collections.abc import Collection

from driftloop_server.core.language import Shape
from driftloop_server.languages.trees.grammar import Grammar, Kind, Role
from driftloop_server.languages.trees.masked_task import with_variables_masked
from driftloop_server.languages.trees.masking import Names
from driftloop_server.languages.trees.scopes import uses_in
from driftloop_server.languages.trees.statements import source_of, statements_in
from driftloop_server.languages.trees.syntax import COMMENT, Node, dump

_PUNCTUATION = frozenset({COMMENT, *"()[]{},;'\"\n"})


def shape_of(grammar: Grammar, code: str, entry_point: str, given: Collection[str]) -> Shape:
    """Leaves out directives and what only defines `given` names. It may raise SyntaxError."""
    names = Names(grammar, grammar.as_script(code))
    masks = names.function_masks(entry_point, given)
    written = [
        statement
        for statement in statements_in(grammar, names.with_functions(masks))
        if statement.role is not Role.DIRECTIVE
        and not (statement.binds and statement.binds.issubset(given))
    ]
    tree = grammar.parse(with_variables_masked(grammar, source_of(written), masks[entry_point])[0])
    alike = {
        use.node
        for use in uses_in(grammar, tree)
        if use.binding and (use.declares or use.binding.kind is Kind.VARIABLE)
    }

    def label(node: Node) -> str:
        return "name" if node in alike else node.type if node.children else node.text

    nodes = [node for node in tree.walk() if node.is_named and node.type != COMMENT][1:]
    fragments = Counter(
        tuple(label(part) for part in (node, *node.children) if part.type not in _PUNCTUATION)
        for node in nodes
    )
    source = dump(tree.children, lambda token: '"' if token.type == "'" else token.text)
    return Shape(source, fragments, sum(node.type in grammar.branches for node in nodes))
