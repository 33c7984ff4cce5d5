"""Which calls are asked, and how a reply to one is read."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from driftloop_sandbox import Value
from driftloop_server.core import task as tasks
from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.language import Masking
from driftloop_server.experiments.cycle import questions
from driftloop_server.experiments.cycle.predictions import Asked, judged
from driftloop_server.experiments.cycle.prompts import Prompts
from driftloop_server.languages import language_named

PYTHON = language_named("python")
CALL = "func([3, 1])"
AT_A_PROMPT = Prompt("", f"```python\n>>> {CALL}\n", ("\n",))
LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text("abc", max_size=2), inner, max_size=2)
    ),
    max_leaves=5,
)


def status(reply, expected, prompt=None, truncated=False):
    id_ = questions.QuestionId("task", 0, questions.Source.TEXT)
    question = questions.Question(id_, "", CALL, Value(expected), 1e-6)
    return judged(question, Asked(prompt or Prompt(""), Reply(reply, truncated)), PYTHON).status


@given(LITERALS, st.sampled_from(["{}", " {}\n", "```python\n{}\n```", f">>> {CALL}\n{{}}"]))
def test_any_literal_is_read_as_itself_and_as_nothing_else(value, frame):
    reply = frame.format(repr(value))
    assert (status(reply, value), status(reply, [value, 0])) == ("passed", "wrong_value")


SCRAPS = [*"`*\n[]()'\"#:=>17a. \\\0", "77", "777", CALL, " returns "]


@given(st.lists(st.sampled_from(SCRAPS)).map("".join))
@example("7777")
@example(f"{CALL} returns 1777")
@example(f"{CALL} returns 777.1")
@example("77 7")
def test_no_reply_raises_or_passes_by_accident(reply):
    found = status(reply, 777)
    if found not in ("wrong_value", "no_answer"):
        assert found == "passed"
        assert re.search(r"(?<!\d)777(?!\.?\d)", reply)
        assert status(reply, 77) == "wrong_value"


@pytest.mark.parametrize(
    "reply",
    [
        "`[1, 3]`",
        "**[1, 3]**",
        "[1,3].",
        "[1, 3]  # sorted",
        f"`{CALL}` returns `[1, 3]`.",
        f"The call {CALL} returns the list [1, 3], because it sorts.",
        f"assert {CALL} == [1, 3]",
        f"```python\n{CALL}  # => [1, 3]\n```",
        "It starts with [3, 1] and sorts that.\n\nAnswer: [1, 3]",
        "First it gets [3, 1].\nThen it sorts.\n[1, 3]",
        "[1, 3]\n\nThe first number is 1",
        "<think>It may be [3, 1]</think>[1, 3]",
        "So it is \\boxed{[1, 3]}",
        f"Let's trace `{CALL}` with numbers = [3, 1]\nx1 = [3, 1]\nThe function returns [1, 3]",
        f"In `{CALL}`, `numbers` is `[3, 1]`.\nThe result is `[1, 3]`.",
        f"`{CALL}` reverses to `[3, 1]` and returns `[1, 3]`.",
        "The input is:\n```python\n[3, 1]\n```\nSorted, the function returns `[1, 3]`.",
        "The output is `[1, 3]`.\n\nExplanation:\n1. x1 = [3, 1]",
        f"`{CALL}` returns `[1, 3]`.\n\nFirst `helper_1` returns `[3, 1]`. Then it is sorted.",
        "The function returns [1, 3]. The function returns [] if the list is empty.",
        "[3, 1]\n\nWait, I forgot to sort. The correct answer is [1, 3].",
        "It returns `[1, 3]`.\n\nLet me know if you need more!",
        "**Final Answer**\n```python\n[1, 3]\n```",
        "So the result is \\([1,\\ 3]\\).",
        "<|begin_of_box|>[1, 3]<|end_of_box|>",
        "[ANSWER]\n[1, 3]\n[/ANSWER]",
    ],
)
def test_an_answer_is_found_among_words(reply):
    assert (status(reply, [1, 3]), status(reply, [3, 1])) == ("passed", "wrong_value")


@pytest.mark.parametrize(
    ("reply", "expected", "found"),
    [
        ("", 1, "no_answer"),
        ("I cannot tell.", 1, "no_answer"),
        ("sorted([3, 1])", [1, 3], "no_answer"),
        ("__import__('os').getpid()", 1, "no_answer"),
        ("[" * 5000, 1, "no_answer"),
        ("[1, 3]\n\nIt started from\n```python\n[3, 1]\n```", [1, 3], "no_answer"),
        ("\u22121,200", -1200, "passed"),
        ("\\boxed{\\{'a': 1\\}}", {"a": 1}, "passed"),
        (
            "func(3) first computes 3 + 2 = 5.\nThen it doubles it, so the result is 10.",
            10,
            "passed",
        ),
        ("(1, 3)", [1, 3], "wrong_value"),
        ("'4'", 4, "wrong_value"),
        ("0.3333333", 1 / 3, "passed"),
    ],
)
def test_only_a_literal_of_the_right_value_passes(reply, expected, found):
    assert status(reply, expected) == found


def test_a_cut_reply_measures_the_limit_unless_the_value_itself_runs_on():
    assert status("[1, 3", [1, 3], AT_A_PROMPT, truncated=True) == "truncated"
    assert status("[1, 3]\nBut wait" * 20, [1, 3], truncated=True) == "truncated"
    assert status("[1" + ", 3" * 40, [1, 3], AT_A_PROMPT, truncated=True) == "wrong_value"


def test_calls_are_asked_only_if_neither_source_nor_another_call_gives_them_away():
    cases = {
        "[7, 8]": [7, 8],  # the answer is the argument
        "[90, 80, 70]": [70, 80, 90],  # the text has the call
        "list(range(3))": [0, 1, 2],
        "[2, 1] * 1": [1, 2],
        "[5, 4]": [4, 5],
        "[5,  4]": [4, 5],  # the same answer again
        str([*range(60, 0, -1)]): [*range(1, 61)],
        "[6, 4]": [4, 6],
        "[2, 0]": [0, 2],  # the text works it out
    }
    task = tasks.Task(
        id="sort",
        text="Sort a list such as [90,80,70], so that 2 0 turns into 0 2.",
        code="def order(xs):\n    return sorted(xs)",
        entry_point="order",
        tests=tuple(map(tasks.Test, cases)),
    )
    masked = PYTHON.mask_task(task, Masking.FUNCTIONS)
    assert questions.tests_to_ask(masked, [*map(Value, cases.values())]) in ([4, 7], [5, 7])


@pytest.mark.parametrize(
    ("reply", "value"),
    [("'</think>'", "</think>"), ('[1, "</think>"]', [1, "</think>"]), ("'a'</think>'b'", "b")],
)
def test_a_closing_marker_in_quotes_is_part_of_the_answer(reply, value):
    assert status(reply, value) == "passed"


@pytest.mark.parametrize(
    ("reply", "expected", "found"),
    [
        ("'a, b. c'", "a, b. c", "passed"),
        ("[1, 3]`, and not `[3]`.", [1, 3], "passed"),
        ("1, 3", 1, "wrong_value"),
        ("TI GER", "TI GER", "passed"),
        ("TIGER", "T", "wrong_value"),
        ("16 * 8", 128, "no_answer"),
        ("total", 128, "no_answer"),
    ],
)
def test_in_the_frame_of_prose_the_answer_is_what_the_backticks_hold(reply, expected, found):
    assert status(reply, expected, Prompts.defaults(PYTHON).ask_in_prose) == found
