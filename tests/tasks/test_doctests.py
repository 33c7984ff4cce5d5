"""A user's own Python file as a task set."""

import ast
import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop_sandbox import Call, Sandbox, Status
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.language import Masking
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.languages.python.language import Python
from driftloop_server.tasks.reader import read_tasks

MODULE = '''\
"""Shop helpers."""
import a_package_that_is_not_installed
from collections import Counter

RATE = 2
BASKET = ["tea", "café", "tea"]
raise SystemExit("the server never runs this")


def _scaled(n):
    """A helper, with no examples."""
    return n * RATE


def price(n, extra=0):
    """The price of n items, in €.

    Examples
    --------
    >>> price(21)
    42
    >>> price(1, extra=3)
    5
    >>> price(-1)
    Traceback (most recent call last):
    ValueError: negative
    >>> price(input())  # doctest: +SKIP
    """
    if n < 0:
        raise ValueError("negative")
    return _scaled(n) + extra


def tally(items):
    """Count the items.

    >>> from shop import tally
    >>> tally(BASKET)
    Counter({'tea': 2, 'café': 1})
    >>> counts = tally("aab")
    >>> print(counts["a"])
    2
    >>> sorted(tally(range(99)))  # doctest: +ELLIPSIS
    [0, 1, ..., 98]
    """
    return Counter(items)


def push(stack, item):
    """Put the item on the stack, in place.

    >>> stack = [1]
    >>> push(stack, 2)
    >>> stack
    [1, 2]
    """
    stack.append(item)


if __name__ == "__main__":
    RATE = 3
'''


def read(source):
    return read_tasks(File("shop.py", source if isinstance(source, bytes) else source.encode()))


def test_documented_functions_with_examples_are_the_tasks():
    price, tally, push = read(MODULE)
    assert (price.id, price.text) == ("price", "The price of n items, in €.")
    assert [(test.input, test.output) for test in price.tests[:2]] == [
        ("21", "42"),
        ("1, extra=3", "5"),
    ]
    assert [len(task.tests) for task in (price, tally, push)] == [3, 3, 1]
    assert "42" not in price.code
    assert "def tally" not in price.code


def test_references_pass_and_each_kind_of_example_can_fail():
    wrong = {
        "price": "def price(n, extra=0): return 0",
        "tally": "def tally(items): return {'a': 1}",
        "push": "def push(stack, item): pass",
    }
    with Sandbox() as sandbox:
        for task in read(MODULE):
            cases = unchecked_tests(task).cases
            assert {r.status for r in sandbox.run(task.code, task.id, cases)} == {Status.PASSED}
            failed = sandbox.run(wrong[task.id], task.id, cases)
            assert {result.status for result in failed} == {Status.WRONG_VALUE}


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("import logging\nlog = logging.getLogger(__name__)", "log.debug(n); return 2"),
        ("from math import *", "return floor(2.5)"),
        ("TABLE = {}\nfor key in [1]: TABLE[key] = 1\nTABLE.update(b=2)", "return len(TABLE)"),
        ("class Two:\n    '>>> f(777)'\n    n = 2", "return Two.n"),
    ],
)
def test_every_program_is_given_what_the_function_needs_of_its_module(header, body):
    function = f'def f(n: Unknown):\n    "Two.\\n>>> import shop\\n>>> shop.f(1)\\n2"\n    {body}'
    [task] = read(f"from __future__ import annotations\n{header}\n{function}")
    masked = Python().mask_task(task, Masking.FUNCTIONS)
    written = masked.extract_code(f"def func(n):\n    {body}")
    with Sandbox() as sandbox:
        for code in (masked.code, written):
            [result] = sandbox.run(code, "func", unchecked_tests(task).cases)
            assert result.status is Status.PASSED
    assert "777" not in task.code


def test_an_exception_of_the_users_own_is_not_just_any_crash():
    example = ">>> f()\nTraceback (most recent call last):\nshop.SoldOut: no tea"
    code = (
        f"class SoldOut(Exception): pass\ndef f():\n    {'Fail.' + chr(10) + example!r}\n    raise "
    )
    [task] = read(code + "SoldOut('no tea')")
    with Sandbox() as sandbox:
        right, crash = (
            sandbox.run(c, "f", unchecked_tests(task).cases) for c in (task.code, code + "x")
        )
    assert (right[0].status, crash[0].status) == (Status.PASSED, Status.WRONG_VALUE)


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + MODULE.replace("\n", "\r\n").encode(),
        MODULE.replace("    ", "\t").encode(),
        ("# coding: cp1252\n" + MODULE).encode("cp1252"),
    ],
)
def test_a_file_as_editors_save_it_gives_the_same_tests(saved):
    assert [(t.text, t.tests) for t in read(saved)] == [(t.text, t.tests) for t in read(MODULE)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef f(:", "shop.py, line 2: invalid syntax"),
        ("def f(): pass", "holds no top-level function whose doctests call it"),
        ('\ndef f():\n    """>>> f()"""', "line 2: the docstring of f has examples but no desc"),
        ('def f():\n    """F.\n    >>>f()"""', "line 1: line 2 of the docstring for f lacks blank"),
        ('def f():\n    """F.\n    >>> f(("""', "line 1: it holds invalid Python"),
        (MODULE.encode("cp1252"), "line 6: not UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_line(source, message):
    with pytest.raises(BadRequestError, match=message):
        read(source)


@given(st.integers(0, len(MODULE)), st.integers(0, 40), st.text(">.:()\n\"' #\0é", max_size=4))
def test_any_damage_gives_tasks_or_a_clear_error(place, length, inserted):
    try:
        tasks = read(MODULE[:place] + inserted + MODULE[place + length :])
    except BadRequestError as error:
        message = str(error)
    else:
        message = "shop.py" * all(task.tests for task in tasks)
    assert message.startswith("shop.py")


@given(st.recursive(st.integers() | st.text() | st.booleans(), st.lists, max_leaves=5))
def test_any_literal_is_read_back(value):
    docstring = f"Same.\n\n>>> same({value!r})\n{value!r}\n"
    [task] = read(f"def same(x):\n    {docstring!r}\n    return x")
    assert [(eval(test.input), eval(test.output)) for test in task.tests] == [(value, value)]


FILLED = {
    "by a helper": "def _add(k, v): TABLE[k] = v\n_add('a', 2)",
    "by a helper's helper": "def _add(k): TABLE[k] = 2\ndef _all(): _add('a')\n_ = _all()",
    "through an argument": "def _fill(table): table['a'] = 2\n_fill(TABLE)",
    "through a default": "def _fill(table=TABLE): table['a'] = 2\n_fill()",
    "through another name": "alias = TABLE\nalias['a'] = 2",
    "in a loop over tables": "for table in (TABLE, {}): table['a'] = 2",
    "in a comprehension": "done = [TABLE.setdefault(k, 2) for k in 'ab']",
    "by rebinding": "def _load():\n    global TABLE\n    TABLE = {'a': 2}\n_load()",
    "by a decorator": "def _rule(g): TABLE[g.__name__] = g()\n@_rule\ndef a(): return 2",
    "by a subclass": (
        "class Base:\n    def __init_subclass__(c): TABLE[c.__name__] = 2\nclass a(Base): pass"
    ),
    "by a constructor": "class Rule:\n    def __init__(self, k): TABLE[k] = 2\nRule('a')",
    "by a mapped function": "def _add(k): TABLE[k] = 2\nlist(map(_add, 'ab'))",
    "in a loop that prints": "def _add(k): TABLE[k] = 2\nfor k in 'a':\n    _add(k)\n    print(k)",
    "through a member": "ROWS = [TABLE]\nfor _, row in enumerate(ROWS): row['a'] = 2",
    "when it is not main": "if __name__ == '__main__': pass\nelse: TABLE['a'] = 2",
    "and emptied again": "TABLE.update(a=2, b=5)\ndel TABLE['b']",
    "beside a demonstration": "TABLE['a'] = 2\ndef _show(): print(f('zz'), TABLE)\nprint(_show)",
}


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("way", FILLED)
def test_a_function_behaves_as_in_its_module_however_its_table_is_filled(sandbox, way, place):
    function = 'def f(k):\n    "Look it up.\\n>>> f(0)\\n0"\n    return TABLE.get(k, 0)'
    parts = [FILLED[way], function] if place == "before" else [function, FILLED[way]]
    exec(source := "\n".join(["TABLE = {}", *parts]), module := {})
    calls = [Call(repr(key), repr(module["f"](key))) for key in "ab"]
    assert calls[0].output == "2"
    [task] = read(source)
    masked = Python().mask_task(task, Masking.FUNCTIONS)
    body = "def func(k):\n    return TABLE.get(k, 0)"
    for code in (
        masked.code,
        masked.extract_code(body),
        masked.extract_code(f"TABLE = {{}}\n{body}"),
    ):
        assert {result.status for result in sandbox.run(code, "func", calls)} == {Status.PASSED}


@pytest.mark.parametrize(
    ("setup", "expression"),
    [
        ("from decimal import *\ngetcontext().prec = 1", "float(Decimal(7) / 3)"),
        ("import sys\nsys.setrecursionlimit(5000)\ng = lambda n: g(n - 1) if n else 2", "g(2000)"),
        ("ROWS = {'a': [1]}\nfor key, row in ROWS.items(): row.append(key)", "len(ROWS['a'])"),
        ("class U:\n    ALL = [0]\n    def __init__(s): s.ALL.append(s)\nKM = U()", "len(U.ALL)"),
        ("class C: pass\nsetattr(C, 'a', 2)", "C.a"),
        ("globals()['K'] = 2", "K"),
    ],
)
def test_a_function_has_its_modules_other_state_too(sandbox, setup, expression):
    [task] = read(f"{setup}\ndef f():\n    'Two.\\n>>> f()\\n2'\n    return {expression}")
    assert task.context == ast.unparse(ast.parse(setup))
    assert sandbox.run(task.code, "f", [Call("", "2")])[0].status is Status.PASSED


def test_an_exception_of_the_users_own_may_have_other_words(sandbox):
    docstring = "Fail.\n>>> f()\nTraceback (most recent call last):\nshop.SoldOut: no tea"
    [task] = read(
        f"class SoldOut(Exception): pass\ndef f():\n {docstring!r}\n raise SoldOut('no tea')"
    )
    programs = [f"{task.context}\ndef f(): raise {e}" for e in ("SoldOut()", "Exception('no tea')")]
    statuses = [sandbox.run(each, "f", unchecked_tests(task).cases)[0].status for each in programs]
    assert statuses == [Status.PASSED, Status.WRONG_VALUE]


@pytest.mark.parametrize(
    "shared",
    [
        "def _wrap(g): return lambda n: dict.fromkeys([g(n)])",
        "ALL = {}\ndef _wrap(g):\n ALL[g.__name__] = g\n return g",
        "def _wrap(g):\n def inner(n):\n  TABLE[n] = g(n)\n  return TABLE[n]\n return inner",
        "class App:\n def route(self, g): return g\napp = App()\n_wrap = app.route",
    ],
)
def test_a_function_that_only_shares_a_decorator_is_not_given(shared):
    function = "@_wrap\ndef f(n):\n 'One.\\n>>> f(1)\\n1'\n return TABLE.get(n, 1)"
    sibling = "@_wrap\ndef sibling(n): return 777"
    [task] = read(f"TABLE = {{}}\n{shared}\n{sibling}\n{function}")
    assert "777" not in task.code + task.context


def test_a_sibling_that_only_reads_a_table_is_not_given():
    sibling = "def _total(): return sum(RATES[key] for key in RATES)\nTOTAL = _total()"
    [task] = read(f"RATES = {{1: 5}}\n{sibling}\ndef f(n):\n 'R.\\n>>> f(1)\\n5'\n return RATES[n]")
    assert task.context == "RATES = {1: 5}"


def test_a_function_that_its_own_hint_leads_to_is_not_in_its_signature():
    owner = "class Box:\n def size(self): return f(self)"
    [task] = read(f"{owner}\ndef f(box: Box):\n 'Size.\\n>>> f(0)\\n777'\n return 777")
    masked = Python().mask_task(task, Masking.FUNCTIONS)
    assert "777" not in str(masked.signature)
    shape = Python().compute_shape(task.code, "f", {"f", "Box"})
    assert shape.similarity(shape) == 1


AGE = """\
import datetime as dt
from time import time as stamp, gmtime, perf_counter
YEAR = gmtime().tm_year
def _year(): return dt.date.today().year
def f(born, {parameter}):
    '''Return the age.

    >>> f(2000, 2010)
    10
    >>> {example}
    True
    '''
    {body}
"""


@pytest.mark.parametrize(
    ("parameter", "body", "example"),
    [
        ("year", "return year - born", "f(0, stamp()) > 0"),
        ("year", "return year - born", "import time; now = time.time()\n    >>> f(0, now) > 0"),
        ("year", "return year - born", "y = []\n    >>> y.append(YEAR)\n    >>> f(0, y[0]) > 0"),
        ("year", "return year - born", "f(0, _year()) > 0"),
        ("year=YEAR", "return year - born", "f(0) > 0"),
        ("year=None", "return (year or _year()) - born", "f(0) > 0"),
        ("year=None", "if year is None: year = YEAR\n    return year - born", "f(0, None) > 0"),
        (
            "year",
            "t = perf_counter()\n    n = year - born\n    print(perf_counter() - t)\n    return n",
            "f(0, YEAR) > 0",
        ),
    ],
)
def test_an_example_that_depends_on_the_clock_is_no_test(parameter, body, example):
    [task] = read(AGE.format(parameter=parameter, body=body, example=example))
    assert [test.input for test in task.tests] == ["2000, 2010"]


def test_a_function_whose_every_example_depends_on_the_clock_is_set_aside(sandbox):
    [task] = read(
        AGE.format(parameter="year", body="return min(year, YEAR) - born", example="True")
    )
    [result] = sandbox.run(task.code, "f", unchecked_tests(task).cases)
    assert (result.status, "depend on the clock" in result.detail) == (Status.WRONG_VALUE, True)
