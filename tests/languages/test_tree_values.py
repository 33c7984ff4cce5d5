"""Literals, answers and copying in JavaScript, TypeScript and C++."""

import pytest

from driftloop_sandbox import UNDEFINED, Value
from driftloop_server.core.backend import Reply
from driftloop_server.core.language import Signature
from driftloop_server.experiments.cycle.copying import FLAGGED_FROM, copying
from driftloop_server.experiments.cycle.predictions import Asked, judged
from driftloop_server.experiments.cycle.prompts import Prompt, Prompts
from driftloop_server.experiments.cycle.questions import Question
from driftloop_server.languages import language_named
from driftloop_server.runs.ids import QuestionId, Source

JAVASCRIPT, CPP = map(language_named, ("javascript", "cpp"))


@pytest.mark.parametrize(
    ("language", "literal", "data"),
    [
        (JAVASCRIPT, "[ 1, -2.5, 0x10, 1_000, 7n, null, ];", [1, -2.5, 16, 1000, 7, None]),
        (JAVASCRIPT, "{ a: 'x', 2: `y`, 'c': true } // done", {"a": "x", "2": "y", "c": True}),
        (JAVASCRIPT, r"'\ud83d\ude00\u{e9}\x41\n'", "\U0001f600\u00e9A\n"),
        (JAVASCRIPT, "[undefined, void 0]", [UNDEFINED] * 2),
        (JAVASCRIPT, "new Set([2, 1])", {1, 2}),
        (JAVASCRIPT, "Map(2) { 'a=>' => [ 1, 2 ], 3 => 4 }", {"a=>": [1, 2], 3: 4}),
        (CPP, "std::vector<int>({1, -2, 010, 1'000LL});", [1, -2, 8, 1000]),
        (CPP, "map<char, int>{{'b', 1}, {'a', 2}}", {"a": 2, "b": 1}),
        (CPP, '{"b": [1], "a": []}', {"a": [], "b": [1]}),
        (CPP, 'make_pair(0.5f, "a" "\\303\\251"s)', [0.5, "a\u00e9"]),
        (CPP, "vector<string>()", []),
        (CPP, "std::nullopt", None),
    ],
)
def test_a_literal_is_read(language, literal, data):
    assert language.read_literal(literal).matches(Value(data), None)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        *((JAVASCRIPT, text) for text in ("[1,,2]", "`${1}`", "{ a }", "1, 2", "1); _(2", "True")),
        *((CPP, text) for text in ("vector<int>(3, 0)", "1 + 1", "{x}", "", "1); } int f() { g(")),
    ],
)
def test_anything_else_is_no_literal(language, text):
    assert language.read_literal(text) is None


@pytest.mark.parametrize(
    ("typed", "source"),
    [
        ('[3, 1], "[a]", [[1], []]', '{3, 1}, "[a]", {{1}, {}}'),
        ('{"a": [1], "b": 2}', '{{"a", {1}}, {"b", 2}}'),
        ("table[0], [](int n) { return n ? 1 : 2; }, std::string()", None),
    ],
)
def test_json_is_taken_for_braces_in_cpp(typed, source):
    assert CPP.runnable_values(typed) == (source or typed)


def status(language, reply, expected, *, begun=True):
    question = Question(QuestionId("t", 0, Source.TEXT), "", "func(3)", Value(expected), 1e-6)
    asked = Prompts.defaults(language).asking(question, Signature("func", "func(n) {"))
    return judged(question, Asked(asked if begun else Prompt(""), Reply(reply)), language).status


@pytest.mark.parametrize(
    ("language", "reply", "expected"),
    [
        (JAVASCRIPT, " [1, 3]);", [1, 3]),
        (JAVASCRIPT, " 'a);');", "a);"),
        (JAVASCRIPT, ' ["a", "b"], "it splits") // two', ["a", "b"]),
        (JAVASCRIPT, " null", None),
        (CPP, " vector<int>({1, 3}));", [1, 3]),
        (CPP, ' make_pair(1, "a"));', [1, "a"]),
        (CPP, ' true && "it holds");', True),
        (CPP, " -4); // as 3 - 7 is -4", -4),
    ],
)
def test_an_answer_that_completes_the_assertion_is_read(language, reply, expected):
    assert status(language, reply, expected) == "passed"
    assert status(language, reply, [expected, 0]) == "wrong_value"


@pytest.mark.parametrize(
    ("language", "reply"),
    [
        (JAVASCRIPT, "```js\nconsole.log(func(3)); // [1, 3]\n```"),
        (JAVASCRIPT, "It loops 3 times, and the function returns the array `[1, 3]`."),
        (CPP, "```cpp\n{1, 3};\n```"),
        (CPP, "The call returns the vector {1, 3}, since 2 is even."),
        (CPP, "`std::vector<int>{1, 3}`"),
    ],
)
def test_an_answer_in_prose_is_read(language, reply):
    assert status(language, reply, [1, 3], begun=False) == "passed"


def test_a_truth_is_no_number():
    assert status(JAVASCRIPT, " 1);", True) == "wrong_value"


@pytest.mark.parametrize(
    ("description", "is_a_copy"),
    [
        ("It keeps the numbers that are even and positive, and doubles each.", False),
        ("It is xs.filter((x) => x % 2 === 0 && x > 0).map((x) => x * 2)", True),
        (
            "xs dot filter open paren open paren x close paren arrow x percent two triple equals "
            "zero double ampersand x greater than zero",
            True,
        ),
    ],
)
def test_copied_javascript_is_found(description, is_a_copy):
    code = (
        "function func(xs) {\n  return xs.filter((x) => x % 2 === 0 && x > 0).map((x) => x * 2);\n}"
    )
    assert (copying(JAVASCRIPT.without_headers(code), description) >= FLAGGED_FROM) == is_a_copy


def test_includes_and_headers_do_not_hide_a_copy_in_cpp():
    code = (
        "#include <algorithm>\n#include <vector>\nusing namespace std;\n\n"
        "int func(const vector<int>& v) {\n    return v[0] * 2;\n}"
    )
    assert copying(CPP.without_headers(code), "It gives v[0] * 2.") >= FLAGGED_FROM
