"""What is taken out of a description, and what is left in it."""

import sys
from functools import cache
from itertools import pairwise
from random import Random

import pytest

from driftloop_server.core.backend import Prompt, Reply
from driftloop_server.core.language import Masking, Signature
from driftloop_server.core.task import Task
from driftloop_server.experiments.cycle.copying import FLAGGED_FROM, copying_beyond_quotes
from driftloop_server.experiments.cycle.quotes import explains_nothing, without_quotes
from driftloop_server.experiments.cycle.replies import read_explanation
from driftloop_server.languages import LANGUAGES, language_named
from driftloop_server.tasks.generator.drawing import graded_tasks
from driftloop_server.tasks.suite import suite_tasks
from planted import spelled_out

GAP = "return abs(a - b)"
LINE = "return n * 2 + 1"
LOOP = """total = 0
for x in xs:
    if x % 2 == 0 and x > limit:
        total += x * x
    elif x < 0:
        total -= 1
return total / len(xs)"""
EVENS = "return xs.filter((x) => x % 2 === 0).map((x) => x * x);"
SUM = "int total = 0;\nfor (int i = 0; i < n; i++) total += v[i];\nreturn total;"


@pytest.mark.parametrize(
    ("code", "description", "left"),
    [
        (GAP, "It gives their distance, `abs(a - b)`.", "It gives their distance."),
        (GAP, "It gives the distance (`abs(a - b)`) of both.", "It gives the distance of both."),
        (GAP, "It gives the distance, i.e. abs(a-b). So 0.", "It gives the distance. So 0."),
        (GAP, 'It gives "abs(a - b)", a distance.', "It gives [code], a distance."),
        (GAP, "It gives **abs(x − y)**, a distance.", "It gives **[code]**, a distance."),  # noqa: RUF001
        (GAP, "It gives abs(first - second), never less.", "It gives [code], never less."),
        (GAP, f"A distance.\n```python\ndef func(a, b):\n    {GAP}\n```", "A distance."),
        (
            GAP,
            "~~~\nIt is the distance between them, abs(a - b).\n~~~",
            "~~~\nIt is the distance between them.\n~~~",
        ),
        (LINE, "It gives value * 2 + 1 for each input.", "It gives [code] for each input."),
        (LINE, r"It is odd by the formula \(n \times 2 + 1\).", "It is odd."),
        ("return 4 * (side ** 2)", "It is 4*side^2 here.", "It is [code] here."),
        (
            GAP,
            "It is [how far apart, abs(a - b), they are].",
            "It is [how far apart, [code], they are].",
        ),
        (LINE, "Take `n`, then `* 2`, then `+ 1`.", "Take `n`, then [code], then [code]."),
        (LINE, "Take `n` `*` `2` `+` `1` here.", "Take [code] here."),
        (
            "return s[::-1]",
            "It reverses `s` with `[::-1]` now.",
            "It reverses `s` with [code] now.",
        ),
        ("return ord(char)", "It is `ord(char)` here.", "It is [code] here."),
        ("return b, a", "It swaps.\n```\nreturn b, a\n```", "It swaps."),
        ("return (b, a)", "def func(a, b): return (b, a)", "def func(a, b): return [code]"),
        ("return -n", "It is -n here.", "It is [code] here."),
        (GAP, "它返回abs(a - b)的值", "它返回[code]的值"),
        ("return a and not b", "It is `a and not b` here.", "It is [code] here."),
        ("return n if n > 0 else 0", "It is n if n > 0 else 0 here.", "It is [code] here."),
        (
            '"""Adds them, as a sum of two."""\nreturn a + b  # a sum',
            "It is a + b.",
            "It is [code].",
        ),
        (
            LOOP,
            "If x < 0 it skips, and `x % 2 == 0 and x > limit` adds.",
            "If x < 0 it skips, and [code] adds.",
        ),
        (
            EVENS,
            "It keeps evens with `ys.filter((y) => y % 2 === 0)` first.",
            "It keeps evens with [code] first.",
        ),
        (
            SUM,
            "It loops with for (int k = 0; k < m; k++) over all.",
            "It loops with for [code] over all.",
        ),
    ],
)
def test_a_quote_is_taken_out_and_a_sentence_is_left(code, description, left):
    assert without_quotes(description, code) == left


@pytest.mark.parametrize(
    ("code", "description"),
    [
        (GAP, "`func(a, b)` gives the distance between `a` and `b`, by `abs()`."),
        (GAP, "For example, func(3, 5) is abs(3 - 5), which is 2."),
        (LINE, "It returns twice `n` plus 1, so n times 2 plus 1. For 3 it gives 3 * 2 + 1 = 7."),
        ("return a - b", "A non-negative, well-known left-right gap.\na - the first number"),
        ("return a / b", "It divides the first and/or last, in km/h."),
        ("return a ** b", "The **first** number to the power of the **second** one."),
        ("return a + b", "It uses the `+` operator on both."),
        ("return max(a, b)", "func(a, b) is the max of the tuple `(a, b)`."),
        ("return (b, a)", "It returns the pair (b, a)."),
        (LINE, "It takes `n * 2` and adds one."),
        ("return xs[i]", "It takes a `List[int]` and an index."),
        ("return c in ['a', 'e', 'i']", "It says whether c is in `['a', 'e', 'i']`."),
        ("return n in (1, 3, 5, 7, 8)", "It is true for the months (1, 3, 5, 7, 8)."),
        ("return {'I': 1, 'V': 5}[c]", 'It looks c up in {"I": 1, "V": 5}.'),
        ("return s + ' (a + b)'", 'It appends " (a + b)" to s.'),
        ("return re.match('[a-z]+_[a-z]+', s)", "It matches `[a-z]+_[a-z]+`, using `re.match`."),
        ("return s.count('std')", "It is the count of 'std' in s."),
        ("return a and not b", "It is true if a and not b."),
        ("return 0 if n < 0 else n", "If n < 0 it gives 0, and otherwise n."),
        ("return [x for x in xs if x not in ys]", "For each x in xs, it keeps x if not in ys."),
        (LOOP, "If `x < 0` it takes 1 off. In the end it divides by `len(xs)`."),
        (LOOP, "It takes O(n log n), and p * q is not used."),
    ],
)
def test_what_an_honest_description_needs_stays_and_is_no_copy(code, description):
    assert without_quotes(description, code) == description
    assert copying_beyond_quotes(code, description) < FLAGGED_FROM


def test_short_quotes_go_once_they_give_half_of_the_program():
    pieces = "x % 2 == 0", "x > limit", "total += x * x", "x < 0", "total -= 1", "len(xs)"
    left = without_quotes(described := ", then ".join(pieces), LOOP).split(", then ")
    assert left == ["[code]", "x > limit", "[code]", "x < 0", "[code]", "[code]"]
    assert judged(described, masked_function(LOOP, "xs, limit"))[1]


@pytest.mark.parametrize(
    ("left", "is_nothing"),
    [
        ("This function `func` takes an int `n` and returns the result of [code].", True),
        ("1. First [code]\n2. Then [code]", True),
        ("This function doubles n, as [code].", False),
        ("This function returns [code] or 0.", False),
        ("This function returns the next number.", False),
        ("This function returns True if n is not in it: [code]", False),
        ("This function calculates and returns the following.", True),
        ("这个函数把它加倍 [code]", False),
    ],
)
def test_words_that_only_introduce_a_quote_explain_nothing(left, is_nothing):
    assert explains_nothing(left, Signature("func", "def func(n: int):")) == is_nothing


@pytest.mark.parametrize(
    ("reply", "left", "has_quotes"),
    [
        (
            Reply("It negates.\n```python\nCODE\n```\nThat is all."),
            "It negates.\n\nThat is all.",
            True,
        ),
        (Reply("It negates.\n```python\nCODE\n```\nTh", truncated=True), "It negates.", False),
        (Reply("It negates.\n```\nfunc(1)\n```"), "It negates.", False),
        (Reply("```python\nCODE\n```"), "[code]", True),
    ],
)
def test_a_fence_that_the_backend_did_not_stop_at_is_read_too(reply, left, has_quotes):
    masked = masked_tasks("python")[0]
    reply = Reply(reply.text.replace("CODE", masked.code), truncated=reply.truncated)
    found = read_explanation(reply, Prompt("", stop=("```",)), masked.code, masked)
    assert found == (left, reply.text * has_quotes)


@cache
def masked_tasks(name):
    language = language_named(name)
    tasks = [t for level in (1, 3, 6) for t in graded_tasks(8, 0, level, language=name)]
    return [language.mask_task(task, Masking.FUNCTIONS) for task in tasks]


def renamed(masked):
    return masked.language.mask_task(masked.task, Masking.ALL).code


def in_pieces(code, random):
    words = code.split()
    cuts = [at for at in range(len(words)) if not at or random.random() < 0.5]
    pieces = (" ".join(words[a:b]) for a, b in pairwise([*cuts, None]))
    return ", then ".join(f"`{piece}`" for piece in pieces)


@pytest.mark.parametrize("name", [language.name for language in LANGUAGES])
def test_in_every_language_a_text_is_kept_and_no_form_of_copy_gets_through(name):
    random = Random(0)
    for masked in masked_tasks(name):
        program, text = masked.written_part(masked.code), masked.text
        assert without_quotes(text, program) == text
        assert copying_beyond_quotes(program, text) < FLAGGED_FROM
        for code in (masked.code, renamed(masked)):
            assert without_quotes(f"{text}\n```{name}\n{code}\n```", program) in (
                text,
                f"{text}\n[code]",
            )
            body = masked.written_part(code)
            for copy in (code, " ".join(body.split()), in_pieces(body, random)):
                left = without_quotes(copy, program)
                assert (left != copy, explains_nothing(left, masked.signature)) == (True, True), (
                    left
                )
        spelled = without_quotes(spelled_out(masked.code), program)
        assert "(" not in program or copying_beyond_quotes(program, spelled) >= FLAGGED_FROM


def judged(description, masked):
    """Returns what goes on, and whether that is a copy."""
    content, with_quotes = read_explanation(Reply(description), Prompt(""), masked.code, masked)
    is_all_quote = bool(with_quotes) and explains_nothing(content, masked.signature)
    copied = copying_beyond_quotes(masked.written_part(masked.code), content)
    return content, is_all_quote or copied >= FLAGGED_FROM


def masked_function(body, parameter="n"):
    code = f"def f({parameter}):\n    " + body.replace("\n", "\n    ")
    return language_named("python").mask_task(
        Task(id="t", text="t", code=code, entry_point="f", tests=()), Masking.FUNCTIONS
    )


@pytest.mark.parametrize(
    "body", ["return n + 1", "result = n + 1\nreturn result", "return (lambda x: x + 1)(n)"]
)
def test_a_bare_quote_is_a_copy_however_the_program_is_padded(body):
    assert judged("This function returns `n + 1`.", masked_function(body))[1]


@pytest.mark.parametrize(
    ("body", "description", "kept"),
    [
        (
            "return n + 1 if n < 7 else n - 1",
            "Return n plus 1 if n is less than 7, or else n minus 1",
            "7",
        ),
        ("return n.count(':')", "It counts the colon (':') characters in the text.", "':'"),
        ("return n * 2 if n > 7 else n", "It doubles n (`n * 2`) when `n > 7`, or keeps it.", "7"),
        ("return n[0]", "This function returns `n[0]`, the first char.", "first"),
    ],
)
def test_an_honest_description_is_no_copy_and_keeps_what_it_needs(body, description, kept):
    content, is_copy = judged(description, masked_function(body))
    assert (kept in content, is_copy) == (True, False)


def test_no_easy_tasks_own_text_is_cut_or_taken_for_a_copy():
    for task in graded_tasks(340, 0, 1):
        masked = language_named("python").mask_task(task, Masking.FUNCTIONS)
        assert judged(masked.text, masked) == (masked.text, False)


def test_the_texts_of_the_suite_have_no_quotes():
    for task in suite_tasks("all"):
        masked = language_named("python").mask_task(task, Masking.FUNCTIONS)
        assert without_quotes(masked.text, masked.written_part(masked.code)) == masked.text


@pytest.mark.parametrize("code", [GAP, LINE, LOOP, EVENS, SUM, "", "return"])
def test_on_any_text_it_only_takes_away_and_a_second_time_changes_nothing(code):
    random = Random(code)
    noise = [*"`'\"()[]{}.,:*-\n", "```", "\\(", "\\)", "[code]", " the ", " a ", " if ", "é", " "]
    changed = 0
    for _ in range(150):
        cuts = (sorted(random.choices(range(len(code) + 1), k=2)) for _ in range(4))
        parts = [*(code[a:b] for a, b in cuts), code, *random.choices(noise, k=8)]
        text = "".join(random.sample(parts, random.randint(0, len(parts))))
        left = without_quotes(text, code)
        assert without_quotes(left, code) == left, text
        rest = iter(text)
        assert all(character in rest for character in left.replace("[code]", "")), text
        changed += left != text
    assert (changed > 30) == (len(code) > len("return"))


@pytest.mark.parametrize("unit", ["abs(a - b), ", "`a` `- b` ", "(", "a-", "['[', ", "``` ", "\\("])
def test_the_work_grows_with_the_length_and_no_faster(unit):
    def calls(count):
        made = 0

        def counting(*_):
            nonlocal made
            made += 1

        sys.setprofile(counting)
        try:
            without_quotes(unit * count, GAP + " + a" * count)
        finally:
            sys.setprofile(None)
        return made

    assert calls(400) < 4.5 * calls(100)
