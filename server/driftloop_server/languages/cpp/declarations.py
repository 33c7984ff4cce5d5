"""Finds the names that C++ declares, and the scope of each."""

from collections.abc import Iterator

from driftloop_server.languages.policy.statements import ANY_NUMBER
from driftloop_server.languages.trees.grammar import Declaration, NameKind
from driftloop_server.languages.trees.syntax import Node

_WITH_MEMBERS = ("field_declaration_list", "declaration_list")
SCOPES = frozenset(
    {*_WITH_MEMBERS, "function_definition", "lambda_expression", "compound_statement"}
    | {"for_statement", "for_range_loop", "if_statement", "while_statement", "switch_statement"}
    | {"catch_clause", "template_declaration", "preproc_function_def", "parameter_list"}
)
# What a template declares stands in the scope around it.
_AROUND = SCOPES - {"template_declaration"}
_TYPES = frozenset(
    {"class_specifier", "struct_specifier", "union_specifier", "enum_specifier", "enumerator"}
    | {"alias_declaration", "namespace_definition", "namespace_alias_definition", "preproc_def"}
)
_DECLARING = ("declaration", "field_declaration", "function_definition", "type_definition")
_NAMES = ("identifier", "field_identifier", "type_identifier")


def declarations(node: Node) -> Iterator[Declaration]:
    type_ = node.type
    if type_ in _DECLARING:
        for child in node.children:
            if child.field == "declarator":
                yield from _declared(node, child)
    elif type_ == "for_range_loop":
        yield from _named(node.get("declarator"), NameKind.VARIABLE, node)
    elif type_ == "lambda_capture_initializer":
        yield from _named(node.get("left"), NameKind.VARIABLE, node.inside(SCOPES))
    elif type_ == "parameter_list" and (scope := _scope_of_parameters(node)):
        for parameter in node.parts:
            yield from _named(parameter.get("declarator"), NameKind.VARIABLE, scope)
    elif type_ == "template_parameter_list":
        for parameter in node.parts:
            name = parameter.get("declarator") or parameter.get("name")
            yield from _named(name or next(iter(parameter.parts), None), NameKind.KEPT, node.parent)
    elif type_ == "preproc_function_def":
        yield Declaration(node["name"], NameKind.FUNCTION, node.inside(()))
        yield from (Declaration(name, NameKind.KEPT, node) for name in node["parameters"].parts)
    elif type_ in _TYPES and (name := node.get("name")) and name.type.endswith("identifier"):
        body, scope = node.get("body"), node.inside(_AROUND)
        is_mention = type_.endswith("_specifier") and not body and node.field == "type"
        if not (is_mention or name.children):
            yield Declaration(name, NameKind.KEPT, scope, members=body)


def declared_by(declarator: Node | None) -> tuple[Node | None, Node | None]:
    """Returns the name in a declarator, and the part that makes it a function, if any does."""
    function = None
    while declarator and declarator.type.endswith("_declarator") and declarator.parts:
        if declarator.type == "structured_binding_declarator":
            break
        if declarator.type == "function_declarator":
            function = declarator
        elif declarator.type == "parenthesized_declarator":
            function = None  # a pointer to a function is a variable
        declarator = declarator.get("declarator") or declarator.parts[-1]
    return declarator, function


def parameter_nodes(function: Node) -> list[Node]:
    return [each for each in function["parameters"].parts if each.text != "void"]


def read_arity(function: Node) -> range:
    parameters = parameter_nodes(function)
    required = sum(each.type == "parameter_declaration" for each in parameters)
    is_open = "..." in function["parameters"].text
    return range(required, ANY_NUMBER if is_open else len(parameters) + 1)


def _declared(statement: Node, declarator: Node) -> Iterator[Declaration]:
    scope, (name, function) = statement.inside(_AROUND), declared_by(declarator)
    value = declarator.get("value")
    if scope.type in _WITH_MEMBERS or statement.type == "type_definition":
        yield from _named(declarator, NameKind.KEPT, scope)
    elif name and function and scope.parent is scope and not _is_constructed(statement, function):
        if name.type == "identifier":
            kind = NameKind.KEPT if name.text == "main" else NameKind.FUNCTION
            yield Declaration(name, kind, scope, read_arity(function))
    else:
        # In a block, `vector<int> counts(n);` parses as a function too.
        is_lambda = value and value.type == "lambda_expression"
        yield from _named(declarator, NameKind.FUNCTION if is_lambda else NameKind.VARIABLE, scope)


def _is_constructed(statement: Node, function: Node) -> bool:
    """Says whether what parses as a prototype makes a variable, as `vector<int> table(N);` does."""
    types = [
        each.get("type") for each in function["parameters"].parts if not each.get("declarator")
    ]
    return statement.type == "declaration" and any(t and t.text.isupper() for t in types)


def _named(declarator: Node | None, kind: NameKind, scope: Node) -> Iterator[Declaration]:
    if name := declared_by(declarator)[0]:
        names = name.parts if name.type == "structured_binding_declarator" else [name]
        yield from (Declaration(each, kind, scope) for each in names if each.type in _NAMES)


def _scope_of_parameters(parameters: Node) -> Node | None:
    """Returns None for what may be the arguments of a variable, as in `vector<int> v(a * b);`."""
    owner = parameters.inside({*SCOPES, "declaration"})
    if owner.type in ("function_definition", "lambda_expression", "catch_clause"):
        return owner
    around = owner.inside(_AROUND)
    is_local = around.parent is not around and around.type not in _WITH_MEMBERS
    return None if owner.type == "declaration" and is_local else parameters
