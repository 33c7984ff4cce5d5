"""Builds the document that says what became of one function."""

from driftloop import messages
from driftloop_server.core.words import counted
from driftloop_server.present.document import (
    Answer,
    Block,
    Caution,
    Document,
    Heading,
    Listing,
    Paragraph,
)
from driftloop_server.present.words import enum_words


def document(found: messages.MeasureResponse, *, is_own_text: bool) -> Document:
    """`is_own_text` says that the description is the caller's, and not the model's."""
    blocks: list[Block] = [_answer(found, is_own_text), *map(Caution, found.warnings)]
    if found.description:
        heading = "The description" if is_own_text else "The model's description"
        blocks += [Heading(heading), *map(Paragraph, found.description.splitlines())]
    if found.program:
        lines = [f"  {line}" for line in found.program.expandtabs(4).splitlines()]
        blocks += [Heading("What it wrote from that"), Listing(lines)]
    if found.HasField("first_difference"):
        failed = found.first_difference
        lines = [f"  {line}" for line in (*failed.call.splitlines(), failed.detail)]
        blocks += [Heading("The first call that differs"), Listing(lines)]
    return [*blocks, Paragraph(_describe_tests(found))]


def _answer(found: messages.MeasureResponse, is_own_text: bool) -> Answer:
    name = found.entry_point
    way = "this description" if is_own_text else "a round trip"
    if found.survived:
        return Answer(f"{name} kept its behaviour through {way}.")
    if found.HasField("false_example"):
        example = found.false_example
        reason = f"One of its examples is false: {example.call} {example.detail}."
    elif found.status == messages.STATUS_PASSED:
        reason = "The description spells out the code, and so does not say what it means."
    elif found.status == messages.STATUS_TIMEOUT:
        reason = "The new program runs out of time."
    elif found.program:
        reason = (
            f"The new program passes {found.tests_passed} of {counted(found.test_count, 'test')}."
        )
    else:
        reason = (
            f"The model's reply could not be used: {enum_words(messages.Status, found.status)}."
        )
    return Answer(f"{name} did not keep its behaviour through {way}.", [reason])


def _describe_tests(found: messages.MeasureResponse) -> str:
    tests, strength = counted(found.test_count, "test"), found.test_strength
    if not found.HasField("test_strength"):
        return f"It has {tests}, whose strength was not measured."
    caught = round(strength.mutation_score * strength.mutants)
    return (
        f"It has {tests}, which take {strength.branch_coverage:.0%} of its branches and catch "
        f"{caught} of {counted(strength.mutants, 'mutant')}."
    )
