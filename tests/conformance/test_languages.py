"""What every Language must do. A new one gets an entry in `EXAMPLES` and in `PHRASES`."""

import re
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
from driftloop_server.core.task import Task, Test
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


class Phrases(NamedTuple):
    """These are templates for the replies by which every language must be judged alike."""

    function: str
    procedure: str
    stub: str
    constant: str
    table: str
    filling: str
    importing: str
    comment: str


_JAVASCRIPT = Phrases(
    function="function $name(n) {\n  return $value;\n}",
    procedure="function $name(n) {\n  console.log($value);\n}",
    stub="function $name(n) {\n}",
    constant="const $name = $value;",
    table="const table = [];",
    filling="table.push($value);",
    importing="const os = require('os');",
    comment="//",
)
PHRASES = {
    "python": Phrases(
        function="def $name(n):\n    return $value",
        procedure="def $name(n):\n    print($value)",
        stub="def $name(n):\n    pass",
        constant="$name = $value",
        table="table = []",
        filling="table.append($value)",
        importing="import os",
        comment="#",
    ),
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "cpp": Phrases(
        function="int $name(int n) {\n  return $value;\n}",
        procedure="void $name(int n) {\n  std::cout << $value;\n}",
        stub="int $name(int n) {\n}",
        constant="const int $name = $value;",
        table="std::vector<int> table;",
        filling="int filled$value = fill(table, $value);",
        importing="#include <vector>",
        comment="//",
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
    assert passes(language.reference_program(task))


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
    assert masked.extract_code(reply).strip() == masked.code
    plain = language.compute_shape(task.code, task.entry_point)
    assert language.compute_shape(masked.code, masked.signature.name).equals(plain)


def test_a_body_is_completed_with_the_signature(language, task, passes):
    signature, body = language.read_signature(task), EXAMPLES[language.name].body
    assert passes(language.extract_program(body, signature))
    assert passes(language.program_as_written(body, task, continues=True))
    written = signature.header + body
    assert language.is_same_program(written, written + "\n\n")
    assert not language.is_same_program(written, task.code)
    assert signature.header not in language.without_headers(signature.header + body)


def test_what_does_not_parse_is_refused_as_such(language, task):
    signature = language.read_signature(task)
    broken = signature.header + EXAMPLES[language.name].broken
    with pytest.raises(UnusableReplyError) as raised:
        language.extract_program(broken, signature)
    assert raised.value.status is Unusable.SYNTAX_ERROR
    assert language.compute_shape(broken, "triple") is None
    assert language.read_signature(replace(task, code=broken)).name == "triple"
    with pytest.raises(BadTaskError, match="`context`"):
        language.validate_source(broken, "`context`")
    with pytest.raises(BadTaskError, match="test 7"):
        language.validate_test(Test(script=broken), "test 7")


@given(st.text("abc .,\n", max_size=60))
def test_prose_alone_is_no_program(language, task, prose):
    with pytest.raises(UnusableReplyError):
        language.extract_program(prose.lstrip(), language.read_signature(task))


def test_a_tests_arguments_and_answer_are_read_and_written_as_literals(language, task):
    [test] = task.tests
    assert [argument.data for argument in language.read_arguments(test)] == [2]
    assert language.read_literal(language.literal_for(Value([6, "a"]))).matches(
        Value([6, "a"]), None
    )
    assert language.read_literal(f"{task.entry_point}(2)") is None


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**52), 2**52) | st.floats(-1e30, 1e30) | TEXT,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=2),
        max_leaves=3,
    )
)
@settings(max_examples=50)
def test_plain_data_reads_back_from_its_literal(language, data):
    read = language.read_literal(language.writer.literal(data))
    assert read.matches(Value(data), None)
    assert not read.matches(Value([data, 0]), None)


@given(st.lists(st.sampled_from(SCRAPS), max_size=14).map("".join), st.booleans())
@settings(max_examples=60)
def test_any_reply_gives_a_program_that_parses_or_a_reason(language, task, reply, truncated):
    masked = language.mask_task(task, Masking.ALL)
    language.read_literal(reply)
    for begun in ("", f"```{language.name}\n{masked.signature}"):
        with suppress(UnusableReplyError):
            assert masked.shape(masked.extract_code(begun + reply, truncated=truncated))


def test_a_header_alone_can_stand_for_a_reference(language, task, passes):
    empty = language.writer.function("triple", [("amount", INTEGER)], INTEGER, "")
    masked = language.mask_task(replace(task, code=empty, context=""), Masking.FUNCTIONS)
    assert language.list_parameters(masked.signature) == ["amount"]
    prompt = Prompts.translating(LANGUAGES[0], language)
    begun = Template(prompt.prefill).substitute(signature=masked.signature)
    assert passes(masked.program(masked.extract_code(begun + EXAMPLES[language.name].body)))
    accepted = replace(Prompts.defaults(language), rewrite=prompt)  # which validates it
    assert f"into {language.title}" in accepted.rewrite.message


def test_a_reply_that_was_cut_short_counts_only_if_its_function_had_ended(language, task):
    signature = language.read_signature(task)
    reply = f"```{language.name}\n{signature}{EXAMPLES[language.name].body}"
    program = language.extract_program(reply + "\nprint(trip", signature, truncated=True)
    assert language.is_same_program(program.code, language.extract_program(reply, signature).code)
    with pytest.raises(UnusableReplyError):
        language.extract_program(reply.rpartition(" + ")[0], signature, truncated=True)


def test_deep_nesting_is_refused(language, task):
    deep = "(" * 5000 + "1" + ")" * 5000
    with pytest.raises(BadRequestError, match="test 1"):
        language.validate_test(Test(deep), "test 1")
    body = EXAMPLES[language.name].body.replace("amount", deep, 1)
    with pytest.raises(UnusableReplyError):
        language.extract_program(body, language.read_signature(task))
    assert language.read_literal(deep) is None


class Replies:
    """This writes replies in one language, and reads them as answers for the function `solve`."""

    def __init__(self, language):
        self.language, self.phrases = language, PHRASES[language.name]
        self.signature = language.read_signature(self.task(self.function("n")))

    def function(self, value, name="solve"):
        return self.phrase("function", name, value)

    def phrase(self, kind, name="", value=""):
        return Template(getattr(self.phrases, kind)).substitute(name=name, value=value)

    def fenced(self, *parts):
        return "\n".join([f"\n```{self.language.name}", *parts, "```\n"])

    def task(self, code, **fields):
        given = {"id": "t", "text": "t", "entry_point": "solve", "tests": ()} | fields
        return Task(code=code, language=self.language.name, **given)

    def program(self, reply, **options):
        return self.language.extract_program(reply, self.signature, **options)

    def numbers(self, reply):
        """Each version has a number of its own, so these show which were taken."""
        return sorted(map(int, re.findall(r"\d+", self.program(reply).code)))

    def status(self, reply, **options):
        with pytest.raises(UnusableReplyError) as raised:
            self.program(reply, **options)
        return raised.value.status


@pytest.fixture(scope="module")
def it(language):
    return Replies(language)


def test_a_renamed_function_may_return_nothing_but_anything_else_is_preferred(it):
    procedure = it.phrase("procedure", "show", 1)
    assert it.program(it.fenced(procedure)).entry_point == "show"
    assert it.program(it.fenced(it.function(2, "mine"), procedure)).entry_point == "mine"
    assert it.numbers(it.fenced("    return 2;") + it.fenced(procedure)) == [2]


def test_a_renamed_functions_test_is_not_the_answer(it):
    reply = it.fenced(it.function(1, "mine"), it.function("mine(n)", "test_mine"))
    assert it.program(reply).entry_point == "mine"


def test_a_helper_does_not_pass_for_a_renamed_function_that_is_broken_or_cut(it):
    helper = it.function(1, "part")
    broken = it.fenced(helper, it.function("part(n) + / 2", "mine"))
    assert it.status(broken) is Unusable.SYNTAX_ERROR
    for name in ("solve", "mine"):
        cut = it.fenced(helper, it.function("part(n) + 2", name)).rpartition(" + ")[0]
        assert it.status(cut, truncated=True)


def test_a_draft_does_not_rescue_a_correction_that_was_cut(it):
    reply = it.fenced(it.function(1)) + "Corrected:" + it.fenced(it.function("n + 2"))
    assert it.status(reply.rpartition(" + ")[0], truncated=True)


def test_a_signature_alone_is_no_program_with_or_without_a_fence(it):
    stub = it.phrase("stub", "solve")
    assert it.status(stub) is it.status(it.fenced(stub)) is Unusable.NO_CODE


def test_a_helper_does_not_stand_in_for_a_function_that_was_left_empty(it):
    reply = it.fenced(it.function(1, "part"), it.phrase("stub", "solve"))
    assert it.program(reply).entry_point == "solve"
    assert it.numbers(it.fenced(it.function(2)) + reply) == [2]


def test_of_the_versions_in_one_block_only_the_answer_stays(it):
    first, second = it.function(1), it.function(2)
    assert it.numbers(it.fenced(first, second)) == [2]
    assert it.numbers(it.fenced(first, it.phrase("stub", "solve"))) == [1]
    assert it.numbers(it.fenced(first, f"{it.phrases.comment} Wrong:", second)) == [1]
    wider = re.sub(r"\((.*)n\)", r"(\1n, \1m)", second)
    overloads = [2] if it.language.name == "cpp" else []
    assert it.numbers(it.fenced(first, wider)) == [1, *overloads]


def test_a_rejected_version_takes_its_helper_with_it(it):
    kept = it.function(1, "part"), it.function("part(n) + 2")
    rejected = it.function(3, "part"), f"{it.phrases.comment} Wrong:", it.function("part(n) + 4")
    assert it.numbers(it.fenced(*kept, *rejected)) == [1, 2]
    assert it.numbers(it.fenced(*kept, it.function(3, "part"))) == [2, 3]


def test_a_name_means_what_it_did_before_the_answer_unless_that_is_corrected(it):
    earlier, later = (it.fenced(it.phrase("constant", "K", value)) for value in (1, 2))
    answer = it.fenced(it.function("K"))
    assert it.numbers(earlier + answer + later) == [1]
    assert it.numbers(earlier + answer + "This fixes the mistake:" + later) == [2]
    assert it.numbers(answer + later) == [2]


def test_what_fills_a_table_is_taken_with_it_and_never_without(it):
    table, answer = it.phrase("table"), it.function("table[n]")
    first, second = (it.phrase("filling", value=value) for value in (1, 2))
    assert set(it.numbers(it.fenced(table, first) + it.fenced(answer))) == {1}
    if it.language.name != "cpp":  # where only a definition can fill one
        draft = it.fenced(table, first, answer)
        assert set(it.numbers(draft + it.fenced(table, second, answer))) == {2}


def test_a_later_block_does_not_replace_a_given_helper(it):
    task = it.task(it.function("given(n)"), context=it.function(1, "given"))
    reply = it.fenced(it.function("given(n)")) + it.fenced(it.function(2, "given"))
    code = it.language.extract_program(reply, it.language.read_signature(task)).code
    assert re.findall(r"\d", code) == ["1"]


def test_a_helper_that_does_not_parse_is_a_syntax_error_in_any_block(it):
    answer, broken = it.function("part(n)"), it.function("n + / 2", "part")
    assert it.status(it.fenced(answer) + it.fenced(broken)) is Unusable.SYNTAX_ERROR
    draft = it.fenced(it.function(1, "part"))
    assert it.status(draft + it.fenced(answer, broken)) is Unusable.SYNTAX_ERROR
    assert it.numbers(it.fenced(answer, broken) + "Corrected:" + draft) == [1]


@pytest.mark.parametrize("begun", ["", "```\n", "Here it is:\n", "Code:\n"])
@pytest.mark.parametrize("name", ["solve", "mine"])
def test_a_space_before_the_first_line_changes_nothing(it, begun, name):
    code = f"{it.phrase('importing')}\n{it.function('os', name)}"
    assert it.program(f"{begun} {code}") == it.program(code)


@pytest.mark.parametrize("first", ["constant", "function"])
def test_a_space_before_a_definition_does_not_make_it_a_body(it, first):
    code = f"{it.phrase(first, 'part', 1)}\n{it.function('part')}"
    assert it.program(f" {code}") == it.program(code)


def test_a_name_is_masked_in_any_spelling_but_a_word_of_prose_is_not(it):
    text = "isPrime, is_prime and IsPrime(7) are one. The GCD is given by gcd(a, b)."
    for name in ("is_prime", "isPrime"):
        task = it.task(it.function("n", name), entry_point=name, text=text)
        assert it.language.mask_task(task, Masking.FUNCTIONS).text.startswith(
            "func, func and func("
        )
    task = it.task(it.function("n", "gcd"), entry_point="gcd", text=text)
    assert it.language.mask_task(task, Masking.FUNCTIONS).text.endswith(
        "GCD is given by func(a, b)."
    )


def test_a_given_helper_is_masked_alike_in_the_signature_and_the_code(it):
    context = re.sub(r"\bn\b", "other", it.function("n + 7", "given"))
    masked = it.language.mask_task(it.task(it.function("given(n)"), context=context), Masking.ALL)
    assert masked.code.startswith(masked.signature.context)
    assert "7" not in masked.written_part(masked.code)


def test_a_function_whose_name_is_among_the_given_ones_still_has_its_shape(it):
    code = it.function("n + 1", "func")
    shape = it.language.compute_shape(code, "func", {"func"})
    assert shape.similarity(it.language.compute_shape(code, "func")) == 1
