import ast
import contextlib
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.language import Signature, Unusable, UnusableReplyError
from driftloop_server.experiments.cycle.replies import read_description
from driftloop_server.languages.python.language import Python
from driftloop_server.languages.python.signature import signature_from

extract_program = Python().extract_program
SIGNATURE = Signature("double", "def double(n):")
CODE = "def double(n):\n    return n * 2"
FENCED = f"```python\n{CODE}\n```"
WRONG = "```python\ndef double(n):\n    return n\n```"

SAME_PROGRAM = {
    "bare": CODE,
    "fenced": FENCED,
    "no language tag": f"```\n{CODE}\n```",
    "another tag": f"``` Python3\n{CODE}\n```",
    "tildes": f"~~~py\n{CODE}\n~~~",
    "unclosed": f"Sure:\n```python\n{CODE}",
    "closed on the last line": f"```python\n{CODE}```",
    "opened after prose": f"Here it is: ```python\n{CODE}\n```",
    "only closed": f"{CODE}\n```\nThat doubles n.",
    "in a list item": "1. Define it:\n" + textwrap.indent(FENCED, "   "),
    "Windows line ends": FENCED.replace("\n", "\r\n"),
    "prose around a fence": f"Here's the code:\n\n{FENCED}\n\nIt returns `n * 2`.",
    "prose and no fence": f"Here's the code:\n\n{CODE}\n\nIt doubles n, as asked.",
    "usage in a second fence": f"{FENCED}\nUse:\n```python\nprint(double(2))\n```",
    "a session in a second fence": f"{FENCED}\n```\n>>> double(2)\n4\n```",
    "a shell fence first": f"```bash\npip install numpy\n```\n{FENCED}",
    "the signature quoted first": f"```python\ndef double(n):\n    ...\n```\n{FENCED}",
    "the signature quoted last": f"{FENCED}\n```python\ndef double(n):\n    pass\n```",
    "a body": "    return n * 2",
    "a body at the margin": "return n * 2",
    "a body in a fence": "```python\n    return n * 2\n```",
    "a body, then prose": "    return n * 2\n\nThat is all it takes.",
    "example calls": f"{CODE}\n\n# Example\nx = 4\nresult = double(x)\nprint(result)",
    "asserts": f"{CODE}\nassert double(2) == 5",
    "input()": f"{CODE}\nn = int(input('n? '))\nprint(double(n))",
    "a main block": f"{CODE}\nif __name__ == '__main__':\n    print(double(int(input())))",
    "a main function": f"{CODE}\ndef main():\n    print(double(int(input())))\nmain()",
    "reasoning": f"<think>Perhaps:\n{WRONG}\nNo.</think>\n{FENCED}",
    "a lone closing tag": f"Perhaps:\n{WRONG}\nNo.\n</think>\n\n{FENCED}",
}


def loaded(reply, signature=SIGNATURE):
    """The programs here are the tests' own, so they may run outside the sandbox."""
    program, namespace = extract_program(reply, signature), {}
    exec(program.code, namespace)
    return namespace[program.entry_point]


@pytest.mark.parametrize("form", SAME_PROGRAM)
def test_the_program_is_found(form):
    program = extract_program(SAME_PROGRAM[form], SIGNATURE)
    assert (ast.unparse(ast.parse(program.code)), program.entry_point) == (CODE, "double")


@pytest.mark.parametrize(
    "reply",
    [
        "def twice(x):\n    return x * 2",
        "def twice(x):\n    return plus(x)\ndef plus(x):\n    return x + x\nprint(twice(1))",
        "def twice(x):\n    return x and 2 + twice(x - 1)",
        "```python\nK = 2\n```\nThen:\n```python\ndef double(n):\n    return n * K\n```",
        f"{WRONG}\nThat was wrong. Rather:\n{FENCED}",
        "total = n\n    total += n\n    return total",
        "TABLE = {}\nfor i in range(9):\n    TABLE[i] = 2 * i\ndef double(n):\n    return TABLE[n]",
        "def double(n):\n    double.calls += 1\n    return 2 * n\ndouble.calls = 0",
        "def double(n):\n    return n * len('''\n```\n</think>'''.split())",
        "def twice(x):\n    return x * 2\ndouble = twice",
    ],
)
def test_what_the_function_needs_is_kept(reply):
    assert loaded(reply)(4) == 8


def test_the_prompts_imports_and_helpers_are_given_unless_the_reply_has_its_own():
    signature = signature_from("f", "def f(n):", "import math\ndef helper(n):\n    return n + 1")
    assert loaded("    return math.isqrt(helper(n))", signature)(8) == 3
    assert loaded("def helper(n): return 0\ndef f(n): return helper(n)", signature)(8) == 0


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("", Unusable.NO_CODE),
        ("I can't write that function.", Unusable.NO_CODE),
        ("Sorry", Unusable.NO_CODE),
        ("```python\nprint(4 * 2)\n```", Unusable.NO_CODE),
        ("```js\nfunction double(n) { return n * 2 }\n```", Unusable.NO_CODE),
        ("def add(a, b):\n    return a + b", Unusable.NO_CODE),
        ("```python\ndef double(n):\n    return n *\n```", Unusable.SYNTAX_ERROR),
        ("def double(n):\n    x = n\n      return x * 2", Unusable.SYNTAX_ERROR),
        ("def double(n):\n    return " + "(" * 5000, Unusable.SYNTAX_ERROR),
        ("def double(n):\n    return n" + " + 0" * 50_000, Unusable.SYNTAX_ERROR),
        (f"<think>Let me try.\n{FENCED}\nBut wait", Unusable.TRUNCATED),
    ],
    ids=lambda value: value[:40],
)
def test_an_unusable_reply_says_why(reply, status):
    with pytest.raises(UnusableReplyError) as raised:
        extract_program(reply, SIGNATURE)
    assert raised.value.status is status


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("<think>Hm.</think>\n It doubles. "), "It doubles."),
        (Reply("[THINK]Hm.[/THINK]It doubles.</s>Next"), "It doubles."),
        (Reply("It strips `</s>` from n."), "It strips `</s>` from n."),
        (Reply(f"{FENCED}\nIt doubles."), "It doubles."),
        (Reply(f"It doubles:\n{FENCED}\nZero stays."), "It doubles:\n\nZero stays."),
        (Reply("```text\nIt doubles.\n```"), "It doubles."),
        (Reply("It doubles. ```n * 2```"), "It doubles."),
        (Reply(f"It doubles.\n{FENCED}\nAnd", truncated=True), "It doubles."),
        (Reply("It doubles.END And", truncated=True), "It doubles."),
        (Reply(f"{FENCED}\nIt dou", truncated=True), Unusable.TRUNCATED),
        (Reply("It dou", truncated=True), Unusable.TRUNCATED),
        (Reply("<think>Hm"), Unusable.TRUNCATED),
        (Reply(FENCED), Unusable.NO_TEXT),
        (Reply("."), Unusable.NO_TEXT),
    ],
)
def test_a_description_is_the_prose_of_the_answer(reply, expected):
    try:
        found = read_description(reply, Prompt("", stop=("```", "END")))
    except UnusableReplyError as error:
        found = error.status
    assert found == expected


def test_a_prefill_is_part_of_a_description_but_not_enough_for_one():
    prompt = Prompt("", "This function")
    assert read_description(Reply(" doubles."), prompt) == "This function doubles."
    with pytest.raises(UnusableReplyError, match="no description"):
        read_description(Reply("."), prompt)


FRAGMENTS = [
    *CODE.split("\n"),
    *["```", "```python", "<think>", "</think>", "Some prose.", "x = 1", "    y = 2", "\tz", ""],
    *["def g(a):", "class C:", "print(double(1))", "'''", "(", "\0", "\f", "@g", "global x"],
    *["from __future__ import annotations", "from math import *", "nonlocal y", "return", "\\"],
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=12).map("\n".join))
def test_any_reply_gives_a_program_that_compiles_or_a_status(reply):
    with contextlib.suppress(UnusableReplyError):
        program = extract_program(reply, SIGNATURE)
        assert program.entry_point in compile(program.code, "program", "exec").co_names


prose = st.lists(st.text("abc .,'(:", max_size=20).map("So, {} it is.".format)).map("\n".join)


@given(prose, prose, st.sampled_from([FENCED, CODE]))
def test_prose_never_changes_the_program(before, after, middle):
    assert extract_program(f"{before}\n{middle}\n{after}", SIGNATURE).code.strip() == CODE
