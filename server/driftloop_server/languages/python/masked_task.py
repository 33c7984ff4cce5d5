"""Masks a whole task, and then each program that a model writes for it in the same way."""

import ast
from dataclasses import replace

from driftloop_server.core.language import (
    Language,
    MaskedTask,
    Masking,
    Program,
    UnfitTaskError,
    Unusable,
    UnusableReplyError,
)
from driftloop_server.core.task import Task, Test
from driftloop_server.languages.masked_text import masked_text
from driftloop_server.languages.python.demonstrations import without_demonstrations
from driftloop_server.languages.python.masking import masked_code, masks_for
from driftloop_server.languages.python.signature import signature_of, with_context
from driftloop_server.languages.python.syntax import (
    CANNOT_REWRITE,
    TOO_INTRICATE,
    names_in,
    parse,
    words_in,
)
from driftloop_server.languages.python.variables import (
    keywords_in,
    variable_masks,
    with_variables_masked,
)


def mask_program(program: Program, masked: MaskedTask) -> str:
    name = masked.signature.name
    if masked.masking is Masking.NONE:
        renamed = program.entry_point != name
        return program.code + f"\n\n{name} = {program.entry_point}" * renamed
    try:
        code = masked_code(program.code, {n: n for n in masked.kept} | {program.entry_point: name})
        if masked.masking is Masking.ALL:
            return with_variables_masked(code, name, masked.kept)
        return code
    except CANNOT_REWRITE:
        raise UnusableReplyError(Unusable.SYNTAX_ERROR, TOO_INTRICATE) from None


def mask_task(language: Language, task: Task, masking: Masking) -> MaskedTask:
    try:
        masked = _unmasked(language, task)
        if masking is not Masking.NONE:
            masked = _with_functions_masked(masked)
        return _with_variables_masked(masked) if masking is Masking.ALL else masked
    except SyntaxError as error:
        raise UnfitTaskError(f"its reference fails (syntax error): {error.msg}") from None
    except CANNOT_REWRITE:
        raise UnfitTaskError(f"its reference cannot be masked: {TOO_INTRICATE}") from None


def _unmasked(language: Language, task: Task) -> MaskedTask:
    code = with_context(task.code, task.context)
    signature = signature_of(code, task.entry_point, task.context, decorated=task.is_own_code)
    if signature is None:
        raise UnfitTaskError(f"its reference has no `def {task.entry_point}` at the top level")
    code = without_demonstrations(code, task.entry_point, signature.given_names)
    return MaskedTask(language, task, task.text, code.strip(), signature)


def _with_functions_masked(plain: MaskedTask) -> MaskedTask:
    task = plain.task
    # An input that names a function must still find it.
    kept = plain.signature.given_names & names_in(_inputs(task))
    masks = masks_for(plain.code, task.entry_point, kept)
    code, name = masked_code(plain.code, masks), masks[task.entry_point]
    signature = signature_of(
        code, name, masked_code(plain.signature.context, masks), decorated=task.is_own_code
    )
    assert signature is not None
    shown = {task.entry_point} | plain.signature.given_names
    text = masked_text(task.text, {old: new for old, new in masks.items() if old in shown})
    return MaskedTask(plain.language, task, text, code, signature, Masking.FUNCTIONS, kept)


def _with_variables_masked(masked: MaskedTask) -> MaskedTask:
    task, before = masked.task, masked.signature
    scripts = parse("\n".join([task.script_setup, *(test.script for test in task.tests)]))
    variables = variable_masks(before.context, before.name).keys() & before.given_names
    kept = masked.kept | variables | keywords_in(_inputs(task)) | keywords_in(scripts)
    code = with_variables_masked(masked.code, before.name, kept)
    signature = signature_of(
        code,
        before.name,
        with_variables_masked(before.context, "", kept),
        decorated=task.is_own_code,
    )
    assert signature is not None
    # A text that speaks of `low` and `high` would otherwise no longer say which is which.
    named = words_in(before.header) & words_in(masked.text)
    masks = variable_masks(masked.code, before.name, kept)
    shown = words_in(signature.header)
    legend = [f"{old} is `{new}`" for old, new in masks.items() if old in named and new in shown]
    text = masked.text + f"\n\nIn the signature, {', '.join(legend)}." * bool(legend)
    return replace(
        masked, text=text, code=code, signature=signature, masking=Masking.ALL, kept=kept
    )


def _inputs(task: Task) -> ast.Module:
    return parse("\n".join([task.input_setup, *map(_source_of, task.tests)]))


def _source_of(test: Test) -> str:
    return test.expression.strip() or f"_({test.input}\n)"
