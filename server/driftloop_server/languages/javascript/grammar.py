"""Reads JavaScript's syntax trees. It knows the nodes that TypeScript adds to them too."""

import re
from collections.abc import Iterator
from typing import Any

from driftloop_server.languages.javascript import literals
from driftloop_server.languages.policy.statements import ANY_NUMBER, Role
from driftloop_server.languages.trees.grammar import (
    Declaration,
    Function,
    Grammar,
    Lookup,
    NameKind,
)
from driftloop_server.languages.trees.syntax import Edit, Node, edited, unwrapped

_EXPRESSIONS = frozenset({"arrow_function", "function_expression", "generator_function"})
_DECLARED = frozenset({"function_declaration", "generator_function_declaration"})
_FUNCTIONS = _EXPRESSIONS | _DECLARED | {"method_definition", "class_static_block"}
NAMESPACES = frozenset({"internal_module", "module"})
_HOISTING = _FUNCTIONS | NAMESPACES  # where a `var` or a function is seen throughout
_SIGNATURES = frozenset(
    {"function_signature", "function_type", "method_signature", "abstract_method_signature"}
    | {"call_signature", "construct_signature", "constructor_type"}
)
_TYPES = frozenset(
    {"class_declaration", "abstract_class_declaration", "interface_declaration"}
    | {"type_alias_declaration", "enum_declaration", "type_parameter"}
)
_SHORTHAND = ("shorthand_property_identifier", "shorthand_property_identifier_pattern")
_PATTERNS = ("array_pattern", "object_pattern", "rest_pattern")
# The field in which each of these holds the pattern that it binds.
_PATTERN_FIELDS = {
    "pair_pattern": "value",
    "assignment_pattern": "left",
    "object_assignment_pattern": "left",
    "required_parameter": "pattern",
    "optional_parameter": "pattern",
}
_KEYWORDS = """await break case catch class const continue debugger default delete do else enum
    export extends false finally for function if implements import in instanceof interface let new
    null package private protected public return static super switch this throw true try typeof var
    void while with yield"""
_SHOWS_OFF = re.compile(
    r"(console|process|module|exports|assert)\b|if ?\(.{0,40}\b(module|require)\b"
)
_EXTENDS = re.compile(r"(Object\.\w+\()?[A-Z]\w*\.prototype\b|(Math|Array|Object)\.\w+ ?=[^=]")


class JavaScriptGrammar(Grammar):
    functions = _FUNCTIONS
    scopes = frozenset(
        {*_HOISTING, *_SIGNATURES, "statement_block", "switch_body", "catch_clause", "class"}
        | {"for_statement", "for_in_statement", "type_parameters"}
    )
    branches = frozenset(
        {"if_statement", "ternary_expression", "switch_case", "catch_clause"}
        | {"for_statement", "for_in_statement", "while_statement", "do_statement"}
    )
    blocks = frozenset({"statement_block"})
    definition = re.compile(
        r"(?:export +)?(?:default +)?(?:async +)?"
        r"(?:function\b[ *]*(?=[\w$]+ *[(<])|(?:const|let|var) +(?=.*(?:=>|\bfunction\b)))"
        r"(?P<name>[\w$]+)"
    )
    library = re.compile(
        r"Array|BigInt|Boolean|Date|\w*Error|Number|Object|RegExp|String|Symbol|eval|isFinite|isNaN"
        r"|parseFloat|parseInt|require|structuredClone|(de|en)codeURI\w*|atob|btoa|Infinity|NaN"
    )
    keywords = frozenset(_KEYWORDS.split())
    strict_equality = "==="

    @staticmethod
    def load() -> object:
        import tree_sitter_javascript

        return tree_sitter_javascript.language()

    def declarations(self, node: Node) -> Iterator[Declaration]:
        statement = node.parent if node.type == "variable_declarator" else node
        export = statement.parent
        is_member = export.type == "export_statement" and export.parent.type != "program"
        for declaration in self._declarations(node):
            # What a namespace exports is also a property, under the same name.
            if is_member and declaration.scope is not node:
                declaration = declaration._replace(kind=NameKind.KEPT)
            yield declaration

    def _declarations(self, node: Node) -> Iterator[Declaration]:
        type_, name = node.type, node.get("name")
        if type_ == "variable_declarator":
            is_var = node.parent.type == "variable_declaration"
            value = node.get("value")
            is_function = value and unwrapped(value).type in _EXPRESSIONS
            scope = node.inside(_HOISTING if is_var else self.scopes)
            yield from _bound(name, NameKind.FUNCTION if is_function else NameKind.VARIABLE, scope)
        elif type_ == "for_in_statement" and (keyword := node.get("kind")):
            scope = node.inside(_HOISTING) if keyword.text == "var" else node
            yield from _bound(node["left"], NameKind.VARIABLE, scope)
        elif type_ == "assignment_expression" and _is_at_the_top(node.parent):
            is_function = unwrapped(node["right"]).type in _EXPRESSIONS
            kind = NameKind.FUNCTION if is_function else NameKind.VARIABLE
            yield from _bound(node["left"], kind, node.inside(()))
        elif type_ in ("import_require_clause", "import_alias"):
            yield Declaration(node.parts[0], NameKind.KEPT, node.inside(self.scopes))
        elif type_ == "import_clause":
            names = (n for n in node.walk() if n.type == "identifier")
            yield from (Declaration(each, NameKind.KEPT, node.inside(())) for each in names)
        elif name and (type_ in _DECLARED or type_ == "function_signature"):
            # Outside strict mode, a function in a block can be called from all around it.
            yield Declaration(name, NameKind.FUNCTION, node.inside(_HOISTING))
        elif name and type_ in NAMESPACES:
            first = next(part for part in name.walk() if not part.children)
            yield Declaration(first, NameKind.KEPT, node.inside(self.scopes))
        elif name and type_ in _EXPRESSIONS:
            yield Declaration(name, NameKind.FUNCTION, node)
        elif name and (type_ in _TYPES or type_ == "class"):
            yield Declaration(
                name, NameKind.KEPT, node if type_ == "class" else node.inside(self.scopes)
            )
        if type_ in _FUNCTIONS or type_ in _SIGNATURES or type_ == "catch_clause":
            for parameter in _parameters(node):
                yield from _bound(
                    parameter, NameKind.KEPT if is_property(parameter) else NameKind.VARIABLE, node
                )

    def lookup(self, node: Node) -> Lookup | None:
        is_name = node.type in ("identifier", "type_identifier", *_SHORTHAND)
        return Lookup.SCOPED if is_name else None

    def read_function(self, statement: Node) -> Function | None:
        name, value = statement.get("name"), statement
        if statement.type not in _DECLARED and statement.type != "method_definition":
            match statement.parts:
                case [part] if part.type == "variable_declarator" and part.get("value"):
                    name, value = part["name"], part["value"]
                case [part] if part.type == "assignment_expression":
                    name, value = part["left"], part["right"]
            if value.type not in _EXPRESSIONS:
                return None
        if not name or name.children:
            return None
        parameters, body = _parameters(value), value["body"]
        header = statement.source[statement.start : body.start]
        header = header + "{" if body.type in self.blocks else f"{header.rstrip()} {{"
        return Function(
            name.text, _arity(parameters), header=header, parameters=parameters, body=body
        )

    def classify(self, statement: Node) -> Role:
        start = statement.source[statement.start : statement.start + 80]
        if start.startswith(('"use strict"', "'use strict'")):
            return Role.DIRECTIVE
        if statement.type == "function_signature":
            return Role.PROTOTYPE
        if _SHOWS_OFF.match(start) or statement.type == "return_statement":
            return Role.DEMONSTRATION
        return Role.EXTENSION if _EXTENDS.match(start) else Role.DEFINITION

    def read_data(self, literal: Node) -> Any:
        return literals.read_data(literal)

    def any_header(self, name: str) -> str:
        return f"function {name}(...args) {{"

    def method_call(self, owner: str, method: Node) -> str:
        function = self.read_function(method)
        assert function is not None
        is_static = method.has("static") or method.type != "method_definition"
        return f"{owner if is_static else f'new {owner}()'}.{function.name}"

    def imports_a_local_file(self, statement: Node) -> bool:
        return _is_local(self._find_imported_path(statement))

    def imports_a_package(self, statement: Node) -> bool:
        """Counts Node's own modules too, since their names are not known here."""
        path = self._find_imported_path(statement)
        return bool(path) and not _is_local(path)

    def _find_imported_path(self, statement: Node) -> str:
        if self.read_function(statement):
            return ""
        return next(filter(None, map(_imported_path, statement.walk(_FUNCTIONS))), "")

    def as_script(self, source: str) -> str:
        if "export" not in source:
            return source
        return edited(source, filter(None, map(_without_export, self.parse(source).parts)))

    def as_expressions(self, source: str) -> str:
        return literals.from_console(source)

    def renamed(self, name: Node, mask: str) -> Edit:
        return Edit(
            name.start, name.end, f"{name.text}: {mask}" if name.type in _SHORTHAND else mask
        )

    def declares_by_use(self, name: Node) -> bool:
        assigns = name.parent.type in ("assignment_expression", "for_in_statement")
        return name.type == "identifier" and name.field == "left" and assigns

    def reached_by_text(self, tree: Node) -> set[str]:
        if not re.search(r"\b(eval|Function|with|globalThis|global)\b", tree.source):
            return set()
        nodes, names = list(tree.walk()), set[str]()
        if any(n.text in ("eval", "Function") for n in nodes if n.type == "identifier"):
            strings = (node.text for node in nodes if node.type == "string_fragment")
            names = {word for string in strings for word in re.findall(r"[\w$]+", string)}
        for node in nodes:
            if node.type == "member_expression" and node["object"].text in ("globalThis", "global"):
                names.add(node["property"].text)
        for node in tree.walk({"with_statement"}):
            if node.type == "with_statement":
                names |= {part.text for part in node["body"].walk() if part.type == "identifier"}
        return names


def is_property(parameter: Node) -> bool:
    """Says whether it is one of TypeScript's parameters that also declare a property."""
    return parameter.has("accessibility_modifier", "override_modifier", "readonly")


def _is_local(path: str) -> bool:
    return path.startswith((".", "/", "@/", "~/")) or path.endswith((".js", ".ts"))


def _imported_path(node: Node) -> str:
    if node.type == "call_expression" and node["function"].text in ("require", "import"):
        path = next(iter(node["arguments"].parts), None)
    else:
        path = node.get("source")
    return path.text[1:-1] if path and path.type == "string" else ""


def _parameters(function: Node) -> list[Node]:
    if listed := function.get("parameters"):
        found = listed.parts
    elif single := function.get("parameter"):
        found = [single]
    else:
        found = []
    return [parameter for parameter in found if not parameter.has("this")]


def _arity(parameters: list[Node]) -> range:
    required = len(parameters) - sum(each.has("=", "?") for each in parameters)
    if any(each.text.startswith("...") for each in parameters):
        return range(required - 1, ANY_NUMBER)
    return range(required, len(parameters) + 1)


def _bound(pattern: Node | None, kind: NameKind, scope: Node) -> Iterator[Declaration]:
    pending = [pattern] if pattern else []
    while pending:
        node = pending.pop()
        if node.type == "identifier" or node.type in _SHORTHAND:
            yield Declaration(node, kind, scope)
        elif node.type in _PATTERNS:
            pending += node.parts
        elif node.type in _PATTERN_FIELDS and (inner := node.get(_PATTERN_FIELDS[node.type])):
            pending.append(inner)


def _is_at_the_top(statement: Node) -> bool:
    return statement.type == "expression_statement" and statement.parent.type == "program"


def _without_export(statement: Node) -> Edit | None:
    """Keeps what the statement defines, under a name, and drops the rest of an export."""
    value, name = statement.get("value"), "exported"
    if statement.type == "export_statement" and (declaration := statement.get("declaration")):
        return Edit(statement.start, declaration.start)
    if statement.type != "export_statement":
        match statement.parts:
            case [part] if part.type == "assignment_expression":
                target = re.fullmatch(r"(?:module\.)?exports(?:\.([\w$]+))?", part["left"].text)
                if not target:
                    return None
                value, name = part["right"], target[1] or name
            case _:
                return None
    if value and value.type in _EXPRESSIONS:
        own_name = value.get("name")
        return Edit(statement.start, value.start, "" if own_name else f"const {name} = ")
    return Edit(statement.start, statement.end, "\n" * statement.text.count("\n"))
