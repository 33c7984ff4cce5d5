"""Right replies in the shapes that models give them, each beside a wrong one of the same shape."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.core.language import Unusable, UnusableReplyError
from driftloop_server.languages.python.language import Python
from driftloop_server.languages.python.signature import signature_from

extract_program = Python().extract_program
SIGNATURE = signature_from("odds", "def odds(xs: List[int]) -> int:", "from typing import List")
RIGHT = (
    "    total = 0\n    for x in xs:\n        if x % 2:\n            total += x\n    return total\n"
)
WRONG = RIGHT.replace("x % 2", "x % 3")


def whole(body, name="odds"):
    return f"def {name}(xs):\n{body}"


def fenced(code, tag="python"):
    return f"```{tag}\n{code}```\n"


def method(body, header="def odds(self, xs):"):
    return "class Solution:\n" + textwrap.indent(f"{header}\n{body}", "    ")


# Each takes the body that is the answer, and another body that is not.
SHAPES = {
    "a closing fence": lambda a, _: f"{a}```\n\nThis walks over the list once.\n",
    "a closing fence, then usage": lambda a, _: (
        f"{a}```\nSo:\n{fenced('print(odds([1]))' + chr(10))}"
    ),
    "a closing fence, then another": lambda a, b: f"{a}```\nSee:\n{fenced(whole(b))}",
    "BEGIN and DONE": lambda a, _: f"[BEGIN]\n{whole(a)}[DONE]\n",
    "DONE, then another task": lambda a, b: f"{whole(a)}[DONE]\nNext task.\n[BEGIN]\n{whole(b)}",
    "PYTHON tags": lambda a, _: f"Here:\n[PYTHON]\n{whole(a)}[/PYTHON]\nDone.",
    "code tags": lambda a, _: f"<code>\n{whole(a)}</code>",
    "THINK": lambda a, b: f"[THINK]{fenced(whole(b))}[/THINK]{fenced(whole(a))}",
    "channels": lambda a, b: (
        f"<|channel|>analysis<|message|>{fenced(whole(b))}<|end|><|start|>assistant"
        f"<|channel|>final<|message|>{fenced(whole(a))}<|return|>"
    ),
    "the import again": lambda a, _: f"{a}\n\nfrom typing import List\n",
    "a run-on cut in a docstring": lambda a, _: (
        f'{a}\ndef evens(xs):\n    """Add.\n    >>> evens([1,'
    ),
    "a run-on cut in a header": lambda a, _: f"{whole(a)}\ndef evens(xs: Li",
    "a run-on cut after a header": lambda a, _: f"{a}\ndef evens(xs):",
    "a run-on cut in a main block": lambda a, _: (
        f"{a}\nif __name__ == '__main__':\n    print(odds([1,"
    ),
    "a run-on cut in a repeat": lambda a, _: f"{whole(a)}\ndef odds(xs):\n    return sum(x for",
    "a run-on that repeats it": lambda a, b: f"{a}\n{whole(b)}",
    "a run-on with other types": lambda a, _: f"{a}\ndef g(x: Tuple[int]):\n    return x\n",
    "a run-on that tries another": lambda a, _: f"{a}\ndef g(x):\n    return 1 / x\ng(0)\n",
    "a run-on that calls nothing there": lambda a, _: f"{a}\ncheck(other)\n",
    "a run-on into pytest": lambda a, _: (
        f"{a}\nimport pytest\nfrom solution import odds\n"
        "@pytest.mark.parametrize('x', [1])\ndef test_it(x):\n    assert odds([x])\n"
    ),
    "a run-on into unittest": lambda a, _: (
        f"{a}\nimport unittest\nclass T(unittest.TestCase):\n"
        "    def test(self): odds([])\nunittest.main()"
    ),
    "an end token": lambda a, b: f"{a.rstrip()}<|endoftext|>{whole(b)}",
    "an end token on its own line": lambda a, _: f"{a}</s>",
    "an end token after a fence": lambda a, _: fenced(whole(a)).rstrip() + "<|im_end|>",
    "class Solution": lambda a, _: fenced(method(a)),
    "class Solution, in camel case": lambda a, _: fenced(method(a, "def sumOdds(self, xs):")),
    "a static method": lambda a, _: method(a, "@staticmethod\ndef odds(xs):"),
    "two spaces": lambda a, _: a.replace("    ", "  "),
    "tabs": lambda a, _: a.replace("    ", "\t"),
    "tabs and spaces": lambda a, _: a.replace("        ", "\t\t"),
    "a first line a space short": lambda a, _: a[1:],
    "a first line a space long": lambda a, _: " " + a,
    "a space before two imports": lambda a, _: (
        f" import math\n import re\n{whole(a.replace('= 0', '= math.floor(re.I / 9)'))}"
    ),
    "a space before a decorator": lambda a, _: f" @staticmethod\n{whole(a)}",
    "an import on the fence's line": lambda a, _: (
        f"```python import math\n{whole(a.replace('= 0', '= math.floor(0.5)'))}```"
    ),
    "an import that starts a body": lambda a, _: f"    import math\n{a}\ndef g(x):\n    return x",
    "a stripped first line": lambda a, _: a.strip(),
    "a stripped first line, two spaces": lambda a, _: a.replace("    ", "  ").strip(),
    "a stripped first line, then prose": lambda a, _: a.lstrip() + "\nThat is all there is.",
    "a stripped first line, then a run-on": lambda a, _: a.lstrip() + "\ndef g(x):\n    return x",
    "a body at the margin": lambda a, _: textwrap.dedent(a),
    "a body after prose": lambda a, _: f"Here is the body:\n\n{a}",
    "an indented function": lambda a, _: textwrap.indent(whole(a), "    "),
    "an indented fence": lambda a, _: "1. Write:\n" + textwrap.indent(fenced(whole(a)), " " * 6),
    "a fence after a bullet": lambda a, _: "- " + textwrap.indent(fenced(whole(a)), "  ").lstrip(),
    "a nested fence": lambda a, _: f"````markdown\nSo:\n{fenced(whole(a))}````",
    "a nested fence of equal length": lambda a, _: fenced(f"So:\n{fenced(whole(a))}", "markdown"),
    "a fence in a docstring": lambda a, _: fenced(
        whole(f'    """Use:\n    ```python\n    odds([])\n    ```\n    """\n{a}')
    ),
    "a fence with a title": lambda a, _: fenced(whole(a), 'python title="odds.py"'),
    "a fence of the wrong language": lambda a, _: fenced(whole(a), "javascript"),
    "another language beside it": lambda a, _: (
        fenced(whole(a)) + fenced("function odds(xs) {\n  return 0\n}\n", "js")
    ),
    "its output beside it": lambda a, _: fenced(whole(a)) + "Output:\n" + fenced("total = 4\n", ""),
    "a draft, then a fix": lambda a, b: (
        f"{fenced(whole(b))}That is wrong. Fixed:\n{fenced(whole(a))}"
    ),
    "a draft, then no comment": lambda a, b: fenced(whole(b)) + fenced(whole(a)),
    "a broken draft": lambda a, _: fenced(whole("    return (\n")) + fenced(whole(a)),
    "then a common mistake": lambda a, b: (
        f"{fenced(whole(a))}A common mistake:\n{fenced(whole(b))}"
    ),
    "then what not to write": lambda a, b: (
        f"{fenced(whole(a))}Don't write this:\n{fenced(whole(b))}"
    ),
    "then one that it disowns": lambda a, b: (
        f"{fenced(whole(a))}Compare:\n{fenced(whole(b))}This version fails on 3."
    ),
    "then an alternative": lambda a, b: f"{fenced(whole(a))}Alternatively:\n{fenced(whole(b))}",
    "a wrong one by its comment": lambda a, b: fenced(f"{whole(a)}\n# Wrong:\n{whole(b)}"),
    "then a part of it": lambda a, _: fenced(whole(a)) + "Note:\n" + fenced("return total\n"),
    "then a stub": lambda a, _: f"{whole(a)}\ndef odds(xs):\n    pass\n",
    "then usage that cannot run": lambda a, _: fenced(whole(a)) + fenced("my_list.sort()\n"),
    "then usage with a stand-in": lambda a, _: (
        fenced(whole(a)) + fenced("def g(xs):\n    return 0\n")
    ),
    "a helper in a later block": lambda a, _: (
        fenced(whole("    return inner(xs)\n")) + "With:\n" + fenced(whole(a, "inner"))
    ),
    "an import in an earlier block": lambda a, _: (
        fenced("import math\n") + fenced(whole(a.replace("= 0", "= math.floor(0.5)")))
    ),
    "an import that is not needed": lambda a, _: fenced(f"import pandas as pd\n{whole(a)}"),
    "renamed, beside a check": lambda a, _: whole(a, "add") + "def check(f):\n    assert f([1])\n",
    "then its beginning": lambda a, _: twice(a, "First:", "    total = 0\n"),
    "then its template": lambda a, _: twice(a, "Given:", "    raise NotImplementedError\n"),
    "then data with its name": lambda a, _: f"{whole(a)}odds = odds([1])\nprint(odds)",
    "then data with a built-in's name": lambda a, _: (
        whole(a.replace("in xs", "in list(xs)")) + "list = [1]\nprint(odds(list))"
    ),
    "then usage with a file": lambda a, _: f"{whole(a)}with open('no') as f:\n    xs = list(f)",
    "then usage with arguments": lambda a, _: f"{whole(a)}import sys\nif sys.argv: sys.exit(1)",
    "a table that is filled noisily": lambda a, _: fenced(
        f"T = [9]\n{whole(a.replace('= 0', '= T[0]'))}"
        "def fill():\n    T[0] = 0\n    print(1)\nfill()\n"
    ),
    "a run-on that defines its helper again": lambda a, b: (
        f"    return inner(xs)\n{whole(a, 'inner')}{whole(b, 'inner')}"
    ),
    "a stripped first line, then a repeat": lambda a, b: a.lstrip() + whole(b),
    "padding": lambda a, _: f"{a.rstrip()}<pad><pad>",
    "a start token": lambda a, _: f"<s>{whole(a)}</s>",
    "DONE on its last line": lambda a, _: f"{whole(a).rstrip()} [DONE]",
    "a list of a constant named DONE": lambda a, _: fenced(
        f"DONE = 0\nLAST = [DONE]\n{whole(a.replace('= 0', '= LAST[0]'))}"
    ),
    "code on the fence's line": lambda a, _: f"```{whole(a)}```",
    "a quotation": lambda a, _: textwrap.indent(fenced(whole(a)), "> "),
    "spaces that do not break": lambda a, _: fenced(whole(a.replace("    ", "\xa0" * 4))),
    "renamed, beside its test": lambda a, _: whole(a, "add") + "def test_add(xs):\n    add(xs)\n",
}


def twice(first, words, second):
    return f"{fenced(whole(first))}{words}\n{fenced(whole(second))}"


for words in [
    "The previous code was wrong, so here is a new version:",
    "I apologize for the mistake, here is the right code:",
    "Oops, the code above is incorrect.",
    "Here is a version that does not fail on negative numbers:",
    "We can modify your code as follows:",
    "Since that fails for odd numbers, we need:",
    "This version handles bad input:",
    "To fix it, write this instead:",
    "That doesn't work, so:",
]:
    SHAPES[words] = lambda a, b, words=words: twice(b, words, a)
for words in [
    "Avoid this:",
    "Not:",
    "The obvious way doesn't work:",
    "To sum the others instead:",
    "If you wanted the even numbers, you would write:",
    "An incorrect version, which you should fix, is:",
    "\n### Instruction:\nSum the others.\n### Response:",
]:
    SHAPES[words] = lambda a, b, words=words: twice(a, words, b)


def answer_of(reply, **options):
    """The programs here are the tests' own, so they may run outside the sandbox."""
    program, namespace = extract_program(reply, SIGNATURE, **options), {"__name__": "program"}
    exec(program.code, namespace)
    return namespace[program.entry_point]([1, 2, 3, 4])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_answer_is_judged_whether_it_is_right_or_wrong(shape):
    assert (answer_of(SHAPES[shape](RIGHT, WRONG)), answer_of(SHAPES[shape](WRONG, RIGHT))) == (
        4,
        7,
    )


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (f"[THINK]Draft:\n{fenced(whole(RIGHT))}but wait", Unusable.TRUNCATED),
        (f"[THINK]\n{whole(RIGHT)}", Unusable.TRUNCATED),
        (f"<|channel|>analysis<|message|>{fenced(whole(RIGHT))}", Unusable.TRUNCATED),
        (RIGHT.replace("total += x", "total += (x"), Unusable.SYNTAX_ERROR),
        (RIGHT + "    return (", Unusable.SYNTAX_ERROR),
        ("    return inner(xs)\ndef inner(xs):\n    return (", Unusable.SYNTAX_ERROR),
        (whole(RIGHT, "inner") + "def odds(xs):\n    return inner(xs", Unusable.SYNTAX_ERROR),
        (
            f"{fenced(whole(RIGHT))}Final:\n{fenced(whole('    return (' + chr(10)))}",
            Unusable.SYNTAX_ERROR,
        ),
        (fenced("function odds(xs) {\n  return 0\n}\n", "js"), Unusable.NO_CODE),
    ],
)
def test_a_right_draft_or_a_right_start_does_not_rescue_a_reply(reply, status):
    with pytest.raises(UnusableReplyError) as raised:
        extract_program(reply, SIGNATURE)
    assert raised.value.status is status


def test_a_marker_in_a_string_is_part_of_the_program():
    body = "    return len('</s>') + len(\"a <|endoftext|> b\") * 0\n"
    assert answer_of(f"So:\n{fenced(whole(body))}<|endoftext|>") == 4


@pytest.mark.parametrize(
    "reply", [whole(RIGHT) + "\nprint(odds([1, 2", fenced(whole(RIGHT)) + "It adds the"]
)
def test_a_function_that_ended_before_the_token_limit_is_taken(reply):
    assert answer_of(reply, truncated=True) == 4


@given(st.data(), st.sampled_from([whole(RIGHT), whole("    return g(xs)\n") + whole(RIGHT, "g")]))
def test_a_function_that_the_token_limit_may_have_cut_is_never_taken(data, code):
    cut = data.draw(st.integers(0, len(code)))
    with pytest.raises(UnusableReplyError):
        extract_program(f"```python\n{code[:cut]}", SIGNATURE, truncated=True)
