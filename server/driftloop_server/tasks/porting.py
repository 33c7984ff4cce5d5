"""Carries a task's signature and tests into another language. The port has no reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftloop_sandbox import UNDEFINED, Value
from driftloop_server.core.language import Language, MaskedTask, UnfitTaskError
from driftloop_server.core.task import Task, Test
from driftloop_server.core.writing import Type, infer_type


def ported(masked: MaskedTask, outputs: Sequence[Value | None], language: Language) -> MaskedTask:
    """`outputs` has what each test returns. It raises UnfitTaskError if there can be no port."""
    task = masked.task
    name = masked.signature.name
    try:
        calls = [masked.language.read_arguments(test) for test in task.tests]
        if None in calls or None in outputs:
            raise ValueError("a test is more than a call with literal arguments")
        inputs = [[_carried(value.data, language) for value in call or ()] for call in calls]
        results = [_carried(value.data, language) for value in outputs if value]
        names = masked.language.list_parameters(masked.signature)
        if any(len(given) != len(names) for given in inputs):
            raise ValueError("a test does not give each parameter in turn")
        columns = [*zip(*inputs, strict=True), results]
        *types, returns = (_choose_type(language, column) for column in columns)
        code = _write_header(language, name, list(zip(names, types, strict=True)), returns, columns)
        each = zip(task.tests, inputs, results, strict=True)
        tests = tuple(rewritten(*parts, language) for parts in each)
    except ValueError as error:
        raise UnfitTaskError(f"it cannot be written in {language.title}, since {error}") from None
    port = Task(
        id=task.id,
        text=masked.text,
        code=code,
        entry_point=name,
        tests=tests,
        tolerance=task.tolerance,
        language=language.name,
    )
    # The port's names are masked already. This sets how a model's program will be masked.
    return replace(language.mask_task(port, masked.masking), code="")


def rewritten(test: Test, arguments: Sequence[Any], output: Any, language: Language) -> Test:
    literal = language.writer.literal
    return Test(", ".join(map(literal, arguments)), literal(output), test.facet, test.exact)


def largest_integer(data: Any) -> int:
    """Returns the size of the largest integer anywhere in the data."""
    if isinstance(data, dict | list | tuple):
        members = [*data, *data.values()] if isinstance(data, dict) else data
        return max(map(largest_integer, members), default=0)
    return abs(data) if isinstance(data, int) else 0


def _carried(data: Any, language: Language) -> Any:
    """Turns `undefined` into None for a language that has only one kind of nothing."""
    if isinstance(data, list):
        return type(data)(_carried(member, language) for member in data)
    if type(data) is dict:
        return {key: _carried(member, language) for key, member in data.items()}
    return None if data is UNDEFINED and language.runtime != "javascript" else data


def _choose_type(language: Language, values: Sequence[Any]) -> Type:
    try:
        return infer_type(values)
    except ValueError as error:
        if _writes_types(language):
            raise ValueError(f"a parameter or the result has no one type: {error}") from None
        return infer_type([])


def _writes_types(language: Language) -> bool:
    return len({language.writer.function("f", [], infer_type([v]), "") for v in (0, "")}) > 1


def _write_header(
    language: Language, name: str, parameters: list[tuple[str, Type]], returns: Type, data: Any
) -> str:
    """Returns an empty function. Its parameters get an underscore if one is a keyword there."""
    for ending in ("", "_"):
        named = [(each + ending, type_) for each, type_ in parameters]
        function = language.writer.function(name, named, returns, "")
        code = language.writer.program([function], largest=largest_integer(data))
        signature = language.read_signature(
            Task(id="", text="", code=code, entry_point=name, tests=(), language=language.name)
        )
        is_read_back = language.list_parameters(signature) == [each for each, _ in named]
        if is_read_back and language.compute_shape(code, name):
            return code
    raise ValueError("its names are not allowed there")
