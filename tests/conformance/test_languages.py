"""What every Language must do. A new one gets an entry in `EXAMPLES`."""

from dataclasses import replace
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_sandbox import Status, Value
from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.files import File
from driftloop_server.core.language import Language, Masking, Unusable, UnusableReplyError
from driftloop_server.core.task import Test
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.languages import LANGUAGES
from driftloop_server.tasks.reader import read_tasks


class Example(NamedTuple):
    """`source` documents `triple`, which has a comment, a helper `thrice` and a variable `amount`.

    `body` is a right answer that continues the signature, and `broken` does not parse.
    """

    source: str
    body: str
    broken: str


EXAMPLES = {
    "python": Example(
        source=(
            "def thrice(n):\n    return 3 * n\n\n"
            'def triple(amount):\n    """Multiply it by three.\n\n'
            '    >>> triple(2)\n    6\n    """\n'
            "    return thrice(amount)  # a giveaway\n"
        ),
        body="\n    return amount + amount + amount\n",
        broken="\n    return amount +\n",
    ),
}


@pytest.fixture(scope="module", params=LANGUAGES, ids=lambda language: language.name)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def task(language):
    [task] = read_tasks(File("it" + language.suffix, EXAMPLES[language.name].source.encode()))
    return task


@pytest.fixture
def passes(sandbox, task):
    def passes(program):
        results = sandbox.run(program.code, program.entry_point, unchecked_tests(task).cases)
        return {result.status for result in results} == {Status.PASSED}

    return passes


def test_it_has_every_member_of_the_protocol(language):
    assert {name for name in vars(Language) if name[0] != "_"} <= set(dir(language))
    assert language.title in Prompts.defaults(language).write.message


def test_a_documented_function_is_a_task_whose_reference_passes(language, task, passes):
    assert (task.language, task.entry_point) == (language.name, "triple")
    assert task.text == "Multiply it by three."
    assert passes(language.reference_of(task))


@pytest.mark.parametrize(
    ("masking", "hidden"),
    [
        (Masking.NONE, []),
        (Masking.FUNCTIONS, ["triple", "thrice", "three"]),
        (Masking.ALL, ["triple", "thrice", "three", "amount"]),
    ],
)
def test_masking_hides_names_and_keeps_behaviour(language, task, passes, masking, hidden):
    masked = language.mask_task(task, masking)
    assert [
        word for word in ("triple", "thrice", "three", "amount") if word not in masked.code
    ] == (hidden)
    assert passes(masked.program(masked.code))
    reply = f"Here:\n```{language.name}\n{masked.code}\n```\nDone."
    assert masked.code_in(reply).strip() == masked.code
    plain = language.shape_of(task.code, task.entry_point)
    assert language.shape_of(masked.code, masked.signature.name).equals(plain)


def test_a_body_is_completed_with_the_signature(language, task, passes):
    signature, body = language.signature_of(task), EXAMPLES[language.name].body
    assert passes(language.program_in(body, signature))
    assert passes(language.program_as_written(body, task, continues=True))
    written = signature.header + body
    assert language.is_same_program(written, written + "\n\n")
    assert not language.is_same_program(written, task.code)
    assert signature.header not in language.without_headers(signature.header + body)


def test_what_does_not_parse_is_refused_as_such(language, task):
    signature = language.signature_of(task)
    broken = signature.header + EXAMPLES[language.name].broken
    with pytest.raises(UnusableReplyError) as raised:
        language.program_in(broken, signature)
    assert raised.value.status is Unusable.SYNTAX_ERROR
    assert language.shape_of(broken, "triple") is None
    assert language.signature_of(replace(task, code=broken)).name == "triple"
    with pytest.raises(BadTaskError, match="`context`"):
        language.validate_source(broken, "`context`")
    with pytest.raises(BadTaskError, match="test 7"):
        language.validate_test(Test(script=broken), "test 7")


@given(st.text("abc .,\n", max_size=60))
def test_prose_alone_is_no_program(language, task, prose):
    with pytest.raises(UnusableReplyError):
        language.program_in(prose.lstrip(), language.signature_of(task))


def test_a_tests_arguments_and_answer_are_read_and_written_as_literals(language, task):
    [test] = task.tests
    assert [argument.data for argument in language.arguments_in(test)] == [2]
    assert language.value_of(language.literal_for(Value([6, "a"]))).matches(Value([6, "a"]), None)
    assert language.value_of(f"{task.entry_point}(2)") is None
