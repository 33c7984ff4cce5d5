"""Describes a generated function in English, in each register."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import partial
from itertools import cycle
from operator import attrgetter

from driftloop_server.tasks.generator.function import FunctionStep, GeneratedFunction
from driftloop_server.tasks.generator.operation import Operation

_LINKS = ("Then it must", "Next it has to", "After that it must")
_UNCHANGED = "No step changes an earlier value."


class Register(StrEnum):
    TERSE = "terse"
    STEPS = "steps"
    PROSE = "prose"


def describe(function: GeneratedFunction, register: Register) -> str:
    if register is Register.TERSE:
        return " ".join(_terse(function))
    places = range(len(function.kinds))
    note = [_UNCHANGED] if any(map(function.is_used_later, places)) else []
    if register is Register.STEPS:
        steps = (f"{n}. {step}" for n, step in enumerate(_steps(function), start=1))
        return "\n".join([f"Input: {_arguments(function)}.", *steps, *note])
    return " ".join([*_prose(function), *note])


def _terse(function: GeneratedFunction) -> Iterator[str]:
    names = function.names
    for n, step in enumerate(function.steps):
        name = names[len(function.takes) + n]
        lead = "return" if step is function.steps[-1] else f"let {name} be"
        said = _said(step, partial(_after, lead), names)
        yield _sentence(said if n else f"given {_listed(function.arguments)}, {said}")


def _steps(function: GeneratedFunction) -> Iterator[str]:
    names = function.names
    for step, name in zip(function.steps, names[len(function.takes) :], strict=True):
        said = _sentence(_said(step, attrgetter("instruction"), names))
        yield said if step is function.steps[-1] else f"{said} Call the result {name}."
    yield "Return the result."


def _prose(function: GeneratedFunction) -> Iterator[str]:
    yield f"This function is given {_arguments(function)}."
    names = function.names
    links = cycle(_LINKS)
    for place, step in enumerate(function.steps, start=len(function.takes)):
        if step is not function.steps[0]:
            lead = next(links)
        elif len(function.steps) > 1:
            lead = "First it has to"
        else:
            lead = "It has to"
        if step.condition:
            lead += " make a choice:"
        said = _said(step, attrgetter("instruction"), names)
        yield f"{lead} {said}."
        if function.is_used_later(place):
            yield f"The outcome is needed again, so we name it {names[place]}."
        else:
            names[place] = "that outcome"
    yield "What comes out of this is the value that it returns."


def _said(step: FunctionStep, wording: Callable[[Operation], str], names: Sequence[str]) -> str:
    first = step.use.filled(wording(step.use.operation), names)
    if not (step.condition and step.otherwise):
        return first
    condition = step.condition.filled(f"{{a}} is {step.condition.operation.phrase}", names)
    second = step.otherwise.filled(wording(step.otherwise.operation), names)
    return f"if {condition}, {first}; otherwise {second}"


def _after(lead: str, operation: Operation) -> str:
    return f"{lead} {operation.phrase}"


def _arguments(function: GeneratedFunction) -> str:
    named = zip(function.takes, function.arguments, strict=True)
    return _listed([f"{kind.description} called {name}" for kind, name in named])


def _listed(parts: Sequence[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
