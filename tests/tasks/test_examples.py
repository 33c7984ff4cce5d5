import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.tasks.examples import has_examples, without_examples
from driftloop_server.tasks.generator.drawing import graded_tasks, pipeline_tasks

RULE = "Return the largest number."


@pytest.mark.parametrize(
    "examples",
    [
        "\n>>> func([1, 2])\n2\n>>> func([5])\n5",
        "\n\nExamples:\nfunc([1, 2]) == 2\nfunc([5]) -> 5",
        "\nFor example:\n    [1, 2] => 2",
        "\nExample 1:\n    Input: [1, 2]\n    Output: 2\n    Explanation: 2 is above 1.",
        " For example, func([1, 2]) returns 2.",
        " For xs = [1, 2] the output should be 2.",
        "\nfunc([1, 2]) \u279e 2",
        " '1 2' becomes '2'.",
        " For example, if you are given the list of numbers\n'1 2' then you should give 2.",
        "\nassert func([1, 2]) == 2",
        "\n> func([1, 2])\n2",
        "\nconsole.log(func([1, 2]));",
        "\nfunc({1, 2}); // 2",
        "\nfunc(true, null) === 2",
        "\n\n| Input | Expected output |\n|---|---|\n| [1, 2] | 2 |\n| [5] | 5 |",
        "\ninput | result\n[1, 2] | 2",
    ],
)
def test_examples_are_removed_and_a_rule_after_them_is_kept(examples):
    assert without_examples(RULE + examples) == RULE
    rule = "An empty list must give nothing at all."
    assert without_examples(f"{RULE}{examples}\n\n{rule}").split("\n\n") == [RULE, rule]


@pytest.mark.parametrize(
    "text",
    [
        "Return 0 if the list is empty, and -1 if n > 5.",
        "Return the numbers in range(1, n) that are odd.",
        "Join the words with ', ', for example to print them.",
        "Return f(n), where\nf(0) = 2\nf(1) -> 1\nf(n) = f(n - 1) + f(n - 2)",
        "func(2) == 4",
        "Add up the grades, which map to points:\n'A' -> 4\n'B' -> 3",
        "Grade each score.\n\n| Score | Grade |\n|---|---|\n| above 90 | 'A' |",
        "It must run in O(1) and return a pair (low, high).",
    ],
)
def test_a_rule_with_values_is_no_example(text):
    assert without_examples(text) == text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (
            "Add up the grades. They map to:\n'A' -> 4\nfunc('AA') -> 8\n\n'AAA' -> 12",
            "Add up the grades. They map to:\n'A' -> 4",
        ),
        ("Strip marks (e.g. '!' or '?') and sort.", "Strip marks and sort."),
        (
            "Find x.\n>>> f([1], 1)\n0\nReturn -1 if x is missing.",
            "Find x.\nReturn -1 if x is missing.",
        ),
        (
            "Find x.\nExample:\nf([1], 1) == 0\nIf x is missing, return -1.",
            "Find x.\nIf x is missing, return -1.",
        ),
    ],
)
def test_a_rule_beside_an_example_is_kept(text, left):
    assert without_examples(text) == left


def test_generated_texts_are_left_whole():
    assert not has_examples(
        [
            *pipeline_tasks(60, 0, 3),
            *graded_tasks(500, 0, 1),
            *graded_tasks(200, 0, 3),
            *graded_tasks(12, 0, 8),
        ]
    )


@given(
    st.lists(st.sampled_from([*"\n .:1[(", ">>> f(1)", "Example", "word", " == ", "e.g."])).map(
        "".join
    )
)
def test_nothing_is_ever_added(text):
    remaining = iter("".join(text.split()))
    assert all(character in remaining for character in "".join(without_examples(text).split()))


def test_a_note_right_after_a_doctest_is_kept():
    note = "Note:\nA tie goes to the first."
    assert without_examples(f"{RULE}\n>>> func([1, 2])\n2\n{note}") == f"{RULE}\n{note}"
