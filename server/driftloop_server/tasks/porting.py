"""Carries a task's signature and tests into another language. The port has no reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftloop_sandbox import UNDEFINED, Value
from driftloop_server.core.language import Language, MaskedTask, Masking, UnfitTaskError
from driftloop_server.core.task import Task, Test
from driftloop_server.core.writing import Type, type_of


def ported(masked: MaskedTask, outputs: Sequence[Value | None], language: Language) -> MaskedTask:
    """`outputs` has what each test returns. It raises UnfitTaskError if there can be no port."""
    task, name = masked.task, masked.signature.name
    try:
        calls = [masked.language.arguments_in(test) for test in task.tests]
        if None in calls or None in outputs:
            raise ValueError("a test is more than a call with literal arguments")
        inputs = [[_carried(value.data, language) for value in call or ()] for call in calls]
        results = [_carried(value.data, language) for value in outputs if value]
        names = masked.language.parameters_of(masked.signature)
        if any(len(given) != len(names) for given in inputs):
            raise ValueError("a test does not give each parameter in turn")
        columns = [*zip(*inputs, strict=True), results]
        *types, returns = (_type_in(language, column) for column in columns)
        code = _header_in(language, name, list(zip(names, types, strict=True)), returns, columns)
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
    # Its own names are as masked already, but a model's program gets masked like any other.
    masking = Masking.NONE if masked.masking is Masking.NONE else masked.masking
    return replace(language.mask_task(port, masking), code="")


def rewritten(test: Test, arguments: Sequence[Any], output: Any, language: Language) -> Test:
    literal = language.writer.literal
    return Test(", ".join(map(literal, arguments)), literal(output), test.facet, test.exact)


def largest_in(data: Any) -> int:
    """Returns the size of the largest integer anywhere in the data."""
    if isinstance(data, dict | list | tuple):
        members = [*data, *data.values()] if isinstance(data, dict) else data
        return max(map(largest_in, members), default=0)
    return abs(data) if isinstance(data, int) else 0


def _carried(data: Any, language: Language) -> Any:
    """Turns `undefined` into None for a language that has only one kind of nothing."""
    if isinstance(data, list):
        return type(data)(_carried(member, language) for member in data)
    if type(data) is dict:
        return {key: _carried(member, language) for key, member in data.items()}
    return None if data is UNDEFINED and language.runtime != "javascript" else data


def _type_in(language: Language, values: Sequence[Any]) -> Type:
    try:
        return type_of(values)
    except ValueError as error:
        if _writes_types(language):
            raise ValueError(f"a parameter or the result has no one type: {error}") from None
        return type_of([])


def _writes_types(language: Language) -> bool:
    return len({language.writer.function("f", [], type_of([v]), "") for v in (0, "")}) > 1


def _header_in(
    language: Language, name: str, parameters: list[tuple[str, Type]], returns: Type, data: Any
) -> str:
    """Returns an empty function. Its parameters get an underscore if one is a keyword there."""
    for ending in ("", "_"):
        named = [(each + ending, type_) for each, type_ in parameters]
        function = language.writer.function(name, named, returns, "")
        code = language.writer.program([function], largest=largest_in(data))
        signature = language.signature_of(
            Task(id="", text="", code=code, entry_point=name, tests=(), language=language.name)
        )
        is_read_back = language.parameters_of(signature) == [each for each, _ in named]
        if is_read_back and language.shape_of(code, name):
            return code
    raise ValueError("its names are not allowed there")
