"""A check runs only what its answer needs, and nothing that it spares changes a verdict."""

import asyncio
import gc
import sqlite3
from dataclasses import replace

import pytest

from driftloop_sandbox import Call, Sandbox, Script, Status
from driftloop_server.core.language import Program
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import Task, Test
from driftloop_server.execution import kept_references
from driftloop_server.execution.check import Check
from driftloop_server.execution.kept_references import ReferenceRun
from driftloop_server.execution.prepared_tests import prepare_tests
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.tasks.samples import Sample
from processes import driftloop, eventually, json_from, write_lines

PASSED, WRONG, NOT_RUN = Status.PASSED, Status.WRONG_VALUE, Status.NOT_RUN
REFERENCE = "def f(x): return [x, x / 2]"
RIGHT, NEARLY = "def f(y): return [y, y / 2]", "def f(y): return [y, y / 2 + 1e-9]"
WRONG_AT_2 = "def f(x): return [x, x / 2 + (x == 2)]"
TESTS = Test("1"), Test("2"), Test("3", "[3, 1.5]"), Test(script="assert candidate(4)[1] == 2")
TASK = Task(id="t", text="Halve.", code=REFERENCE, entry_point="f", tests=TESTS)


@pytest.fixture
def ran(monkeypatch):
    """Lists the programs that reach the sandbox, each with its number of tests."""
    programs, run = [], Sandbox.run

    def noting(self, code, entry_point, tests, **options):
        programs.append((code.strip(), len(tests)))
        return run(self, code, entry_point, tests, **options)

    monkeypatch.setattr(Sandbox, "run", noting)
    return programs


@pytest.fixture
def new_pool(tmp_path):
    pools = []

    def start(**settings):
        pools.append(SandboxPool(Settings(cache_dir=str(tmp_path), **settings)))
        return pools[-1]

    yield start
    for pool in pools:
        pool.close()


def check(pool, task, *programs):
    results = []

    async def report(result):
        results.append(result)

    job = Check([task], pool, report)
    samples = [Sample(task.id, program, is_completion=False) for program in programs]
    asyncio.run(job.samples(samples, [1], verbatim=False) if samples else job.references())
    return results


def prepare(pool, task, keep=True):
    return asyncio.run(prepare_tests(task, Program(task.code, task.entry_point), pool, keep=keep))


def test_a_second_check_runs_the_reference_only_to_confirm_a_failure(new_pool, ran):
    programs = RIGHT, NEARLY, WRONG_AT_2
    first = check(new_pool(), TASK, *programs)
    assert [each.status for each in first] == [PASSED, WRONG, WRONG]
    assert ran.count((REFERENCE, 4)) == 2
    ran.clear()
    assert check(new_pool(), TASK, *programs) == first
    assert [size for code, size in ran if code == REFERENCE] == [1]


def test_checking_the_references_runs_them_whatever_is_kept(new_pool, ran):
    pool = new_pool()
    assert check(pool, TASK) == check(pool, TASK)
    assert ran == [(REFERENCE, 4)] * 4


@pytest.mark.parametrize(
    ("language", "code", "script"),
    [
        (
            "python",
            "def f(x): return (x, {x: {1.5}}, iter([2**70]), b'a', '\\ud800')",
            "candidate(1)",
        ),
        ("javascript", "function f(x) { return [x, undefined, true] }", "candidate(1)"),
    ],
)
def test_the_values_that_are_kept_come_back_the_same(new_pool, language, code, script):
    task = replace(TASK, language=language, code=code, tests=(Test("1"), Test(script=script)))
    pool = new_pool()
    if refusal := asyncio.run(pool.language_info(language)).refusal:
        pytest.skip(refusal)
    fresh, kept = prepare(pool, task), prepare(pool, task)
    assert (fresh.were_kept, kept.were_kept, kept.reference.passed) == (False, True, True)
    for one, other in zip(fresh.reference.results, kept.reference.results, strict=True):
        assert str(one.value) == str(other.value)
        assert one.value.matches(other.value)
        assert one.value.strict_booleans == other.value.strict_booleans


def test_a_change_to_anything_that_the_values_depend_on_runs_the_reference(new_pool, monkeypatch):
    pool = new_pool()
    prepare(pool, TASK)
    changes = [
        {"code": RIGHT},
        {"tolerance": 0.5},
        {"input_setup": "a = 1"},
        {"script_setup": "a = 1"},
        *({"tests": (test, *TESTS[1:])} for test in (Test("5"), Test("1", exact=True))),
    ]
    assert not any(prepare(pool, replace(TASK, **change)).were_kept for change in changes)
    for settings in ({"cpu_seconds": 2.0}, {"memory_mib": 512}):
        assert not prepare(new_pool(**settings), TASK).were_kept
    assert prepare(pool, replace(TASK, id="other", text="Other words.")).were_kept
    monkeypatch.setattr(kept_references, "_describe_installation", lambda: ["another Python"])
    assert not prepare(pool, TASK).were_kept


def test_what_may_differ_next_time_is_not_kept(new_pool):
    pool = new_pool(cpu_seconds=0.05)
    for code, source, is_kept in [
        ("import datetime\ndef f(x): return datetime.date.today().year", "1", False),
        ("def f(x): return x.year", "datetime.date.today()", False),
        ("import random\ndef f(x): return random.random() < 2", "1", False),
        ("def f(x):\n while True: pass", "1", False),
        ("def f(x): return x", "'time and date'", True),
    ]:
        task = replace(TASK, code=code, tests=(Test(source),))
        prepare(pool, task)
        found = asyncio.run(pool.references.find(task, Program(code, "f"), [Call(source)]))
        assert (found is not None) == is_kept, code


def test_a_reference_that_meets_our_memory_limit_is_set_aside_without_a_run(new_pool, ran):
    pool, task = new_pool(), replace(TASK, code="def f(x): return bytes(2 << 30)")
    first = prepare(pool, task)
    ran.clear()
    assert (prepare(pool, task).set_aside_reason, ran) == (first.set_aside_reason, [])
    assert first.flaw is Status.OUT_OF_MEMORY


def test_a_stale_value_fails_no_program_and_is_replaced(new_pool):
    pool, task = new_pool(), replace(TASK, tests=TESTS[:2])
    stale = prepare(pool, replace(task, code=WRONG_AT_2)).reference.results
    asyncio.run(pool.references.keep(task, Program(REFERENCE, "f"), ReferenceRun(stale)))
    assert prepare(pool, task).cases[1].output.data == [2, 2.0]
    assert prepare(pool, task, keep=False).cases[1].output.data == [2, 1.0]  # as for a study
    assert [each.status for each in check(pool, task, RIGHT)] == [PASSED]
    assert prepare(pool, task).cases[1].output.data == [2, 1.0]


def test_a_damaged_cache_changes_no_verdict(new_pool, tmp_path):
    expected = check(new_pool(), TASK, RIGHT, WRONG_AT_2)
    with sqlite3.connect(tmp_path / "references.sqlite") as database:
        assert database.execute("UPDATE replies SET reply = substr(reply, 2)").rowcount == 2
    database.close()
    assert check(new_pool(), TASK, RIGHT, WRONG_AT_2) == expected


def test_equal_programs_run_once_and_each_sample_is_reported(new_pool, ran):
    fenced = [f"{words}:\n```python\n{RIGHT}\n```" for words in ("Here", "Like this")]
    results = check(new_pool(), TASK, WRONG_AT_2, *fenced, WRONG_AT_2, *fenced)
    assert [(each.passed, each.rescued) for each in results[:3]] == [
        (False, False),
        (True, True),
        (True, True),
    ]
    assert results[:3] == results[3:]
    assert len(ran) == 2 + 3 + 1  # the reference, the samples as written, and what was extracted


class Gate:
    """In this sandbox one program ends only after all the others."""

    cpu_seconds = 3.0

    def __init__(self, pool, others):
        self._pool, self._others, self._open = pool, others, asyncio.Event()

    async def run(self, code, entry_point, tests):
        if "slow" in code:
            await asyncio.wait_for(self._open.wait(), 60)
        self._others -= "quick" in code
        if not self._others:
            self._open.set()
        return await self._pool.run(code, entry_point, tests)


def test_a_slow_program_holds_up_no_other(new_pool):
    quick = [f"{WRONG_AT_2} # quick {number}" for number in range(70)]
    task = replace(TASK, tests=TESTS[:2])
    results = check(Gate(new_pool(), len(quick)), task, f"{RIGHT} # slow", *quick)
    assert [each.passed for each in results] == [True] + [False] * 70


def test_the_task_that_was_slow_last_time_starts_first(new_pool, ran):
    tasks = [replace(TASK, id=str(n), code=f"{REFERENCE} # {n}") for n in range(3)]
    pool, reported = new_pool(max_programs=1), []
    results = [replace(each, cpu_seconds=2) for each in prepare(pool, TASK).reference.results]
    asyncio.run(pool.references.keep(tasks[2], Program("", "f"), ReferenceRun(results)))
    ran.clear()

    async def report(result):
        reported.append(result.task_id)

    asyncio.run(Check(tasks, pool, report).references())
    assert (ran[0][0], reported) == (tasks[2].code, ["0", "1", "2"])


@pytest.mark.parametrize(
    ("tests", "statuses"),
    [
        ([Call("1", "1"), Call("2", "0"), Call("3", "3")], [PASSED, WRONG, NOT_RUN]),
        ([Call("1", "1"), Script("assert 0"), Script("pass")], [PASSED, WRONG, NOT_RUN]),
        # Calls run before scripts, but the first failure is the first in the order given.
        ([Script("assert 0"), Call("2", "0"), Script("pass")], [WRONG, WRONG, NOT_RUN]),
        ([Call("1"), Call("2", "2")], [Status.RETURNED, PASSED]),
    ],
)
def test_a_program_can_stop_at_its_first_failure(sandbox, tests, statuses):
    results = sandbox.run("def f(x): return x", "f", tests, until_failure=True)
    assert [each.status for each in results] == statuses


def test_every_test_runs_only_for_a_caller_who_sees_them(tmp_path, monkeypatch):
    tests = [{"input": str(number)} for number in (1, 2, 3)]
    task = {"id": "t", "text": "Halve.", "code": REFERENCE, "entry_point": "f", "tests": tests}
    samples = write_lines(tmp_path / "samples", [{"task_id": "t", "solution": WRONG_AT_2}])
    command = "check", write_lines(tmp_path / "tasks", [task]), "--solutions", samples
    command += "--cache-dir", tmp_path
    whole, short = json_from(*command), json_from(*command, "--verdict-only")
    assert whole["results"][0].pop("tests")[2] == "STATUS_PASSED"
    assert short["results"][0].pop("tests")[2] == "STATUS_NOT_RUN"
    assert whole == short

    stops, run = [], Sandbox.run

    def noting(*arguments, **options):
        stops.append(options["until_failure"])
        return run(*arguments, **options)

    monkeypatch.setattr(Sandbox, "run", noting)
    assert "test 2: returned [2, 2.0]" in driftloop(*command).stdout
    assert set(stops) == {True}


def test_a_cancelled_program_that_the_closing_sandbox_kills_logs_nothing(new_pool, ran):
    pool, logged = new_pool(), []

    async def cancel_and_close():
        asyncio.get_running_loop().set_exception_handler(lambda _, error: logged.append(error))
        running = asyncio.create_task(pool.run("def f():\n    while True: pass", "f", [Call("")]))
        await asyncio.to_thread(eventually, lambda: ran)
        running.cancel()
        await asyncio.wait([running])
        pool.close()
        await asyncio.to_thread(pool._threads.shutdown)

    asyncio.run(cancel_and_close())
    gc.collect()
    assert logged == []
