"""Adapts tree-sitter, with one language's Grammar, to the policy's Parser, which documents it."""

import re
from collections.abc import Collection, Sequence

from driftloop_server.core.language import Shape, Signature
from driftloop_server.core.task import Task
from driftloop_server.languages.policy.parser import Code
from driftloop_server.languages.policy.statements import Role, defined_names, function_named
from driftloop_server.languages.trees import repair, shape, statements
from driftloop_server.languages.trees.grammar import Function, Grammar, NameKind
from driftloop_server.languages.trees.masking import Names, without_comments
from driftloop_server.languages.trees.scopes import resolve_names
from driftloop_server.languages.trees.statements import Statement, in_order_of_use, needed_for
from driftloop_server.languages.trees.syntax import TOO_DEEP

_LOOKS_LIKE_CODE = re.compile(r"[{};]|=>|\breturn\b")
_WORD = re.compile(r"[\w$]+")
_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""")


class TreeParser:
    line_comment = "//"
    long_quotes: Sequence[str] = ()
    builtins: Collection[str] = ()
    # A grammar gives the role DEMONSTRATION to a statement that uses the console.
    printing_names: Collection[str] = ()
    trial_names: Collection[str] = ()
    cannot_rewrite: tuple[type[Exception], ...] = (RecursionError,)
    too_intricate = TOO_DEEP

    write = staticmethod(statements.write_statements)
    with_context = staticmethod(statements.with_context)
    select_needed = staticmethod(needed_for)

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar

    def read(self, source: str) -> list[Statement]:
        return statements.read_statements(self._grammar, source)

    def write_runnable(self, statements: Sequence[Statement]) -> str:
        if self._grammar.declares_before_use:
            statements = in_order_of_use(statements)
        source = self.write(statements)
        self._grammar.parse(source)  # statements without semicolons may run into each other
        return source

    def looks_like_code(self, text: str) -> bool:
        return bool(_LOOKS_LIKE_CODE.search(text))

    def read_whole(self, reply: str, signature: Signature) -> Code[Statement] | None:
        if repair.HEADING.match(reply):
            return None
        try:
            found = self.read(reply)
        except SyntaxError:
            return None
        # Even a body parses at the top level, so only the function's name shows a whole program.
        if not function_named(found, signature.name):
            return None
        # In JavaScript, fenced blocks parse as template strings.
        tokens = found[0].node.parent.walk()
        if any(token.type == "template_string" and token.text == "``" for token in tokens):
            return None
        return Code(found)

    def repair(
        self, text: str, signature: Signature, *, may_be_body: bool, is_cut: bool
    ) -> Code[Statement]:
        return repair.repair(self._grammar, text, signature, may_be_body=may_be_body, is_cut=is_cut)

    def is_in_library(self, name: str) -> bool:
        return bool(self._grammar.library.fullmatch(name))

    def count_parameters(self, signature: Signature) -> int:
        return len(self._parse_header(signature).parameters)

    def list_parameters(self, signature: Signature) -> list[str]:
        """Leaves out keywords, which tree-sitter takes for names, and names that hide a type."""
        grammar = self._grammar
        uses = resolve_names(grammar, self._parse_header(signature).body.inside(()))
        hiding = set()
        if grammar.declares_before_use:
            hiding = {use.binding for use in uses if use.node.type == "type_identifier"}
        return [
            node.text
            for node, binding, declares in uses
            if declares and binding and binding.kind is NameKind.VARIABLE and binding not in hiding
            if node.text not in grammar.keywords
        ]

    def write_forwarder(self, signature: Signature, callee: str) -> str:
        arguments = ", ".join(self.list_parameters(signature))
        return f"{signature.header}\n    return {callee}({arguments});\n}}"

    def find_shadowing_data(
        self, statements: Sequence[Statement], entry_point: str
    ) -> Collection[Statement]:
        return ()  # these languages do not let data be declared under a function's name

    def read_reference(self, task: Task) -> tuple[list[Statement], Signature | None]:
        context, name = self.read(task.context), task.entry_point
        code = self.with_context(self.read(task.code), context)
        definition = function_named(code, name)
        if not (definition and definition.function):
            return code, None
        header = definition.function.header
        named = self.read(header + "\n}")[0].reads
        others = [
            other
            for other in code
            if name not in other.binds
            if other.role is not Role.EXTENSION or other.binds & named
            if other.role is not Role.DIRECTIVE or self._grammar.serves(other.node, header)
        ]
        given = defined_names(context)
        gained = [other for other in needed_for(others, named, name) if not other.binds & given]
        context = self.with_context(gained, context)
        # A directive that the header gained must precede the helpers, as it does in the reference.
        places = {other.key: place for place, other in enumerate(code)}
        if all(other.key in places for other in context):
            context.sort(key=lambda other: places[other.key])
        signature = Signature(name, header, self.write(context), defined_names(context))
        return self.with_context(code, context), signature

    def list_input_names(self, task: Task) -> set[str]:
        sources = [task.input_setup, *(test.expression or test.input for test in task.tests)]
        return set(_WORD.findall(_STRING.sub(" ", "\n".join(sources))))

    def list_keyword_arguments(self, task: Task) -> set[str]:
        return set()

    def find_functions(self, code: str) -> Names:
        return Names(self._grammar, without_comments(self._grammar, code))

    def find_variables(self, code: str, entry_point: str) -> Names:
        definition = function_named(self.read(code), entry_point)
        if not (definition and definition.function):
            return Names(self._grammar, code)
        header = range(definition.node.start, definition.function.body.start)
        return Names(self._grammar, code, header)

    def with_function_named(self, code: str, old: str, new: str) -> str:
        return Names(self._grammar, code).rename_functions({old: new}, lambda name: name)

    def measure_shape(self, code: str, entry_point: str) -> Shape:
        return shape.measure_shape(self._grammar, code)

    def _parse_header(self, signature: Signature) -> Function:
        empty = self._grammar.parse(signature.header + "\n}").parts[0]
        if function := self._grammar.read_function(empty):
            return function
        raise SyntaxError(f"{signature.header[:40]!r} starts no function")
