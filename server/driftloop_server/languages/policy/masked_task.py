"""Masks a whole task, and then each program that a model writes for it in the same way."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from driftloop_server.core.language import (
    Language,
    MaskedTask,
    Masking,
    Program,
    Shape,
    Signature,
    UnfitTaskError,
)
from driftloop_server.core.task import Task
from driftloop_server.languages.masked_text import masked_text, with_other_spellings
from driftloop_server.languages.policy.demonstrations import without_demonstrations
from driftloop_server.languages.policy.masks import (
    choose_function_masks,
    choose_variable_masks,
    mask_functions,
    mask_variables,
    numbered_names,
)
from driftloop_server.languages.policy.parser import Parser
from driftloop_server.languages.policy.statements import Role, S

_WORD = re.compile(r"\w+")


def mask_task(parser: Parser[S], language: Language, task: Task, masking: Masking) -> MaskedTask:
    statements, signature = parser.read_reference(task)
    name = task.entry_point
    if signature is None:
        raise UnfitTaskError(f"its reference has no function {name} at the top level")
    statements = without_demonstrations(parser, statements, name, signature.given_names)
    masked = MaskedTask(language, task, task.text, parser.write(statements).strip(), signature)
    if masking is not Masking.NONE:
        masked = _with_functions_masked(parser, masked)
    if masking is Masking.ALL:
        masked = _with_variables_masked(parser, masked)
    return masked


def mask_program(parser: Parser[S], program: Program, masked: MaskedTask) -> str:
    name = masked.signature.name
    if masked.masking is Masking.NONE:
        if program.entry_point == name:
            return program.code
        return parser.with_function_named(program.code, program.entry_point, name)
    masks = {kept: kept for kept in masked.kept} | {program.entry_point: name}
    code = mask_functions(parser.find_functions(program.code), masks)
    if masked.masking is Masking.ALL:
        return mask_variables(parser.find_variables(code, name), masked.kept)
    return code


def measure_shape(parser: Parser[S], code: str, entry_point: str, given: Collection[str]) -> Shape:
    """Leaves out directives and what only defines `given` names, which any two programs share."""
    functions = parser.find_functions(code)
    masks = choose_function_masks(functions, entry_point, given)
    name = masks[entry_point]
    # A context may hold an earlier version of the function, which is the model's work all the same.
    shared = set(given) - {name}
    written = [
        statement
        for statement in parser.read(mask_functions(functions, masks))
        if statement.role is not Role.DIRECTIVE
        if not (shared and statement.binds and statement.binds <= shared)
    ]
    source = mask_variables(parser.find_variables(parser.write(written), name))
    return parser.measure_shape(source, name)


def _with_functions_masked(parser: Parser[S], plain: MaskedTask) -> MaskedTask:
    task, given = plain.task, plain.signature.given_names
    # An input that names a function must still find it.
    kept = given & parser.list_input_names(task)
    functions = parser.find_functions(plain.code)
    masks = choose_function_masks(functions, task.entry_point, kept)
    code = mask_functions(functions, masks)
    context = mask_functions(parser.find_functions(plain.signature.context), masks)
    signature = _read_signature(parser, task, code, masks[task.entry_point], context)
    shown = {old: new for old, new in masks.items() if old in given or old == task.entry_point}
    text = masked_text(task.text, with_other_spellings(shown, task.text))
    return MaskedTask(plain.language, task, text, code, signature, Masking.FUNCTIONS, kept)


def _with_variables_masked(parser: Parser[S], masked: MaskedTask) -> MaskedTask:
    task, before = masked.task, masked.signature
    in_code = parser.find_variables(masked.code, before.name)
    in_context = parser.find_variables(before.context, before.name)
    given_variables = before.given_names
    if not before.outline:
        given_variables = given_variables.intersection(in_context.variables)
    kept = masked.kept | given_variables | parser.list_keyword_arguments(task)
    masks = choose_variable_masks(in_code, kept)
    code = in_code.rename_variables(masks)

    # The context gets the code's masks, so that the code starts with it. It has variables of its
    # own only if the reference replaces one of its helpers.
    known = {*in_code.variables, *in_code.other_names, *kept}
    own = [name for name in in_context.variables if name not in known]
    free = numbered_names("v", {*known, *in_context.other_names, *masks.values()})
    context = in_context.rename_variables(masks | dict(zip(own, free, strict=False)))

    signature = _read_signature(parser, task, code, before.name, context)
    text = _with_legend(masked.text, masks, before.header, signature.header)
    return replace(
        masked, text=text, code=code, signature=signature, masking=Masking.ALL, kept=kept
    )


def _read_signature(parser: Parser[S], task: Task, code: str, name: str, context: str) -> Signature:
    if task.scaffold:
        context = task.context  # it is an outline, which says nothing without its names
    _, signature = parser.read_reference(
        replace(task, code=code, entry_point=name, context=context)
    )
    assert signature is not None
    return signature


def _with_legend(text: str, masks: Mapping[str, str], header: str, masked_header: str) -> str:
    """A text that speaks of `low` and `high` would otherwise no longer say which is which."""
    named = set(_WORD.findall(header)) & set(_WORD.findall(text))
    shown = set(_WORD.findall(masked_header))
    legend = [f"{old} is `{new}`" for old, new in masks.items() if old in named and new in shown]
    if not legend:
        return text
    return f"{text}\n\nIn the signature, {', '.join(legend)}."
