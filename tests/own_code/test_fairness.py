"""Tasks neither flatter a wrong program nor fail a right one."""

import ast
import textwrap
from collections import Counter

import pytest

from driftloop_sandbox import Sandbox
from driftloop_server.core.language import Masking, Program
from driftloop_server.languages import language_named
from driftloop_server.own_code.functions import public_functions
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.reasons import SkippedError
from driftloop_server.own_code.sources import find_project
from driftloop_server.own_code.task_maker import TaskMaker
from driftloop_server.own_code.trials import Bench, Trial
from running import execution_of

pytestmark = pytest.mark.thorough


@pytest.fixture
def made(tmp_path, sandbox):
    def make(source, name="f"):
        (path := tmp_path / "mine.py").write_text(textwrap.dedent(source))
        linker = Linker(project := find_project([str(path)]))
        [function] = [
            each for each in public_functions(project, linker) if each.id == f"mine.{name}"
        ]
        return TaskMaker(linker, sandbox, {}, 0).make(function)

    return make


def passes(sandbox, task, code):
    return execution_of(Program(code, task.entry_point), task, sandbox).passed


def inputs(task):
    return [ast.literal_eval(f"({test.input},)") for test in task.tests if not test.expression]


CODES = '''
    """Locker codes.

    >>> check('41237')
    '41237'
    """
    def check(code):
        if not (code.isdigit() and code[4:] == str(sum(map(int, code[:4])) * 7 % 9)):
            raise ValueError("wrong")
        return code

    def f(code: str) -> bool:
        """Say whether the code is right."""
        try:
            return bool(check(code))
        except ValueError:
            return False
'''
PATTERN = """
    import re
    def f(plate: str):
        "Match a number plate."
        return re.fullmatch(r"[A-Z]{2}-[0-9]{3}", plate)
"""
TABLE = """
    _UNITS = {"furlong", "fathom", "cubit", "league", "perch"}
    def f(word: str):
        "Say whether the word is a unit."
        return word in _UNITS
"""
FALSE_OBJECT = '''
    class Refusal:
        def __bool__(self): return False
    def f(word):
        """Return True if the word is in lower case, and otherwise something false.

        >>> f("red kite")
        True
        """
        return word.islower() or Refusal()
'''


@pytest.mark.parametrize("source", [CODES, PATTERN, TABLE, FALSE_OBJECT])
def test_a_check_gets_tests_of_both_answers(made, source):
    task = made(source).task
    answers = Counter(test.output == "True" for test in task.tests)
    assert min(answers[True], answers[False]) >= 5


@pytest.mark.parametrize(
    ("body", "shortcut"),
    [
        ("return hash(word) == 12345", "always gives the same answer"),
        ("yield from (1, hash(word) == 12345)", "always gives the same answer"),
        ("return word.replace('\\N{SNOWMAN}' * 9, '')", "only returns word"),
    ],
)
def test_a_task_that_a_shortcut_passes_is_weak(made, body, shortcut):
    found = made(f"def f(word: str):\n 'Work.'\n {body}")
    assert found.task.test_strength.weak
    assert shortcut in found.notes[0]


def test_a_constant_is_found_behind_what_the_tests_make_of_it(made):
    found = made('def f(n):\n """Work.\n >>> n = 4\n >>> f(n) + n\n 5\n """\n return 1')
    assert len({test.output for test in found.task.tests}) > 5
    assert "same answer" in found.notes[0]


def test_every_argument_that_a_function_changes_is_compared(made, sandbox):
    task = made("def f(new: list[int], old: list[int]):\n 'Add to old.'\n old.extend(new)").task
    assert passes(sandbox, task, "def f(new, old): old += new")
    assert not passes(sandbox, task, "def f(new, old): pass")


@pytest.mark.parametrize(
    ("names", "text", "body"),
    [
        ("lo hi", "Clamp x.", "return max(lo, min(x, hi))"),
        ("low high", "Clamp x.", "return sorted([low, x, high])[1]"),
        ("a b", "Keep x between a and b.", "return a if x < a else b if x > b else x"),
        (
            "min_x max_x",
            "Clamp x.",
            "return x if min_x <= x <= max_x else min(max(x, min_x), max_x)",
        ),
    ],
)
def test_each_branch_gets_a_fair_share_of_inputs_that_a_caller_would_give(made, names, text, body):
    low, high = names.split()
    task = made(f"def f(x: int, {low}: int, {high}: int):\n {text!r}\n {body}").task
    calls = inputs(task)
    assert all(lo <= hi for _, lo, hi in calls)
    shares = [sum(x < lo for x, lo, _ in calls), sum(x > hi for x, _, hi in calls)]
    assert min(*shares, sum(lo < x < hi for x, lo, hi in calls)) >= 8
    if names == "lo hi":
        assert not task.test_strength.weak


def test_bounds_out_of_order_are_tested_if_the_function_deals_with_them(made):
    task = made("def f(lo: int, hi: int):\n 'Size.'\n return 0 if lo > hi else hi - lo + 1").task
    assert sum(lo > hi for lo, hi in inputs(task)) >= 10


def test_a_condition_that_only_the_docstring_states_is_kept(made):
    task = made("def f(n: int):\n 'Return the middle of n places. n is odd.'\n return n // 2").task
    assert {n % 2 for [n] in inputs(task)} == {1}


CLOCKED = {
    "def f(): return datetime.date.today().year > 1990": False,
    "def f(): return datetime.datetime.now() == datetime.datetime(2091, 5, 5)": False,
    "def f(): return time.strftime('%Y') < '3'": False,
    "from time import time as now\nT = now()\ndef f(): return T > 0": False,
    "def f():\n try: return time.gmtime().tm_year > 0\n except: return True": False,
    "def f(): return time.monotonic() - time.monotonic() < 1": False,
    "def f(day=datetime.date.today()): return type(datetime.date.min) is datetime.date": True,
    "def f(): return time.strftime('%Y', time.gmtime(0)) == '1970'": True,
    "def f():\n t = time.time()\n print(f'{time.time() - t:.1f} s')\n return True": True,
    "import logging\ndef f():\n logging.warning('late')\n return True": True,
}


@pytest.mark.parametrize("kind", ["auto", pytest.param("wasm", marks=pytest.mark.slow)])
def test_only_what_depends_on_the_clock_fails_when_it_is_hidden(kind):
    with Sandbox(kind=kind, workers=1) as sandbox:
        benches = {c: Bench(sandbox, f"import datetime, time\n{c}", "f", "") for c in CLOCKED}
        trials = [Trial("candidate()", "True")]
        found = {c: each.with_the_clock_hidden().passes(trials) for c, each in benches.items()}
    assert found == CLOCKED


def test_examples_that_read_the_clock_are_left_out_and_the_others_stay(made):
    task = made('''
        import datetime
        def f(born, year=None):
            """Return the age.

            >>> f(2000, 2010)
            10
            >>> f(2000) > 5
            True
            >>> year = datetime.date.today().year
            >>> f(year - 3, year)
            3
            """
            return (datetime.date.today().year if year is None else year) - born
    ''').task
    assert len(inputs(task)) == len(task.tests) > 20
    assert all(
        len(each) == 2 and test.output for each, test in zip(inputs(task), task.tests, strict=True)
    )


def test_a_function_that_always_reads_the_clock_is_skipped(made):
    with pytest.raises(SkippedError, match="depend on the clock"):
        made("import time\nYEAR = time.gmtime().tm_year\ndef f(n: int):\n 'Age.'\n return YEAR - n")


SIBLINGS = """
    import functools
    _ALL = []
    def _noted(function):
        _ALL.append(function)
        @functools.wraps(function)
        def inner(n):
            return {}
        return inner
    @_noted
    def sibling(n): return 3 * n
    @_noted
    def f(n: int):
        "Double."
        return 2 * n
"""


def test_a_decorated_function_is_shown_no_sibling_and_is_like_itself(made):
    task = made(SIBLINGS.format("list(dict.fromkeys([function(n)]))")).task
    masked = language_named("python").mask_task(task, Masking.FUNCTIONS)
    assert "3 * n" not in task.code + task.context + task.scaffold
    assert "2 * n" not in str(masked.signature)
    assert masked.shape(masked.code).similarity(masked.shape(masked.code)) == 1


def test_a_sibling_that_the_decorator_consults_is_kept(made):
    task = made(SIBLINGS.format("sum(each(n) for each in _ALL)")).task
    assert all(int(test.output) == 5 * int(test.input) for test in task.tests)
    masked = language_named("python").mask_task(task, Masking.FUNCTIONS)
    assert "2 * n" not in str(masked.signature)


STORE = """
    class Store:
        rates = [2]
        @classmethod
        def rate(cls): return cls.rates[-1]
    def sibling(): return {}
    OTHER = sibling()
    def f(n: int):
        "Scale."
        return Store.rate() * n
"""


@pytest.mark.parametrize(("body", "rate"), [("Store.rate()", 2), ("Store.rates.append(7)", 7)])
def test_a_sibling_that_the_module_calls_is_given_only_if_it_changes_something(made, body, rate):
    task = made(STORE.format(body)).task
    assert all(int(test.output) == rate * int(test.input) for test in task.tests)
    assert ("sibling" in task.scaffold) == (rate == 7)


OPTIONAL = """
    import sys
    import a_package_that_is_absent as absent
    from typing_extensions import Self, override
    try:
        import click as fast  # driftloop has it, and the sandbox may not read it
    except ImportError:
        fast = None
    if sys.version_info < (3,):
        from itertools import imap as map
    class Bag:
        def __init__(self, items: list[int]): self.items = items
        def upload(self):
            try: return self._send()
            except Exception: return False
        def _send(self): return absent.send(self.items)
        @override
        @classmethod
        def holding(cls, n: int): return cls([n])
        @override
        def f(self) -> Self: return Bag(list(map(abs, self.items)) if not fast else [])
"""


def test_only_a_method_that_uses_an_absent_package_is_skipped_for_it(made):
    assert len(made(OPTIONAL, "Bag.f").task.tests) > 20
    assert len(made(OPTIONAL, "Bag.holding").task.tests) > 20
    with pytest.raises(SkippedError, match="needs a_package_that_is_absent"):
        made(OPTIONAL, "Bag.upload")


def test_a_change_to_an_argument_is_compared_beside_the_result(made, sandbox):
    task = made("def f(xs: list[int]):\n xs.append(1)\n return len(xs)").task
    assert not passes(sandbox, task, "def f(xs): return len(xs) + 1")


ACCOUNT = """
    class Account:
        def __init__(self, n: int):
            self.n, self._fees = n, 0
        def charge(self, k: int):
            self.n -= k
            self._fees += k
        def __eq__(self, o: object):
            return self.n == o.n if isinstance(o, Account) else NotImplemented
        def __exit__(self, *details):
            return details[0] is None
    def fees(account: Account): return account._fees
"""


def test_private_state_counts_if_a_function_elsewhere_reads_it(made):
    assert all("_fees" in test.output for test in made(ACCOUNT, "Account.charge").task.tests)


def test_a_private_field_of_a_dataclass_counts(made):
    source = """
        import dataclasses
        @dataclasses.dataclass
        class Point:
            _y: int
            def move(self, by: int): self._y += by
    """
    assert all("_y" in test.output for test in made(source, "Point.move").task.tests)


def test_operators_and_exit_get_the_arguments_that_python_gives_them(made):
    for name, results in [
        ("__eq__", ("True", "False", "'NotImplemented'")),
        ("__exit__", ("True", "False")),
    ]:
        outputs = " ".join(test.output for test in made(ACCOUNT, f"Account.{name}").task.tests)
        assert all(f"'result': {each}" in outputs for each in results)


def test_a_negative_bound_is_tried_from_both_sides(made):
    task = made("def f(n: int):\n if n < -273: raise ValueError(n)\n return n + 273").task
    assert task.test_strength.branch_coverage == 1
