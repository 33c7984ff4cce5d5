"""Finds the function to call in a program, even if the model renamed it or put it in a class."""

from collections.abc import Sequence

from driftloop_server.core.language import Signature
from driftloop_server.languages.trees.grammar import Function, Grammar, Kind
from driftloop_server.languages.trees.repair import returns_a_value
from driftloop_server.languages.trees.scopes import uses_in
from driftloop_server.languages.trees.statements import Statement, bound_by, statements_in
from driftloop_server.languages.trees.syntax import Node


def function_of(grammar: Grammar, signature: Signature) -> Function:
    """Returns an empty function with the signature's header, or raises SyntaxError."""
    if function := grammar.function_in(grammar.parse(signature.header + "\n}").parts[0]):
        return function
    raise SyntaxError(f"{signature.header[:40]!r} starts no function")


def parameters_of(grammar: Grammar, signature: Signature) -> list[str]:
    """Leaves out keywords, which tree-sitter takes for names, and names that hide a later type."""
    function = function_of(grammar, signature)
    uses = uses_in(grammar, function.body.inside(()))
    hiding = {
        u.binding for u in uses if u.node.type == "type_identifier" and grammar.declares_before_use
    }
    return [
        node.text
        for node, binding, declares in uses
        if declares and binding and binding.kind is Kind.VARIABLE and binding not in hiding
        if node.text not in grammar.keywords
    ]


def is_stub(grammar: Grammar, statement: Statement) -> bool:
    """Says whether a definition only quotes a signature."""
    body = statement.function.body if statement.function else None
    if not body or body.type not in grammar.blocks:
        return False
    return all(
        part.type == "throw_statement" and "implement" in part.text.lower() for part in body.parts
    )


def entry_point_of(
    grammar: Grammar, statements: Sequence[Statement], signature: Signature
) -> str | None:
    """Returns the name asked for or, failing that, the function that the others serve."""
    if signature.name in bound_by(statements):
        return signature.name
    count = len(function_of(grammar, signature).parameters)
    fitting = {
        function.name: statement
        for statement in statements
        if (function := statement.function) and count in function.arity
        if function.name not in signature.given_names and function.name != "main"
        if returns_a_value(grammar, function)
    }
    helpers = {read for name, statement in fitting.items() for read in statement.reads - {name}}
    main = [name for name in fitting if name not in helpers]
    return (main or [*fitting])[-1] if fitting else None


def with_method_exposed(
    grammar: Grammar, statements: list[Statement], signature: Signature
) -> list[Statement]:
    """Adds a function that calls the answer, if that is a method, as in `class Solution`."""
    classes = [
        (owner.text, body)
        for statement in statements
        if not statement.function and not statement.binds & signature.given_names
        if (owner := _inner(statement.node).get("name"))
        if (body := _inner(statement.node).get("body"))
    ]
    if not classes or (found := entry_point_of(grammar, statements, signature)) == signature.name:
        return statements
    wanted = function_of(grammar, signature)
    methods = [
        (owner, member, method)
        for owner, body in classes
        for member in map(_inner, body.parts)
        if (method := grammar.function_in(member)) and len(wanted.parameters) in method.arity
    ]
    named = [each for each in methods if _plain(each[2].name) == _plain(signature.name)]
    solving = [each for each in methods if each[0] == "Solution" and not found]
    if not (named or solving):
        return statements
    owner_name, member, _ = (named or solving)[0]
    arguments = parameters_of(grammar, signature)
    call = f"{grammar.method_call(owner_name, member)}({', '.join(arguments)})"
    return statements + statements_in(grammar, f"{signature.header}\n    return {call};\n}}")


def _inner(node: Node) -> Node:
    """Looks through what wraps a TypeScript namespace, and each member that one exports."""
    is_wrapper = node.type in ("expression_statement", "export_statement") and node.parts
    return node.parts[0] if is_wrapper else node


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
