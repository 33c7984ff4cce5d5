import pytest

from driftloop_server.languages.python.language import Python
from driftloop_server.languages.python.variables import with_variables_masked

compute_shape = Python().compute_shape


def test_parameters_come_first_and_masking_again_changes_nothing():
    code = "def g(word):\n    return word\n\ndef f(low, high):\n    return [n for n in g(high)]"
    masked = with_variables_masked(code, "f")
    assert masked == "def g(v3):\n    return v3\n\ndef f(v1, v2):\n    return [v4 for v4 in g(v2)]"
    assert with_variables_masked(masked, "f") == masked


@pytest.mark.parametrize(
    "code",
    [
        "def g(sum): return sum\ndef f(secret): return sum([g(secret)])",
        "def g(size=1): return size\ndef f(secret): return g(size=secret)",
        "def g(size): return size\ndef f(secret): return g(**{'size': secret})",
        "def f(secret):\n    n = secret\n    return eval('n')",
        "import math\ndef g(math): pass\ndef f(secret): return math.floor(secret)",
        "from math import *\ndef g(floor): pass\ndef f(secret): return floor(secret)",
        "class A:\n    size = 7\ndef f(secret):\n    size = A.size\n    return size",
        "total = 0\ndef f(secret):\n    global total\n    total += secret\n    return total",
        "def f(secret):\n    n = 0\n    def g():\n        nonlocal n\n        n = secret\n"
        "    g()\n    return n",
        "def f(secret):\n    try: raise KeyError(secret)\n"
        "    except KeyError as error: return error.args[0]",
        "def f(secret):\n    match {1: [0, secret]}:\n"
        "        case {1: [_, *rest], **others}: return rest[0] + len(others)",
        "def f(v2, secret=0):\n    v1 = v2\n    return v1 + secret",
    ],
)
def test_behaviour_survives(code):
    masked = with_variables_masked(code, "f")
    exec(masked, namespace := {})
    assert namespace["f"](7) == 7
    assert "secret" not in masked


def test_trees_are_equal_whatever_the_names_comments_and_layout():
    first = compute_shape(
        "def add(a, b):\n    '''Sum.'''\n    total = a + b\n    return total", "add"
    )
    second = compute_shape("def f(x, y):\n  z = (x +\n y)  # sum\n  return z", "f")
    swapped = compute_shape("def f(x, y):\n  z = y + x\n  return z", "f")
    assert (first.equals(second), first.similarity(second)) == (True, 1)
    assert not first.equals(swapped)


def test_tree_similarity_falls_with_each_edit():
    bodies = "max(xs) + 1", "min(xs) + 1", "min(xs) * 2", "[x for x in xs if x]"
    first, *others = (compute_shape(f"def f(xs): return {body}", "f") for body in bodies)
    one, two, other = map(first.similarity, others)
    assert 1 > one > two > other > 0
    assert (first.branches, others[-1].branches) == (0, 2)
    assert compute_shape("def f(:", "f") is None


def test_what_every_program_is_given_does_not_make_two_alike():
    given, written = "import re\ndef helper(): return 1\n", "def f(): return helper()"
    assert (
        compute_shape(given + written, "f", {"re", "helper"}).nodes
        == compute_shape(written, "f").nodes
    )
