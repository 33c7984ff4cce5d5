"""Gives a generated function's code and tests in any language."""

from collections.abc import Sequence
from typing import Any, cast

from driftloop_sandbox.parsing import literal_of
from driftloop_server.core.language import Language
from driftloop_server.core.task import DEFAULT_LANGUAGE, Test
from driftloop_server.core.writing import INTEGER, STRING, OperationWriter, Type
from driftloop_server.tasks import rendering
from driftloop_server.tasks.graded.code import ENTRY_POINT, Form, code_of
from driftloop_server.tasks.graded.function import Function, Use
from driftloop_server.tasks.graded.operation import Kind
from driftloop_server.tasks.porting import largest_in, rewritten

_TYPES = {
    Kind.NUMBER: INTEGER,
    Kind.TEXT: STRING,
    Kind.LIST: Type("list", (INTEGER,)),
    Kind.WORDS: Type("list", (STRING,)),
    Kind.DICTIONARY: Type("dict", (STRING, INTEGER)),
    Kind.PAIRS: Type("list", (Type("tuple", (INTEGER, INTEGER)),)),
}
# A task that needs no loop has the same code in the first two, and is then known by the first.
_STYLES = {Form.FUNCTIONAL: "plain", Form.LOOP: "loop", Form.HELPERS: "helpers"}
_EXACT_INTEGERS = 2**53 // 16  # what JavaScript holds exactly, with room for a list's sum


def forms_in(language: Language) -> list[Form]:
    """Only Python has comprehensions."""
    return list(Form if language.name == DEFAULT_LANGUAGE else _STYLES)


def written_in(
    language: Language, function: Function, tests: Sequence[Test], form: Form
) -> tuple[str, tuple[Test, ...]]:
    """Returns the code and the tests. A test whose integers outgrow a language is left out."""
    if language.name == DEFAULT_LANGUAGE:
        return code_of(function, form), tuple(tests)
    sizes = {test: largest_in(function.values(_arguments(test))) for test in tests}
    kept = [test for test in tests if sizes[test] < _EXACT_INTEGERS]
    values = list(zip(function.names, map(_TYPES.__getitem__, function.kinds), strict=True))

    def use(of: Use) -> rendering.Use:
        return rendering.Use(of.operation.name, [values[place] for place in of.operands], of.k)

    steps = [
        rendering.Assignment(*value, *map(use, step.uses))
        for value, step in zip(values[len(function.takes) :], function.steps, strict=True)
    ]
    renderer = rendering.Renderer(cast(OperationWriter, language.writer), _STYLES[form])
    largest = max(map(sizes.__getitem__, kept), default=0)
    return renderer.program(ENTRY_POINT, values[: len(function.takes)], steps, largest), tuple(
        rewritten(test, _arguments(test), literal_of(test.output or ""), language) for test in kept
    )


def _arguments(test: Test) -> tuple[Any, ...]:
    return tuple(literal_of(f"[{test.input}]"))
