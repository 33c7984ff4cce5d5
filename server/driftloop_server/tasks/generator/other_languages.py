"""Gives a generated function's code and tests in any language."""

from collections.abc import Sequence
from typing import Any, cast

from driftloop_sandbox.parsing import evaluate_literal
from driftloop_server.core.language import Language
from driftloop_server.core.task import DEFAULT_LANGUAGE, Test
from driftloop_server.core.writing import INTEGER, STRING, OperationWriter, Type
from driftloop_server.tasks.generator import rendering
from driftloop_server.tasks.generator.code import ENTRY_POINT, Form, write_python
from driftloop_server.tasks.generator.function import GeneratedFunction, OperationUse
from driftloop_server.tasks.generator.operation import ValueKind
from driftloop_server.tasks.porting import rewritten

_TYPES = {
    ValueKind.NUMBER: INTEGER,
    ValueKind.TEXT: STRING,
    ValueKind.LIST: Type("list", (INTEGER,)),
    ValueKind.WORDS: Type("list", (STRING,)),
    ValueKind.DICTIONARY: Type("dict", (STRING, INTEGER)),
    ValueKind.PAIRS: Type("list", (Type("tuple", (INTEGER, INTEGER)),)),
}
# Without a loop, a task's code is the same in the first two forms. `origin.py` reports the first.
_STYLES = {Form.FUNCTIONAL: "plain", Form.LOOP: "loop", Form.HELPERS: "helpers"}


def available_forms(language: Language) -> list[Form]:
    """Only Python has comprehensions."""
    return list(Form if language.name == DEFAULT_LANGUAGE else _STYLES)


def write_code_and_tests(
    language: Language, function: GeneratedFunction, tests: Sequence[Test], form: Form
) -> tuple[str, tuple[Test, ...]]:
    if language.name == DEFAULT_LANGUAGE:
        return write_python(function, form), tuple(tests)
    values = list(zip(function.names, map(_TYPES.__getitem__, function.kinds), strict=True))

    def use(of: OperationUse) -> rendering.OperationUse:
        return rendering.OperationUse(
            of.operation.name, [values[place] for place in of.operands], of.k
        )

    steps = [
        rendering.Assignment(*value, *map(use, step.uses))
        for value, step in zip(values[len(function.takes) :], function.steps, strict=True)
    ]
    renderer = rendering.Renderer(cast(OperationWriter, language.writer), _STYLES[form])
    code = renderer.program(ENTRY_POINT, values[: len(function.takes)], steps)
    return code, tuple(
        rewritten(test, _arguments(test), evaluate_literal(test.output or ""), language)
        for test in tests
    )


def _arguments(test: Test) -> tuple[Any, ...]:
    return tuple(evaluate_literal(f"[{test.input}]"))
