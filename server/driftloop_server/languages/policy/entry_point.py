"""Finds the function to call in a program, even if the model renamed it or put it in a class."""

import re
from collections.abc import Sequence

from driftloop_server.core.language import Signature
from driftloop_server.languages.masked_text import plain_spelling
from driftloop_server.languages.policy.parser import Parser
from driftloop_server.languages.policy.statements import Role, S, defined_names, function_named

_TEST_NAME = re.compile(r"test[_A-Z]")


def find_entry_point(
    parser: Parser[S], statements: Sequence[S], signature: Signature
) -> str | None:
    """Returns the name asked for or, failing that, the function that the others serve."""
    if function_named(statements, signature.name):
        return signature.name
    if signature.name in defined_names(each for each in statements if not each.is_import):
        return signature.name
    count = parser.count_parameters(signature)
    fitting = [
        (function.name, statement)
        for statement in statements
        if (function := statement.function) and count in function.arity
        if function.name not in signature.given_names
        if statement.role is not Role.DEMONSTRATION and not statement.is_stub
    ]
    if not fitting:
        return None
    # These are preferences only. A function that changes its argument returns nothing.
    fitting = [(name, each) for name, each in fitting if not _TEST_NAME.match(name)] or fitting
    fitting = [(name, each) for name, each in fitting if each.returns_a_value] or fitting
    helpers = {read for name, each in fitting for read in each.reads - {name}}
    fitting = [(name, each) for name, each in fitting if name not in helpers] or fitting
    name, _ = fitting[-1]
    return name


def with_method_exposed(parser: Parser[S], statements: list[S], signature: Signature) -> list[S]:
    """Adds a function that calls the answer, if that is a method, as in `class Solution`."""
    classes = [s for s in statements if s.is_class and not s.binds & signature.given_names]
    if not classes:
        return statements
    entry_point = find_entry_point(parser, statements, signature)
    if entry_point == signature.name:
        return statements
    count = parser.count_parameters(signature)
    methods = [each for owner in classes for each in owner.methods if count in each.function.arity]
    wanted = plain_spelling(signature.name)
    found = [each for each in methods if plain_spelling(each.function.name) == wanted]
    if not found and entry_point is None:
        public = [each for each in methods if not each.function.name.startswith("_")]
        found = [each for each in public if each.owner == "Solution"]
    if not found:
        return statements
    return statements + parser.read(parser.write_forwarder(signature, found[0].callee))
