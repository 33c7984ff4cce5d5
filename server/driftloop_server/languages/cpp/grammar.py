"""Reads C++'s syntax trees, which tree-sitter builds without types and without expanding macros."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from driftloop_server.languages.cpp import declarations, literals, overloads
from driftloop_server.languages.cpp.declarations import declared_by, parameter_nodes, read_arity
from driftloop_server.languages.cpp.stand_ins import with_stand_ins
from driftloop_server.languages.policy.statements import Role
from driftloop_server.languages.trees.grammar import Declaration, Function, Grammar, Lookup
from driftloop_server.languages.trees.scopes import Binding, Use
from driftloop_server.languages.trees.syntax import COMMENT, Edit, Node, dump, edited, parse

_OWNERS = ("type_identifier", "namespace_identifier")
_NAMES = ("identifier", *_OWNERS)
_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*(define|else)\b")
_GUARD = re.compile(r"#ifndef +(\w+_H(?:PP)?(?:_\w*)?)\s+#define +\1[ \t]*$", re.MULTILINE)
_INSTALLED = re.compile(r"(boost|openssl|sys|ext)/|unistd\.h")
_HAS_FREE_TEXT = re.compile(r"#[ \t]*+(?!include)")
_IN_A_MACRO = re.compile(
    r"""(?P<comment>//.*|/\*[\s\S]*?\*/)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
    r"|(?:\.|->|::) *\w+|\d[\w']*|(?P<identifier>\w+)|[^\s\\]"
)
_KEYWORDS = """and asm auto bool break case catch char class compl const constexpr continue default
    delete do double else enum explicit export extern false float for friend goto if inline int long
    mutable namespace new not nullptr operator or private protected public register return short
    signed sizeof static struct switch template this throw true try typedef typeid typename union
    unsigned using virtual void volatile while xor"""
_LIBRARY = """abs accumulate all_of any_of assert atof atoi back_inserter begin binary_search bitset
    cbrt ceil copy copy_if count count_if distance end equal exp fabs fill find find_if floor fmod
    for_each gcd get getline greater hypot iota is(al|digit|lower|punct|space|upper|_)\\w* lcm less
    l*round log\\d* (lower|upper)_bound make_\\w+ map (max|min|minmax)(_element)? memset move next
    none_of pair pow prev printf \\w+_(error|cast) invalid_argument remove(_if)? replace reverse
    rotate set sn?printf (stable_)?sort sqrt sto[dfil]+ string strlen swap tie
    to(lower|upper|_string) transform trunc unique vector [A-Z]+_(MAX|MIN)"""


class CppGrammar(Grammar):
    functions = frozenset({"function_definition", "lambda_expression"})
    scopes = declarations.SCOPES
    branches = frozenset(
        {"if_statement", "conditional_expression", "case_statement", "catch_clause"}
        | {"for_statement", "for_range_loop", "while_statement", "do_statement"}
    )
    blocks = frozenset({"compound_statement"})
    definition = re.compile(
        r"(?:template *<.*>\s*)?(?!return\b|else\b)(?:[\w:]++(?:<.*>)?[ *&]++){1,4}"
        r"(?P<name>\w+) *\([^;{]*(?:\{|[,(]\s*$)"
    )
    library = re.compile("|".join(_LIBRARY.split()))
    keywords = frozenset(_KEYWORDS.split())
    strict_equality = "=="
    declares_before_use = True

    @staticmethod
    def load() -> object:
        import tree_sitter_cpp

        return tree_sitter_cpp.language()

    def parse(self, source: str) -> Node:
        try:
            tree = parse(self.load, source)
        except SyntaxError:
            tree = self._parse_leniently(source)
        if _HAS_FREE_TEXT.search(source):
            for text in [node for node in tree.walk() if node.type == "preproc_arg"]:
                _split_into_tokens(text)
        return tree

    def _parse_leniently(self, source: str) -> Node:
        """Leaves errors inside functions to the compiler if there are macros, as in `REP(i, n)`."""
        read_as = with_stand_ins(source)
        try:
            return parse(self.load, source, read_as=read_as)
        except SyntaxError:
            if not _MACRO.search(source):
                raise
            tree = parse(self.load, source, read_as=read_as, tolerant=True)
            bodies = [node for node in tree.walk(self.blocks) if node.type in self.blocks]
            outside = any(node.type == "ERROR" for node in tree.walk(self.blocks))
            if outside or not bodies or any(body.children[-1].type != "}" for body in bodies):
                raise
            return tree

    def declarations(self, node: Node) -> Iterator[Declaration]:
        return declarations.declarations(node)

    def lookup(self, node: Node) -> Lookup | None:
        if node.type not in _NAMES:
            return None
        if node.parent.type == "preproc_arg":
            return Lookup.MACRO
        if node.field == "name" and node.parent.type in ("template_function", "template_type"):
            node = node.parent
        if node.field == "name" and node.parent.type == "qualified_identifier":
            return None if node.parent.get("scope") else Lookup.GLOBAL
        return Lookup.SCOPED

    def read_function(self, statement: Node) -> Function | None:
        definition = statement.parts[-1] if statement.type == "template_declaration" else statement
        if definition.type != "function_definition" or not (body := definition.get("body")):
            return None
        name, declarator = declared_by(definition["declarator"])
        if not (name and declarator) or name.type not in ("identifier", "field_identifier"):
            return None
        parameters = parameter_nodes(declarator)
        names = {declared_by(each.get("declarator"))[0] for each in parameters}
        types = dump(parameters, lambda token: "" if token in names else token.text)
        header = statement.source[statement.start : body.start] + "{"
        return Function(
            name.text,
            read_arity(declarator),
            types,
            header=header,
            parameters=parameters,
            body=body,
        )

    def classify(self, statement: Node) -> Role:
        type_ = statement.type
        if type_ in ("preproc_include", "using_declaration", "preproc_call"):
            return Role.DIRECTIVE
        if type_.endswith("_statement") or type_ == "static_assert_declaration":
            return Role.DEMONSTRATION
        inner = statement.parts[-1] if type_ == "template_declaration" else statement
        name, function = declared_by(inner.get("declarator"))
        name = name or inner.get("name")
        if type_ == "preproc_def" or not name or name.type not in _NAMES:
            return Role.EXTENSION  # a macro may stand for a keyword, or for a member's name
        if function and name.text == "main":
            return Role.DEMONSTRATION
        is_forward = inner.type.endswith("_specifier") and not inner.get("body")
        is_prototype = is_forward or (function and inner.type == "declaration")
        return Role.PROTOTYPE if is_prototype else Role.DEFINITION

    def read_data(self, literal: Node) -> Any:
        return literals.read_data(literal)

    def any_header(self, name: str) -> str:
        return f"auto {name}(...) {{"

    def method_call(self, owner: str, method: Node) -> str:
        function = self.read_function(method)
        assert function is not None
        is_in_a_namespace = method.parent.type == "declaration_list"
        return f"{owner}{'::' if is_in_a_namespace else '().'}{function.name}"

    def imports_a_local_file(self, statement: Node) -> bool:
        """Counts a standard header in quotes too, which is given to every program anyway."""
        path = statement["path"].text if statement.type == "preproc_include" else ""
        return path.startswith('"') and not _INSTALLED.match(path, 1)

    def as_script(self, source: str) -> str:
        """Removes a header's guard, so that what it holds stands at the top level."""
        if not _GUARD.search(source):
            return source
        edits: list[Edit] = []
        for node in self.parse(source).parts:
            is_plain = node.type == "preproc_ifdef" and not node.get("alternative")
            if is_plain and (guard := _GUARD.match(source, node.start)):
                edits.append(Edit(node.start, guard.end()))
                edits.append(Edit(node.children[-1].start, node.end))  # the `#endif`
        return edited(source, edits)

    def as_expressions(self, source: str) -> str:
        return literals.with_braces(source)

    def inherited(self, scope: Node) -> Iterator[str]:
        owners: list[Node] = []
        if scope.type == "field_declaration_list":
            owners = [part for part in scope.parent.parts if part.type == "base_class_clause"]
        elif scope.type == "function_definition":
            name, _ = declared_by(scope.get("declarator"))
            owners = [name] if name and name.type == "qualified_identifier" else []
        return (part.text for owner in owners for part in owner.walk() if part.type in _OWNERS)

    def find_namesakes(self, uses: Sequence[Use]) -> set[Binding]:
        return overloads.find_namesakes(uses)

    def serves(self, directive: Node, header: str) -> bool:
        """Leaves out an include that only the body needs, which would hint at what that does."""
        if directive.type != "preproc_include":
            return directive.type == "using_declaration"
        stem = directive["path"].text[1:-1].rpartition("/")[2].partition(".")[0]
        return stem in re.findall(r"\w+", header.replace("pair", "utility")) or stem == "stdc++"


def _split_into_tokens(text: Node) -> None:
    """Gives a macro's body its tokens, since tree-sitter leaves it as one piece of text."""
    for token in _IN_A_MACRO.finditer(text.source, text.start, text.end):
        type_ = COMMENT if token["comment"] else token.lastgroup or "token"
        Node(type_, text.source, token.start(), token.end(), text)
