import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_server.languages.masked_text import masked_text
from driftloop_server.languages.python.masking import masked_code, masks_for


def masked(code, entry_point):
    masks = masks_for(code, entry_point)
    return masked_code(code, masks), masks[entry_point]


def test_comments_docstrings_and_function_names_go():
    code = '''
"""Sorting."""
def is_vowel(c):  # aeiou
    "Whether it is a vowel."
    return c in "aeiou # is_vowel"

def count_vowels(s):
    """Counts vowels."""
    def rest():
        return count_vowels(s[1:])
    "A stray note."
    return s and is_vowel(s[0]) + rest()
'''
    assert masked(code, "count_vowels")[0] == (
        "def helper_1(c):\n    return c in 'aeiou # is_vowel'\n\n"
        "def func(s):\n\n    def helper_2():\n        return func(s[1:])\n"
        "    return s and helper_1(s[0]) + helper_2()"
    )


@pytest.mark.parametrize(
    ("code", "entry_point"),
    [
        ("def f(n):\n    return n and 2 + f(n - 1)", "f"),
        ("def count(n):\n    count = [n, n].count(n)\n    return count * n", "count"),
        ("def f(n, func=2):\n    return n and func + f(n - 1)", "f"),
        ("def g(x): return x\ndef f(n, helper_1=2): return g(n) * helper_1", "f"),
        ("def key(x): return -x\ndef f(n): return min([2 * n, 0], key=key)", "f"),
        ("def g(): return 2\nclass C:\n def g(s): return g()\ndef f(n): return C().g() * n", "f"),
        ("def g(): return 2\ndef f(n):\n    global g\n    return g() * n", "f"),
        ("def g(x): return [x, x]\ndef f(n): return sum(g for g in g(n))", "f"),
        ("def f(n):\n    try: 1 / 0\n    except Exception as f: return 2 * n", "f"),
        ("def sqrt(n):\n    from math import sqrt\n    return sqrt(16 * n)", "sqrt"),
        ("def f(n):\n    def g(): 'Nothing.'\n    return g() or 2 * n", "f"),
    ],
)  # fmt: skip
def test_masking_keeps_behaviour(code, entry_point):
    result, name = masked(code, entry_point)
    exec(result, namespace := {})
    assert namespace[name](4) == 8
    assert name.startswith("func")


names = st.sampled_from(["a", "b", "f", "func", "helper_1", "helper_2"])


@st.composite
def programs(draw):
    """Functions whose few names collide in every way: as globals, parameters and inner ones."""
    lines = []
    for index, name in enumerate([*draw(st.lists(names, max_size=3)), "f"]):
        parameter, inner, first, second = (draw(names) for _ in range(4))
        lines += [
            f"def {name}({parameter}):",
            f"    def {inner}({draw(names)}): return [{index}, tag({first})]",
            f"    return [{index}, {inner}(7), tag({second})]",
        ]
    return "\n".join(lines)


def behaviour(code, entry_point):
    """`tag` tells which function a name meant, by the constants in it."""

    def tag(value):
        code = getattr(value, "__code__", None)
        return [code.co_argcount, *(c for c in code.co_consts if type(c) is int)] if code else value

    exec(code, namespace := {"tag": tag})
    try:
        return namespace[entry_point](5)
    except NameError:
        return "NameError"


@given(programs())
def test_masking_keeps_behaviour_under_any_shadowing_and_settles(code):
    result, name = masked(code, "f")
    assert behaviour(result, name) == behaviour(code, "f")
    assert masked_code(result, {name: name}) == result


def test_a_name_in_text_is_masked_but_the_same_word_in_prose_is_not():
    masks = {"add": "func", "is_odd": "helper_1"}
    text = "Function `add` must add numbers if is_odd.\n>>> add(1, 2)\nxs.add(1)"
    assert masked_text(text, masks) == (
        "Function `func` must add numbers if helper_1.\n>>> func(1, 2)\nxs.add(1)"
    )
