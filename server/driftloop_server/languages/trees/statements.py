"""Splits a program into its statements at the top level, and puts programs together from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from driftloop_server.languages.policy.statements import Method, Role, defined_names, reachable
from driftloop_server.languages.trees.grammar import Function, Grammar, NameKind
from driftloop_server.languages.trees.scopes import argument_count, resolve_names
from driftloop_server.languages.trees.syntax import COMMENT, Node, dump

_GIVING = ("return_statement", "yield_expression")


@dataclass(frozen=True, eq=False)
class Statement:
    """This is the policy's Statement, which documents most of it.

    `text` has its comments too, and `comments` are those above it. `variables` are those of `binds`
    that are no functions.
    """

    grammar: Grammar
    node: Node
    text: str
    comments: Sequence[Node]
    role: Role
    function: Function | None
    binds: frozenset[str]
    variables: frozenset[str]
    reads: frozenset[str]
    calls: frozenset[str]

    @cached_property
    def key(self) -> str:
        return dump([self.node])

    @property
    def comment(self) -> str:
        return self.comments[-1].text if self.comments else ""

    @property
    def reads_on_loading(self) -> frozenset[str]:
        return frozenset() if self.function else self.reads

    @property
    def returns_a_value(self) -> bool:
        if not self.function:
            return False
        if self.function.body.type not in self.grammar.blocks:
            return True  # the body is an expression
        nodes = self.function.body.walk(self.grammar.functions)
        return any(node.type in _GIVING and node.parts for node in nodes)

    @property
    def is_stub(self) -> bool:
        if not self.function or self.function.body.type not in self.grammar.blocks:
            return False
        return all(
            part.type == "throw_statement" and "implement" in part.text.lower()
            for part in self.function.body.parts
        )

    @property
    def is_class(self) -> bool:
        """Counts a namespace too."""
        node = _unexported(self.node)
        return not self.function and bool(node.get("name") and node.get("body"))

    @property
    def methods(self) -> list[Method]:
        if not self.is_class:
            return []
        owner = _unexported(self.node)
        name = owner["name"].text
        return [
            Method(name, function, self.grammar.method_call(name, member))
            for member in map(_unexported, owner["body"].parts)
            if (function := self.grammar.read_function(member))
        ]

    @cached_property
    def is_foreign_import(self) -> bool:
        grammar, node = self.grammar, self.node
        return grammar.imports_a_local_file(node) or grammar.imports_a_package(node)

    @property
    def is_import(self) -> bool:
        return self.is_foreign_import  # any other is a directive

    def sets_member(self, owner: str) -> bool:
        return self.node.text.startswith(f"{owner}.")


def read_statements(grammar: Grammar, source: str) -> list[Statement]:
    """Returns the statements, or raises SyntaxError."""
    source = grammar.as_script(source)
    tree = grammar.parse(source)
    uses, taken, statements = resolve_names(grammar, tree), 0, []
    for comments, node, end in _with_comments(tree):
        first = taken
        while taken < len(uses) and uses[taken].node.start < end:
            taken += 1
        named = [use for use in uses[first:taken] if not use.binding or use.binding.is_global]
        declared = [use.binding for use in named if use.declares and use.binding]
        read = [use.node for use in named if not use.declares]
        statement = Statement(
            grammar,
            node,
            source[(comments[0] if comments else node).start : end].strip(),
            comments,
            grammar.classify(node),
            grammar.read_function(node),
            binds=frozenset(binding.name for binding in declared),
            variables=frozenset(b.name for b in declared if b.kind is not NameKind.FUNCTION),
            reads=frozenset(name.text for name in read),
            calls=frozenset(name.text for name in read if _may_be_called(name)),
        )
        statements.append(statement)
    return statements


def write_statements(statements: Sequence[Statement]) -> str:
    """Joins the statements, with an empty line around each that is more than a plain line."""
    if not statements:
        return ""
    parts = [statements[0].text]
    for previous, statement in pairwise(statements):
        is_close = not any(each.function or "\n" in each.text for each in (previous, statement))
        parts.append("\n" if is_close else "\n\n")
        parts.append(statement.text)
    return "".join(parts)


def with_context(code: Sequence[Statement], context: Sequence[Statement]) -> list[Statement]:
    """Returns `code`, after those statements of `context` of which it has no other version."""
    given = {statement.key for statement in context}
    rest = [statement for statement in code if statement.key not in given]
    replaced = defined_names(rest)
    return [*(s for s in context if not (s.binds and s.binds <= replaced)), *rest]


def needed_for(
    statements: Sequence[Statement], names: Collection[str], under_test: str
) -> list[Statement]:
    """Returns the statements that those names rely on, and the ones that every program keeps.

    A statement that calls the function `under_test` only shows it off, whatever that changes.
    """
    variables = {name for statement in statements for name in statement.variables}
    functions = {s.function.name: s.reads & variables for s in statements if s.function}
    callers = reachable([(s.reads, s.binds) for s in statements if s.function], [under_test])

    def changed_by(statement: Statement) -> set[str]:
        if statement.function or statement.calls & callers:
            return set()
        if statement.binds and not statement.calls:
            return set()
        through_calls = (name for called in statement.reads for name in functions.get(called, ()))
        # A function can have properties, as in `solve.cache = {}`.
        owner = {statement.node.text.partition(".")[0]} & functions.keys()
        return owner.union(statement.reads & variables, through_calls)

    live = [statement for statement in statements if statement.role is not Role.DEMONSTRATION]
    gives = {statement: statement.binds | changed_by(statement) for statement in live}
    always = {s for s in live if s.role in (Role.DIRECTIVE, Role.EXTENSION)}
    roots = [*names, *(name for statement in always for name in statement.reads)]
    needed = reachable([(gives[statement], statement.reads) for statement in live], roots)
    return [statement for statement in live if statement in always or gives[statement] & needed]


def in_order_of_use(statements: Sequence[Statement]) -> list[Statement]:
    """Moves each definition up to before its first use, and declares those that call each other.

    A reply that was begun with the function's header has no other place for a helper than after.
    """
    first = {name: statement for statement in reversed(statements) for name in statement.binds}
    places = {statement: place for place, statement in enumerate(statements)}
    ordered: list[Statement] = []
    begun, declared = set[Statement](), set[Statement]()

    def add(statement: Statement) -> None:
        begun.add(statement)
        is_macro = statement.node.type.startswith("preproc")  # it names things only where used
        wanted = {first[name] for name in statement.reads if name in first and not is_macro}
        for other in sorted(wanted - declared - {statement}, key=places.__getitem__):
            if other not in begun:
                add(other)
            elif other.function and other not in declared:
                declared.add(other)
                prototype = f"{other.function.header.removesuffix('{').rstrip()};"
                ordered.append(replace(other, text=prototype, function=None, role=Role.PROTOTYPE))
        declared.add(statement)
        ordered.append(statement)

    for statement in statements:
        if statement not in begun:
            add(statement)
    return ordered


def _may_be_called(name: Node) -> bool:
    return argument_count(name) is not None or name.parent.type in ("arguments", "argument_list")


def _unexported(node: Node) -> Node:
    """Looks through what wraps a TypeScript namespace, and each member that one exports."""
    is_wrapper = node.type in ("expression_statement", "export_statement") and node.parts
    return node.parts[0] if is_wrapper else node


def _with_comments(tree: Node) -> list[tuple[list[Node], Node, int]]:
    """Returns each statement with the comments above it, and its end after those on its line."""
    found: list[tuple[list[Node], Node, int]] = []
    comments: list[Node] = []
    for node in tree.children:
        is_semicolon = node.end - node.start == 1 and node.text == ";"
        on_its_line = found and "\n" not in tree.source[found[-1][2] - 1 : node.start]
        if found and not comments and (is_semicolon or (node.type == COMMENT and on_its_line)):
            above, statement, _ = found[-1]
            found[-1] = above, statement, node.end
        elif node.type == COMMENT:
            comments.append(node)
        elif not is_semicolon:
            found.append((comments, node, node.end))
            comments = []
    return found
