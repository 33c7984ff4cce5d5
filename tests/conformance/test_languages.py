"""What every Language must do. A new one gets an entry in `EXAMPLES`."""

from contextlib import suppress
from dataclasses import replace
from string import Template
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftloop_sandbox import Value
from driftloop_server.core.errors import BadRequestError, BadTaskError
from driftloop_server.core.files import File
from driftloop_server.core.language import Language, Masking, Unusable, UnusableReplyError
from driftloop_server.core.task import Test
from driftloop_server.core.writing import INTEGER
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.languages import LANGUAGES
from driftloop_server.tasks.reader import read_tasks
from running import execution_of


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
    "javascript": Example(
        source=(
            "const thrice = (n) => 3 * n;\n\n"
            "/**\n * Multiply it by three.\n * @example\n * triple(2); // => 6\n */\n"
            "export function triple(amount) {\n  return thrice(amount); // a giveaway\n}\n"
        ),
        body="\n  return amount + amount + amount;\n}\n",
        broken="\n  return amount +;\n}\n",
    ),
    "typescript": Example(
        source=(
            "type Count = number;\nconst thrice = (n: Count): Count => 3 * n;\n\n"
            "// Multiply it by three.\n// > triple(2)\n// 6\n"
            "function triple(amount: Count): Count {\n  return thrice(amount); // a giveaway\n}\n"
        ),
        body="\n  return (amount as number) + amount + amount;\n}\n",
        broken="\n  return amount +;\n}\n",
    ),
    "cpp": Example(
        source=(
            "#include <cassert>\n\nint thrice(int n) { return 3 * n; }\n\n"
            "/// Multiply it by three.\n/// @code\n/// assert(triple(2) == 6);\n/// @endcode\n"
            "int triple(int amount) {\n    return thrice(amount);  // a giveaway\n}\n\n"
            "int main() { return triple(0); }\n"
        ),
        body="\n    return amount + amount + amount;\n}\n",
        broken="\n    return amount +;\n}\n",
    ),
}
TEXT = st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=6)
SCRAPS = [
    *"{}()[];,\"'`<>=#\\\u00e9\n",
    *("\n}\n", "\n    return v1", "\n```\n", "func", "(v1)", " + 1", "//", "/*", "*/", " => "),
    *("function ", "int ", "const ", "class ", "export ", "#define ", "template ", "def "),
]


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
        return execution_of(program, task, sandbox).passed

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


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**52), 2**52) | st.floats(-1e30, 1e30) | TEXT,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
        max_leaves=3,
    )
)
@settings(max_examples=50)
def test_plain_data_reads_back_from_its_literal(language, data):
    read = language.value_of(language.writer.literal(data))
    assert read.matches(Value(data), None)
    assert not read.matches(Value([data, 0]), None)


@given(st.lists(st.sampled_from(SCRAPS), max_size=14).map("".join), st.booleans())
@settings(max_examples=60)
def test_any_reply_gives_a_program_that_parses_or_a_reason(language, task, reply, truncated):
    masked = language.mask_task(task, Masking.ALL)
    language.value_of(reply)
    for begun in ("", f"```{language.name}\n{masked.signature}"):
        with suppress(UnusableReplyError):
            assert masked.shape(masked.code_in(begun + reply, truncated=truncated))


def test_a_header_alone_can_stand_for_a_reference(language, task, passes):
    empty = language.writer.function("triple", [("amount", INTEGER)], INTEGER, "")
    masked = language.mask_task(replace(task, code=empty, context=""), Masking.FUNCTIONS)
    assert language.parameters_of(masked.signature) == ["amount"]
    prompt = Prompts.translating(LANGUAGES[0], language)
    begun = Template(prompt.prefill).substitute(signature=masked.signature)
    assert passes(masked.program(masked.code_in(begun + EXAMPLES[language.name].body)))
    accepted = replace(Prompts.defaults(language), rewrite=prompt)  # which validates it
    assert f"into {language.title}" in accepted.rewrite.message


def test_a_reply_that_was_cut_short_counts_only_if_its_function_had_ended(language, task):
    signature = language.signature_of(task)
    reply = f"```{language.name}\n{signature}{EXAMPLES[language.name].body}"
    program = language.program_in(reply + "\nprint(trip", signature, truncated=True)
    assert language.is_same_program(program.code, language.program_in(reply, signature).code)
    with pytest.raises(UnusableReplyError):
        language.program_in(reply.rpartition(" + ")[0], signature, truncated=True)


def test_deep_nesting_is_refused(language, task):
    deep = "(" * 5000 + "1" + ")" * 5000
    with pytest.raises(BadRequestError, match="test 1"):
        language.validate_test(Test(deep), "test 1")
    body = EXAMPLES[language.name].body.replace("amount", deep, 1)
    with pytest.raises(UnusableReplyError):
        language.program_in(body, language.signature_of(task))
    assert language.value_of(deep) is None
