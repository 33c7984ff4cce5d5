"""One call measures one function, and a stream measures many."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from driftloop import AsyncClient, InvalidRequestError, NotFoundError
from driftloop import messages as m
from driftloop_server.core.backend import Reply
from processes import driftloop, error_from, json_from
from typescript import result_of

DOUBLE = 'def double(n: int) -> int:\n    """Gives twice n."""\n    return n * 2\n'
FAITHFUL = {"n * 2": " doubles n", "": "\n    return n + n"}
SQUARING = {"n * 2": " squares n", "": "\n    return n * n"}
TESTS = [{"input": str(n)} for n in (0, 2, 3)]


def measure(client, code=DOUBLE, *arguments, **options):
    return client.measure(code, *arguments, no_cache=True, **options)


def test_a_function_with_only_type_hints_survives_a_faithful_model(client, model):
    model.script = FAITHFUL
    found = measure(client, "def double(n: int):\n    return n * 2", id="mine")
    assert (found.id, found.entry_point, found.survived) == ("mine", "double", True)
    assert (found.description, found.program[-12:]) == ("This function doubles n", "return n + n")
    assert found.tests_passed == found.test_count >= 20
    assert (found.test_strength.mutation_score, found.test_strength.weak) == (1, False)
    assert not found.HasField("first_difference")
    assert not any("double(" in prompt.message + prompt.prefill for prompt, _ in model.calls)


def test_a_loss_comes_with_a_call_that_really_differs(client, model):
    model.script = SQUARING
    found = measure(client)
    assert (found.HasField("survived"), found.survived) == (True, False)
    n = eval(found.first_difference.call, {"double": lambda n: n})
    assert (found.first_difference.expected, found.first_difference.returned) == (
        f"{2 * n}",
        f"{n * n}",
    )


@pytest.mark.parametrize(
    ("options", "text"),
    [({"text": "double(n) is 2n"}, "func(n) is 2n"), ({"docstring": True}, "Gives twice n.")],
)
def test_a_description_is_judged_and_the_model_never_sees_the_code(client, model, options, text):
    model.script = {"": "\n    return n + n"}
    found = measure(client, **options)
    [(prompt, _)] = model.calls
    assert (found.survived, found.description) == (True, text)
    assert text in prompt.message
    assert "n * 2" not in prompt.message + prompt.prefill


def test_given_tests_decide_and_a_pass_on_weak_ones_says_so(client, model):
    model.script = SQUARING
    assert measure(client, tests=TESTS).first_difference.call == "double(3)"
    found = measure(client, tests=TESTS[:2])
    assert (found.survived, found.test_count, found.test_strength.weak) == (True, 2, True)
    assert "tests are weak" in found.warnings[0]
    found = measure(client, tests=[{"script": "assert candidate(3) == 6"}])
    assert (found.survived, found.HasField("test_strength")) == (False, False)
    [warning] = measure(client, tests=[{"script": "assert candidate(0) == 0"}]).warnings
    assert "strength was not measured" in warning


@pytest.mark.parametrize("example", ["assert double(3) == 9", ">>> double(3)\n9"])
def test_a_description_with_a_false_example_has_not_survived(client, model, example):
    model.script = {"": "\n    return n + n"}
    assert measure(client, DOUBLE, f"Twice n.\n{example.replace('9', '6')}").survived
    for tests in (None, TESTS):
        found = measure(client, DOUBLE, f"Twice n.\n{example}", tests)
        assert (found.status, found.survived) == (m.STATUS_PASSED, False)
        assert (found.false_example.call, found.false_example.returned) == ("double(3)", "6")
    [warning] = measure(
        client, f"{DOUBLE}def test_it(): assert double(3) == 9", "Twice n."
    ).warnings
    assert "double(3) returned 6" in warning


def test_a_change_to_an_argument_is_part_of_the_behaviour(client, model):
    code = "def push(xs: list[int], x: int):\n    xs.append(x)\n    return len(xs)"
    for body, survives in {"return len(xs) + 1": False, "xs += [x]; return len(xs)": True}.items():
        model.script = {"": f"\n    {body}"}
        assert measure(client, code, "Adds x, and counts.").survived is survives


def test_a_program_that_never_ends_runs_out_of_time(client, model):
    model.script = {"": "\n    while True: pass"}
    found = measure(client, DOUBLE, "Twice n.")
    assert (found.survived, found.status, found.tests_passed) == (False, m.STATUS_TIMEOUT, 0)


def test_an_error_in_the_callers_own_stream_reaches_it(server, client, model):
    def functions():
        yield DOUBLE
        raise KeyError("mine")

    async def asynchronous():
        async with AsyncClient(server.address) as client:
            return [each async for each in client.measure_many(functions(), no_cache=True)]

    model.script = FAITHFUL
    stream = client.measure_many(functions(), no_cache=True)
    assert next(stream).survived
    for rest in (lambda: next(stream), lambda: asyncio.run(asynchronous())):
        with pytest.raises(KeyError, match="mine"):
            rest()


def test_a_copy_counts_against_the_model_and_not_against_the_callers_text(client, model):
    loop = "for x in xs:\n        if x % 3 == 1:\n            total += x * x"
    body = f"    total = 0\n    {loop}\n    return total"
    code = f"def f(xs: list[int]):\n{body}"
    model.script = {"": f"\n{body}"}
    found = measure(client, code, f"Do this:\n{body}")
    assert (found.status, found.copied, found.survived) == (m.STATUS_PASSED, True, True)
    assert "spells out the code" in found.warnings[0]
    model.script = {"Complete": f"\n{body}", "": f" is:\n```python\n{code}\n```"}
    assert not measure(client, code).survived


def test_a_reply_that_is_cut_short_is_a_loss_with_a_warning(client, model):
    model.script = {"n * 2": " doubles n", "": Reply("\n    return (n +", truncated=True)}
    found = measure(client)
    assert (found.survived, found.status, found.program) == (False, m.STATUS_TRUNCATED, "")
    assert "limit of tokens" in found.warnings[0]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("def double(n):\n    '>>> double(4)\\n8'\n    return n * 2", None),
        ("def double(n):\n    return n * 2\n\nassert double(4) == 8", None),
        ("def double(n):\n    return n * 2\n\ndef test_it():\n    assert double(n=4) == 8", None),
        ("def double(n):\n    return n * 2", "Twice n.\nassert double(4) == 8"),
        ("\ufeff" + DOUBLE.replace("\n", "\r\n"), None),
        ("    def _double(n: int):\n        return n * 2\n", None),
        ("def two():\n    return 2\n\ndef double(n: int):\n    return n * 2 + 0 * two()", None),
    ],
)
def test_tests_grow_from_code_as_users_send_it(client, model, code, text):
    model.script = SQUARING
    found = measure(client, code, text)
    assert (found.survived, found.entry_point.strip("_"), found.test_count > 10) == (
        False,
        "double",
        True,
    )


@pytest.mark.parametrize(
    ("code", "options", "words"),
    [
        (" ", {}, "`code` is empty"),
        ("def f(:", {}, "snippet.py, line 1"),
        ("x = 1", {}, "has no function"),
        ("def f(x): return x", {}, "x has no type hint"),
        (f"{DOUBLE}def g(n: int): return n", {}, "the code has double, g"),
        (DOUBLE, {"entry_point": "triple"}, "'triple', but double"),
        ("def f(n: int): return n", {"docstring": True}, "no docstring"),
        (DOUBLE, {"text": ""}, "`text` is empty"),
        (DOUBLE, {"text": "a", "docstring": True}, "only one of"),
        (DOUBLE, {"tests": [{"input": "1", "output": "3"}]}, "its reference fails"),
        (DOUBLE, {"path": "../a.py"}, "must be like shop/prices.py"),
        ("import random\ndef f(n: int): return n + random.random()", {}, "other values"),
        ("const f = (n) => n", {"language": "js"}, "needs `tests` and `entry_point`"),
    ],
)
def test_what_cannot_be_measured_is_refused_before_any_reply(client, model, code, options, words):
    with pytest.raises(InvalidRequestError, match=words):
        measure(client, code, **options)
    assert not model.calls


def test_the_code_runs_only_in_the_sandbox(client, model, tmp_path):
    mark = tmp_path / "mark"
    code = f"TWO = open({str(mark)!r}, 'w').write('22')\ndef double(n: int):\n    return n * TWO"
    for tests in (None, TESTS):
        with pytest.raises(InvalidRequestError):
            measure(client, code, tests=tests)
    assert not mark.exists()


def test_another_language_is_measured_on_its_tests(client, model):
    model.script = {"n * 2": " squares n", "": "\n  return n * n;\n}"}
    code = "function double(n) {\n  return n * 2;\n}"
    found = measure(client, code, None, TESTS, language="js", entry_point="double")
    assert (found.survived, found.first_difference.call) == (False, "double(3)")


def test_a_stream_asks_together_answers_in_order_and_outlives_a_bad_function(client, model):
    waiting, all_here = [], asyncio.Event()

    async def describe(_):
        waiting.append(True)
        if len(waiting) == 3:
            all_here.set()
        await all_here.wait()
        return " doubles n"

    model.script = FAITHFUL | {"n * 2": describe}
    codes = [DOUBLE, "def f(:", DOUBLE, DOUBLE]
    wanted = (m.MeasureRequest(id=str(n), code=code) for n, code in enumerate(codes))
    found = list(client.measure_many(wanted, no_cache=True))
    assert [(each.id, each.survived) for each in found] == [
        ("0", True),
        ("1", False),
        ("2", True),
        ("3", True),
    ]
    assert (found[1].error.reason, found[1].HasField("survived")) == ("BAD_FILE", False)
    assert list(client.measure_many([])) == []
    with pytest.raises(NotFoundError):
        list(client.measure_many([DOUBLE], model="absent"))


def test_every_client_and_the_command_make_the_same_call(server, client, model, tmp_path):
    async def asynchronous():
        async with AsyncClient(server.address) as client:
            [streamed] = [each async for each in client.measure_many([DOUBLE], no_cache=True)]
            return streamed, await client.measure(DOUBLE, no_cache=True)

    model.script = SQUARING
    expected = measure(client)
    assert asyncio.run(asynchronous()) == (expected, expected)
    body = """
        const calls = [(await client.measure(request)).firstDifference.call];
        for await (const each of client.measureMany([request, "def f(:"]))
            calls.push(each.firstDifference?.call ?? each.error.reason);
        return calls;
    """
    call = expected.first_difference.call
    wanted = m.MeasureRequest(code=DOUBLE, no_cache=True)
    assert result_of(server.address, body, wanted) == [call, call, "BAD_FILE"]
    (path := tmp_path / "snippet.py").write_text(DOUBLE)
    command = "try", f"{path}::double", "--server", server.address, "--no-cache"
    assert json_from(*command)["first_difference"]["call"] == call
    shown = driftloop(*command).stdout
    assert shown.startswith("double did not keep its behaviour")
    assert call in shown


def test_try_sends_only_the_modules_that_the_file_imports(server, model, tmp_path):
    (package := tmp_path / "shop").mkdir()
    (package / "__init__.py").touch()
    (package / "rates.py").write_text("RATE = 2")
    (package / "other.py").write_text("no Python here")
    (package / "prices.py").write_text(
        "from .rates import RATE\ndef gross(n: int): return n * RATE"
    )
    model.script = {"n * RATE": " scales n", "": "\n    return RATE * n"}
    flags = "--server", server.address, "--no-cache"
    found = json_from("try", package / "prices.py", *flags)
    assert (found["survived"], found["warnings"]) == (True, [])
    assert "other.py, line 1" in error_from("try", package / "other.py", *flags)


def test_a_study_of_a_lone_script_grows_its_tests(server, model, tmp_path):
    doctest = '"""Gives twice n.\n\n    >>> double(2)\n    4\n    """'
    (path := tmp_path / "script.py").write_text(f"def double(n):\n    {doctest}\n    return n * 2")
    model.script = SQUARING  # which passes the doctest
    out, flags = tmp_path / "run.jsonl", ("--server", server.address, "--no-cache")
    assert json_from("run", path, *flags, "--out", out)["metrics"]["pass_at_1"]["value"] == 0
    assert '"task_id": "double"' in out.read_text()


@pytest.mark.thorough
@pytest.mark.parametrize("command", [("try",), ("tasks", "--out=tasks.jsonl")])
def test_no_worker_imports_a_module_from_the_current_folder(tmp_path, command):
    for name in ("pickle", "signal", "random", "anyio"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'mark')!r}, 'w')")
    (tmp_path / "mine.py").write_text('def f(x):\n    """Gives x."""\n    return x')
    script = Path(sys.executable).with_name("driftloop")
    ran = subprocess.run(
        [script, *command, "mine.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "x has no type hint" in ran.stdout + ran.stderr
    assert not (tmp_path / "mark").exists()
