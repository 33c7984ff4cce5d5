import ast
import gc
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from driftloop_sandbox import Call, InvalidTestError, Limits, Sandbox, Script, Status
from driftloop_sandbox.parsing import evaluate_literal

EVALUATES = "import ctypes, os, socket, sys, time\ndef f(source): return eval(source)"
OUTCOMES = {
    "1": Status.PASSED,
    "2": Status.WRONG_VALUE,
    "1 / 0": Status.EXCEPTION,
    "exit()": Status.EXCEPTION,
    "input()": Status.EXCEPTION,
    "any(iter(int, 1))": Status.TIMEOUT,
    "time.sleep(600)": Status.TIMEOUT,
    "[0] * 10**10": Status.OUT_OF_MEMORY,
    "[print('x' * 1000) for _ in iter(int, 1)]": Status.OUTPUT_LIMIT,
    "'x' * (2 << 20)": Status.OUTPUT_LIMIT,
    "socket.socket()": Status.FORBIDDEN_CALL,
    "os.abort() if sys.platform == 'wasi' else ctypes.string_at(0)": Status.CRASHED,
    "os._exit(3)": Status.CRASHED,
    "object()": Status.UNSUPPORTED_VALUE,
}


def statuses(sandbox, code, tests):
    return [result.status for result in sandbox.run(code, "f", tests)]


@pytest.mark.parametrize("source", OUTCOMES)
@pytest.mark.parametrize(
    "test_of", [lambda s: Call(repr(s), "1"), lambda s: Script(f"assert candidate({s!r}) == 1")]
)
def test_an_outcome_has_its_name_and_spares_its_neighbours(impatient, test_of, source):
    tests = [test_of("1"), test_of(source), test_of("1")]
    assert statuses(impatient, EVALUATES, tests) == [Status.PASSED, OUTCOMES[source], Status.PASSED]


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("def f(:", Status.SYNTAX_ERROR),
        ("def f(): pass\0", Status.SYNTAX_ERROR),
        ("x = " + "(" * 5000, Status.SYNTAX_ERROR),
        ("", Status.NO_CODE),
        ("f = 1", Status.NO_CODE),
        ("import no_such_module", Status.EXCEPTION),
        ("while True: pass", Status.TIMEOUT),
    ],
)
def test_a_program_that_does_not_load_fails_every_test(impatient, code, status):
    assert statuses(impatient, code, [Call("", "1"), Script("candidate()")]) == [status] * 2


def test_tests_after_too_many_timeouts_are_not_run(impatient):
    got = statuses(impatient, EVALUATES, [Call("'any(iter(int, 1))'")] * 5)
    assert got == [Status.TIMEOUT] * 3 + [Status.NOT_RUN] * 2


def test_results_keep_the_order_of_mixed_tests(sandbox):
    tests = [Script("assert candidate('1') == 2"), Call("'1'", "1"), Call("'1'")]
    assert statuses(sandbox, EVALUATES, tests) == ["wrong_value", "passed", "returned"]


def test_tests_do_not_share_a_mutated_argument(sandbox):
    code = "def f(items): items.append(0); return items"
    assert statuses(sandbox, code, [Call("[1]", "[1, 0]")] * 2) == [Status.PASSED] * 2


def test_a_script_sees_mutations_and_exceptions_as_if_in_one_process(sandbox):
    code = "def f(items):\n    if not items: raise KeyError('none')\n    items.sort()"
    mutation = "items = [2, 1]\nassert candidate(items) is None and items == [1, 2]"
    exception = "try: candidate([])\nexcept LookupError: pass\nelse: assert False"
    assert statuses(sandbox, code, [Script(mutation), Script(exception)]) == [Status.PASSED] * 2


def test_a_script_draws_the_same_random_inputs_for_every_program(sandbox):
    script = [Script("import random\ncandidate(random.random())")]
    first, second = (sandbox.run("def f(x): return x", "f", script)[0] for _ in range(2))
    assert first.value.data == second.value.data


def test_an_output_may_be_code_but_must_be_a_value(sandbox):
    assert statuses(sandbox, EVALUATES, [Call("'1e999'", "float('inf')")]) == [Status.PASSED]
    with pytest.raises(InvalidTestError, match="no_such_name"):
        sandbox.run(EVALUATES, "f", [Call("'1'", "no_such_name")])


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="fuel has no such risk")
def test_waiting_for_a_busy_cpu_is_not_a_timeout():
    """Twelve spinners on its one core hold the program for longer than it may sleep."""
    work = (
        "import time\ndef f():\n    began = time.time()\n"
        "    while time.process_time() < 0.2: pass\n    time.sleep(0.1)\n"
        "    return time.time() - began"
    )
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    spin = [sys.executable, "-Sc", "while True: pass"]
    spinners = []
    try:
        with Sandbox(Limits(cpu_seconds=0.3)) as sandbox:
            spinners += (subprocess.Popen(spin, start_new_session=True) for _ in range(12))
            [result] = sandbox.run(work, "f", [Call("")])
    finally:
        os.sched_setaffinity(0, cores)
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert result.status is Status.RETURNED
    assert result.value.data > 3 * 0.3


def test_threads_share_a_sandbox_without_mixing_results(sandbox):
    def run(n):
        return sandbox.run(f"def f(): return {n}", "f", [Call("")])[0].value.data

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(run, range(200))) == list(range(200))


@pytest.mark.parametrize(
    ("source", "call"),
    [
        ("socket.socket()", "call socket "),
        ("socket.socketpair()[0].connect('')", "call (connect|socket) "),
        ("os.mkdir('/nonexistent/new')", "call mkdir"),
        ("os.fork()", "call clone "),
        ("__import__('threading').Thread().start()", "clone"),
    ],
)
def test_a_forbidden_call_is_named(sandbox, source, call):
    [result] = sandbox.run(EVALUATES, "f", [Call(repr(source))])
    assert result.status is Status.FORBIDDEN_CALL
    assert re.search(call, result.detail)


def test_a_program_cannot_handle_its_own_forbidden_call(sandbox, kind):
    first = "signal.signal(signal.SIGSYS, print)" if kind == "kernel" else "socket.socket()"
    code = f"import signal, socket\ndef f():\n    try: {first}\n"
    code += "    except BaseException: socket.socket()"
    assert statuses(sandbox, code, [Call("")]) == [Status.FORBIDDEN_CALL]


def test_values_past_the_room_in_memory_are_still_compared_exactly(impatient):
    code = "def f(n): return ['-' * 900_000, n + {}]"
    calls = [Call(str(n), cpu_seconds=60) for n in range(8)]
    script = Script("for n in range(8): assert len(candidate(n)[0]) == 900_000", cpu_seconds=60)
    *reference, whole = impatient.run(code.format(0.5), "f", [*calls, script])
    tests = [replace(call, output=got.value) for call, got in zip(calls, reference, strict=True)]
    assert (whole.status, whole.value.data[7][1]) == (Status.PASSED, 7.5)
    for change, status in (("0.500000001", Status.PASSED), ("0.6", Status.WRONG_VALUE)):
        *results, again = impatient.run(code.format(change), "f", [*tests, script])
        assert {result.status for result in results} == {status}
        assert again.value.matches(whole.value) == (status is Status.PASSED)


def test_values_cannot_fill_the_disk(impatient):
    endless = Script("while True: candidate()", cpu_seconds=60)
    [result] = impatient.run("def f(): return '-' * 900_000", "f", [endless])
    assert (result.status, "together" in result.detail) == (Status.OUTPUT_LIMIT, True)


@pytest.mark.parametrize(
    ("function", "status"),
    [
        *((name, Status.PASSED) for name in ("abs", "operator.neg", "lambda x, y=0: y - x")),
        ("str", Status.WRONG_VALUE),
        ("lambda x: x + SECRET", Status.UNSUPPORTED_VALUE),
    ],
)
def test_a_script_can_pass_a_function_that_needs_nothing_of_its_own(sandbox, function, status):
    script = Script(
        f"assert list(candidate({function}, xs=[-1])) == [1]", "import operator; SECRET = 2"
    )
    assert statuses(sandbox, "def f(g, xs): return map(g, xs)", [script]) == [status]


def test_many_short_sleeps_add_up_to_a_timeout(impatient):
    script = Script("for _ in range(1000): candidate('time.sleep(0.02)')")
    [result] = impatient.run(EVALUATES, "f", [script])
    assert (result.status, result.detail) == (Status.TIMEOUT, "still waiting after 0.6 s")


def test_parsing_survives_a_finalizer_that_lets_another_thread_parse():
    """With `ast.literal_eval` in its place, Python 3.11 raises a SystemError here."""

    def parse_at(depth):
        return parse_at(depth - 1) if depth else ast.parse("1")

    class Garbage:
        def __del__(self):
            with ThreadPoolExecutor(1) as other:
                other.submit(parse_at, 5).result()

    source = repr([[n] for n in range(3000)])
    gc.collect()  # so that the next collection comes while the tree is built
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    assert len(evaluate_literal(source)) == 3000
    assert gc.isenabled()
