"""Masks a whole task, and then each program that a model writes for it in the same way."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from driftloop_server.core.language import MaskedTask, Masking, Program, Signature
from driftloop_server.core.task import Task
from driftloop_server.languages.masked_text import masked_text
from driftloop_server.languages.trees.grammar import Grammar, Role
from driftloop_server.languages.trees.masking import Names, without_comments
from driftloop_server.languages.trees.statements import (
    Statement,
    bound_by,
    function_named,
    needed_for,
    source_of,
    statements_in,
    with_context,
)

_WORD = re.compile(r"[\w$]+")
_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?""")


def reference_in(grammar: Grammar, task: Task) -> tuple[list[Statement], Signature | None]:
    """Returns the reference with its context, and its signature if it has the function.

    The signature's context gains what the header itself needs. It may raise SyntaxError.
    """
    context, name = statements_in(grammar, task.context), task.entry_point
    code = with_context(statements_in(grammar, task.code), context)
    if not (statement := function_named(code, name)) or not statement.function:
        return code, None
    header = statement.function.header
    named = statements_in(grammar, header + "\n}")[0].reads
    others = [
        other
        for other in code
        if name not in other.binds
        if other.role is not Role.EXTENSION or other.binds & named
        if other.role is not Role.DIRECTIVE or grammar.serves(other.node, header)
    ]
    needed = needed_for(others, named, name)
    bound = bound_by(context)
    context = with_context([other for other in needed if not other.binds & bound], context)
    # A directive that the header gained must precede the helpers, as it does in the reference.
    places = {other.key: place for place, other in enumerate(code)}
    if all(other.key in places for other in context):
        context.sort(key=lambda other: places[other.key])
    return with_context(code, context), Signature(
        name, header, source_of(context), bound_by(context)
    )


def masked(grammar: Grammar, plain: MaskedTask, masking: Masking) -> MaskedTask:
    if masking is not Masking.NONE:
        plain = _with_functions_masked(grammar, plain)
    return _with_variables_masked(grammar, plain) if masking is Masking.ALL else plain


def mask_program(grammar: Grammar, program: Program, task: MaskedTask) -> str:
    name = task.signature.name
    masks = {kept: kept for kept in task.kept} | {program.entry_point: name}
    if task.masking is Masking.NONE:
        return Names(grammar, program.code).with_functions(masks, helpers=False)
    code = Names(grammar, without_comments(grammar, program.code)).with_functions(masks)
    if task.masking is Masking.ALL:
        return with_variables_masked(grammar, code, name, task.kept)[0]
    return code


def with_variables_masked(
    grammar: Grammar, code: str, entry_point: str, keep: Collection[str] = ()
) -> tuple[str, dict[str, str]]:
    """Returns the code and the masks, of which the entry point's parameters get the first."""
    statement, header = function_named(statements_in(grammar, code), entry_point), range(0)
    if statement and statement.function:
        header = range(statement.node.start, statement.function.body.start)
    names = Names(grammar, code)
    masks = names.variable_masks(header, keep)
    return names.with_variables(masks), masks


def _with_functions_masked(grammar: Grammar, plain: MaskedTask) -> MaskedTask:
    task, given = plain.task, plain.signature.given_names
    # An input that names a function must still find it.
    sources = [task.input_setup, *(test.expression or test.input for test in task.tests)]
    kept = given & set(_WORD.findall(_STRING.sub(" ", "\n".join(sources))))
    names = Names(grammar, without_comments(grammar, plain.code))
    masks = names.function_masks(task.entry_point, kept)
    context = Names(grammar, without_comments(grammar, plain.signature.context))
    code = names.with_functions(masks)
    signature = _signature(grammar, code, masks[task.entry_point], context.with_functions(masks))
    shown = {old: new for old, new in masks.items() if old in given or old == task.entry_point}
    text = masked_text(task.text, _in_any_spelling(shown, task.text))
    return MaskedTask(plain.language, task, text, code, signature, Masking.FUNCTIONS, kept)


def _with_variables_masked(grammar: Grammar, task: MaskedTask) -> MaskedTask:
    before = task.signature
    given: Sequence[Statement] = statements_in(grammar, before.context)
    kept = task.kept.union(*(statement.variables for statement in given))
    code, masks = with_variables_masked(grammar, task.code, before.name, kept)
    context = Names(grammar, before.context).with_variables(masks)
    signature = _signature(grammar, code, before.name, context)
    # A text that speaks of `low` and `high` would otherwise no longer say which is which.
    named = set(_WORD.findall(before.header)) & set(_WORD.findall(task.text))
    shown = set(_WORD.findall(signature.header))
    legend = [f"{old} is `{new}`" for old, new in masks.items() if old in named and new in shown]
    text = task.text + f"\n\nIn the signature, {', '.join(legend)}." * bool(legend)
    return replace(task, text=text, code=code, signature=signature, masking=Masking.ALL, kept=kept)


def _signature(grammar: Grammar, code: str, name: str, context: str) -> Signature:
    statement = function_named(statements_in(grammar, code), name)
    assert statement is not None
    assert statement.function is not None
    given = bound_by(statements_in(grammar, context))
    return Signature(name, statement.function.header, context, given)


def _in_any_spelling(masks: Mapping[str, str], text: str) -> dict[str, str]:
    """Adds `is_prime` for `isPrime`, since texts translated from Python keep its names."""
    plain = {old.replace("_", "").lower(): new for old, new in masks.items() if old != new}
    compounds = (word for word in _WORD.findall(text) if not word.isalpha() or not word.islower())
    spellings = {word: plain.get(word.replace("_", "").lower()) for word in compounds}
    return {word: new for word, new in spellings.items() if new} | dict(masks)
