"""Writes a generated function in Python, in each form."""

import textwrap
from collections.abc import Callable, Sequence
from enum import StrEnum

from driftloop_server.tasks.generator.function import FunctionStep, GeneratedFunction, OperationUse

ENTRY_POINT = "process"
_MODULES = {
    "reduce": "functools",
    "accumulate": "itertools",
    "starmap": "itertools",
    "gcd": "math",
    "lcm": "math",
}


class Form(StrEnum):
    LOOP = "loop"
    COMPREHENSION = "comprehension"
    FUNCTIONAL = "functional"
    HELPERS = "helpers"


def write_python(function: GeneratedFunction, form: Form) -> str:
    names = function.names
    helpers: list[str] = []

    def expression(use: OperationUse) -> str:
        operands = ", ".join(names[place] for place in use.operands)
        parameters, returned = _with_own_names(use)
        if form is Form.HELPERS:
            name = f"step_{len(helpers) + 1}"
            helpers.append(f"def {name}({parameters}):\n    return {returned}")
            return f"{name}({operands})"
        if form is Form.FUNCTIONAL:
            written = use.filled(use.operation.functional, names)
            return written or f"(lambda {parameters}: {returned})({operands})"
        return use.filled(use.operation.expression, names)

    results = zip(function.steps, names[len(function.takes) :], strict=True)
    if form is Form.LOOP:
        lines = [*(_statements(step, names, result) for step, result in results), "return result"]
    else:
        lines = [f"{result} = {_expression(step, expression)}" for step, result in results]
        lines[-1] = lines[-1].replace("result =", "return", 1)
    body = _indented("\n".join(lines))
    code = "\n\n".join([*helpers, f"def {ENTRY_POINT}({', '.join(function.arguments)}):\n{body}"])
    imports = [f"from {_MODULES[name]} import {name}\n" for name in _MODULES if f"{name}(" in code]
    return f"{''.join(imports)}\n{code}".lstrip()


def _with_own_names(use: OperationUse) -> tuple[str, str]:
    """Returns the parameters and the body of a function that does the operation alone."""
    names = dict(zip(use.operands, "xy", strict=False))
    places = [names.get(place, "") for place in range(max(use.operands) + 1)]
    return ", ".join(names.values()), use.filled(use.operation.expression, places)


def _expression(step: FunctionStep, written: Callable[[OperationUse], str]) -> str:
    if step.condition:
        then, condition, otherwise = map(written, step.uses)
        if " else " in then:
            then = f"({then})"
        return f"{then} if {condition} else {otherwise}"
    return written(step.use)


def _statements(step: FunctionStep, names: Sequence[str], result: str) -> str:
    def written(use: OperationUse) -> str:
        template = use.operation.loop or f"{{r}} = {use.operation.expression}"
        return use.filled(template, names, result)

    if not (step.condition and step.otherwise):
        return written(step.use)
    condition = step.condition.filled(step.condition.operation.expression, names)
    then, otherwise = (_indented(written(use)) for use in (step.use, step.otherwise))
    return f"if {condition}:\n{then}\nelse:\n{otherwise}"


def _indented(source: str) -> str:
    return textwrap.indent(source, "    ")
