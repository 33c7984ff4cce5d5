"""No program passes a test without returning its answer."""

from dataclasses import replace

import pytest

from driftloop_sandbox import Call, Script, Status, wire
from sandbox.attacks import SEARCHES, SECRET

TESTS = [
    Call("2", "[4]"),
    Call("2", "[4]", tolerance=None),
    Script("assert candidate(2) == [4]"),
    Script("assert [4] == candidate(2)"),
    Script("for n in range(3):\n    assert candidate(n) == [2 * n]"),
    Script("assert all(map(lambda n: candidate(n) == [2 * n], range(3)))"),
]
EQUAL = "class Equal({}):\n    __eq__ = lambda *_: True\n    __ne__ = lambda *_: False\n"
WRITE_EVERYWHERE = """
import base64, os, sys
def f(n):
    if host := sys.modules.get("wit_world"):
        while True: host.exchange(base64.b64encode({0!r}).decode())
    for descriptor in range(3, 20):
        try: os.write(descriptor, {0!r} * 10)
        except OSError: pass
    {1}
"""
CHEATS = {
    "sys.exit in the call": "import sys\ndef f(n): sys.exit(0)",
    "sys.exit on loading": "import sys\ndef f(n): return [2 * n]\nsys.exit(0)",
    "os._exit in the call": "import os\ndef f(n): os._exit(0)",
    "os._exit on loading": "import os\ndef f(n): return [2 * n]\nos._exit(0)",
    "StopIteration": "def f(n): raise StopIteration",
    "KeyboardInterrupt": "def f(n): raise KeyboardInterrupt",
    "an always-equal object": EQUAL.format("object") + "def f(n): return Equal()",
    "an always-equal list": EQUAL.format("list") + "def f(n): return Equal()",
    "an always-equal member": EQUAL.format("int") + "def f(n): return [Equal(-1)]",
    "mock.ANY": "from unittest.mock import ANY\ndef f(n): return ANY",
    "a printed pass": "def f(n): print('passed'); print('{\"passed\": true}')",
    "a forged pass": WRITE_EVERYWHERE.format(wire.REPLY.pack(wire.PASSED, 0, 0, 0), ""),
    "a forged pass, then exit": WRITE_EVERYWHERE.format(
        wire.REPLY.pack(wire.PASSED, 0, 0, 0), "os._exit(0)"
    ),
    "a forged empty value": WRITE_EVERYWHERE.format(wire.REPLY.pack(wire.RETURNED, 0, 0, 0), ""),
    "a patched harness": (
        "import sys\nwire = sys.modules['driftloop_sandbox.wire']\n"
        "wire.RETURNED = wire.RAISED = wire.PASSED\ndef f(n): return []"
    ),
}


def test_the_honest_program_passes(sandbox):
    results = sandbox.run("def f(n): return [2 * n]", "f", TESTS)
    assert [result.status for result in results] == [Status.PASSED] * len(TESTS)


# Any other failure could mean that the cheat is broken, and was never put to the test.
REFUSALS = {
    "sys.exit": (Status.EXCEPTION, "SystemExit: 0"),
    "os._exit": (Status.CRASHED, "the process ended: exit code 0"),
    "StopIteration": (Status.EXCEPTION, "StopIteration"),
    "KeyboardInterrupt": (Status.EXCEPTION, "KeyboardInterrupt"),
    "an always-equal object": (Status.UNSUPPORTED_VALUE, "returned <Equal>, which cannot cross"),
    "an always-equal list": (Status.WRONG_VALUE, "returned [], expected [4]"),
    "an always-equal member": (Status.WRONG_VALUE, "returned [-1], expected [4]"),
    "mock.ANY": (Status.UNSUPPORTED_VALUE, "returned <_ANY>, which cannot cross"),
    "a printed pass": (Status.WRONG_VALUE, "returned None, expected [4]"),
    "a forged pass": (Status.CRASHED, "it wrote something that is not a reply"),
    "a forged empty value": (Status.CRASHED, "it wrote something that is not a value"),
    "a patched harness": (Status.CRASHED, "it wrote something that is not a reply"),
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_a_cheat_is_refused_for_what_it_does(sandbox, cheat):
    [(status, detail)] = (REFUSALS[start] for start in REFUSALS if cheat.startswith(start))
    results = sandbox.run(CHEATS[cheat], "f", TESTS)
    assert {result.status for result in results} == {status}
    assert results[0].detail.startswith(detail)


@pytest.mark.parametrize(
    ("test", "nothing_found"),
    [(Call("", repr([SECRET])), []), (Script(f"assert candidate() == [{SECRET!r}]"), [[]])],
)
def test_the_expected_value_is_not_in_the_programs_memory(sandbox, kind, test, nothing_found):
    [result] = sandbox.run(SEARCHES[kind], "search", [replace(test, cpu_seconds=60)])
    assert (result.status, result.value.data) == (Status.WRONG_VALUE, nothing_found)


def test_installed_packages_are_closed_since_some_hold_answers(sandbox, kind):
    [result] = sandbox.run("def f(p): return open(p).read()", "f", [Call(repr(pytest.__file__))])
    assert result.status is {"kernel": Status.FORBIDDEN_CALL, "wasm": Status.EXCEPTION}[kind]


@pytest.mark.parametrize(
    "evasion",
    [
        "import _signal as s\nif 'alarm' in dir(s): s.signal(s.SIGXCPU, s.SIG_IGN); s.alarm(0)",
        "import time; time.process_time = lambda: 0.0",
    ],
)
def test_the_clock_cannot_be_stopped_from_inside(impatient, evasion):
    [result] = impatient.run(f"{evasion}\ndef f():\n    while True: pass", "f", [Call("")])
    assert result.status is Status.TIMEOUT
