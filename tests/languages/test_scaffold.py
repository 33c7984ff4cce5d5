"""A program runs in its scaffold as it would in the function's own place."""

import pytest

from driftloop_server.core.errors import BadTaskError
from driftloop_server.core.language import Program
from driftloop_server.languages import language_named

PYTHON = language_named("python")
MODULE = """
from datetime import time
RATE = 2
def noon(): return time(12).hour
def price(): __program__
def twice(): return 2 * price()
class Later: size = 5
"""
OUTLINE = "RATE = ...\ndef noon(): ..."


def run(scaffold, code, call, outline=OUTLINE):
    program = PYTHON.fill_scaffold(scaffold, outline, Program(code, "func"))
    exec(program.code, namespace := {})
    return eval(call, namespace | {"candidate": namespace[program.entry_point]})


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("def func(): return RATE", 2),
        (f"{OUTLINE}\ndef func(): return RATE + noon()", 14),
        ("RATE = 99\ndef noon(): return 0\ndef func(): return RATE + noon()", 14),
        ("from shop import noon\ndef func(): return noon()", 12),
        ("import time\ndef func(): return time.gmtime(0).tm_hour + noon()", 12),
        ("def twice(): return 7\ndef func(): return twice()", 7),
        ("SIZE = Later.size\ndef func(): return SIZE", 5),
        (
            "from __future__ import annotations\ndef func(n: No = 3): return n and func(n-1) + 1",
            3,
        ),
        ("func = lambda: 4", 4),
    ],
)
def test_the_scaffold_keeps_its_own_names_and_calls_the_program(code, value):
    assert run(MODULE, code, "candidate(), twice()") == (value, 2 * value)


def test_a_writer_who_saw_a_mask_means_the_built_in_by_the_real_name():
    assert (
        run("def round(): __program__", "def func(x): return round(x) + 1", "candidate(1.2)") == 2
    )


@pytest.mark.parametrize(
    ("decorator", "code", "call"),
    [
        ("", "def func(self): return super().size() + self.__n", "candidate(Out.In())"),
        ("@property", "@property\ndef func(self): return 1 + self.__n", "Out.In().size"),
        ("@classmethod", "def func(cls): return len('''a\nb''')", "candidate(Out.In)"),
        ("@staticmethod", "def func(n): return n and func(n - 1) + 1", "Out.In.size(3)"),
        ("", "func = lambda self: 3", "Out.In().size()"),
    ],
)
def test_a_method_is_bound_as_its_slot_is(decorator, code, call):
    scaffold = f"""
class Base:
    def size(self): return 1
class Out:
    class In(Base):
        __n = 2
        {decorator}
        def size(): __program__
"""
    assert run(scaffold, code, call, outline="") == 3


@pytest.mark.parametrize(
    "scaffold", ["x = 1", "def (", "def a(): __program__\ndef b(): __program__"]
)
def test_a_scaffold_needs_exactly_one_slot(scaffold):
    with pytest.raises(BadTaskError, match="`scaffold` cannot be used"):
        PYTHON.fill_scaffold(scaffold, "", Program("", "func"))
