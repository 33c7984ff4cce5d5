"""Writes what the model reads of a family: its donors' functions, and its calls."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import combinations
from random import Random

from driftloop import messages
from driftloop_server.core.transplants import Donor
from driftloop_server.experiments.probes.transplant.families import Example, Family
from driftloop_server.tasks.generator.code import ENTRY_POINT, Form, write_python
from driftloop_server.tasks.generator.function import FunctionStep, GeneratedFunction
from driftloop_server.tasks.generator.operation import LIST, TEXT, ValueKind
from driftloop_server.tasks.generator.text import Register, describe

HEAD = f"The Python function `{ENTRY_POINT}` is as follows.\n\n"
_REGISTER_PAIRS = list(combinations(Register, 2))
_FORM_PAIRS = list(combinations(Form, 2))


class Source(StrEnum):
    TEXT = "text"
    CODE = "code"
    SCRAMBLED = "scrambled"


def write_family(number: int, family: Family) -> messages.Transplanted:
    """Returns the family's event, without what needs a model."""
    gives = family.uses[0].operation.gives
    functions = [
        GeneratedFunction(use.operation.takes, (FunctionStep(use),)) for use in family.uses
    ]
    return messages.Transplanted(
        family=number,
        operations=[use.operation.name for use in family.uses],
        donor_calls=[_write_call(example, gives) for example in family.donor_calls],
        receivers=[_write_call(example, gives) for example in family.receivers],
        donors=_write_donors(number, functions),
    )


def list_donors(family: messages.Transplanted) -> list[Donor]:
    return [
        [f"{HEAD}{donor.function}\n\n{call.prompt}" for call in family.donor_calls]
        for donor in family.donors
    ]


def _write_donors(
    number: int, functions: Sequence[GeneratedFunction]
) -> Iterator[messages.TransplantDonor]:
    """Shows the functions in two registers and two forms. Each such choice comes in its turn."""
    turn, place = divmod(number, len(_FORM_PAIRS))
    for register in _REGISTER_PAIRS[(place + turn) % len(_REGISTER_PAIRS)]:
        for function in functions:
            text = describe(function, register)
            yield messages.TransplantDonor(source=Source.TEXT, style=register, function=text)
    for form in _FORM_PAIRS[place]:
        for function in functions:
            code = write_python(function, form)
            yield messages.TransplantDonor(source=Source.CODE, style=form, function=code)
    for function in functions:
        yield messages.TransplantDonor(
            source=Source.SCRAMBLED, style=Form.COMPREHENSION, function=_scramble(function)
        )


def _scramble(function: GeneratedFunction) -> str:
    """Shuffles the characters of the body. Shuffled words would leave `max` its meaning."""
    *_, signature, body = write_python(function, Form.COMPREHENSION).splitlines()
    characters = list(body.strip())
    Random(body).shuffle(characters)
    return f"{signature}\n    {''.join(characters).strip()}"


def _write_call(example: Example, gives: ValueKind) -> messages.TransplantCall:
    """Ends the prompt where the answers begin to differ: past a bracket, and with no quote."""
    call = f"{ENTRY_POINT}({', '.join(map(repr, example.arguments))})"
    prompt = f">>> print({call})\n" if gives is TEXT else f">>> {call}\n"
    if gives is LIST:
        prompt += "["
    # The line's end keeps an answer from being the start of another.
    return messages.TransplantCall(
        prompt=prompt, answers=[f"{answer}\n" for answer in example.answers]
    )
