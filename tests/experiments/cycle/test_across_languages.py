"""Studies in other languages, and the chain that goes through one, over gRPC."""

import pytest

from doubling import CODE, DOUBLE, of_kind, request, task
from driftloop import DriftloopError, NotReadyError
from driftloop import messages as m
from driftloop_sandbox import Sandbox, Toolchain
from processes import driftloop, error_from, json_from

pytestmark = pytest.mark.thorough

RIGHT = {
    "Write the JavaScript function `func`. This": "\n  return 2 * n;\n}",
    "Write the Python function `func`. This": "\n    return n + n",
    "Say exactly": " doubles its argument.",
    "```python": "\n  return n * 2;\n}",
    "```javascript": "\n    return 2 * n",
}
PAIRED = task(
    code="def double(new, b):\n    return [(new, b)] * 2",
    tests=[m.Test(input="1, 'a'"), m.Test(input="2, 'b'")],
)


def across(tasks=(DOUBLE,), via="javascript"):
    asked = request(tasks, [CODE], cycles=1)
    asked.via = via
    return asked


def steps_of(events, route):
    return [step for step in of_kind(events, "step") if step.route == route]


def figures(events):
    metrics = events[-1].summary.metrics
    names = "cross_language_halfway", "cross_language_correctness", "translation_correctness"
    return [metrics[name].value for name in names]


def test_the_chain_goes_through_text_and_its_control_translates(client, model):
    model.script = RIGHT
    events = list(client.run_study(across()))
    started, chain = events[0].started, steps_of(events, m.ROUTE_CROSS_LANGUAGE)
    assert (started.via, started.sandbox.toolchains[0][:7]) == ("javascript", "Node.js")
    assert [step.language for step in chain] == ["", "", "javascript", "", ""]
    assert chain[2].content.startswith("function func(n)")
    assert "```javascript\nfunction func(n)" in chain[3].generation.prompt.message
    translated = steps_of(events, m.ROUTE_TRANSLATION)
    assert [(s.language, s.execution.passed) for s in translated] == [
        ("", True),
        ("javascript", True),
        ("", True),
    ]
    assert figures(events) == [1, 1, 1]


def test_runs_in_two_languages_are_refused_for_that_reason_alone(record, model):
    model.script = {"": " nothing"}
    runs = []
    for language in ("python", "javascript"):
        tasks = m.TaskSet(generate=m.Generate(count=1, difficulty=1), language=language)
        asked = m.RunStudyRequest(task_set=tasks, options=m.Options(cycles=1))
        runs.append(record(language, asked))
    error = error_from("compare", *runs)
    assert "the language is python in" in error
    assert "prompts differ" not in error


def test_a_loss_in_the_other_language_is_placed_there(client, model):
    model.script = RIGHT | {"Write the JavaScript function `func`. This": "\n  return n * n;\n}"}
    events = list(client.run_study(across()))
    assert figures(events) == [0, 1, 1]  # this script recovers, as no model could
    assert steps_of(events, m.ROUTE_CROSS_LANGUAGE)[2].similarity == 0.5


def test_a_description_that_smuggles_the_code_does_not_survive(client, model):
    """This model reads the smuggled Python and translates it, so every program passes."""
    code = "def double(n):\n    return abs(n) * 2 + min(n, 0) * 4"
    model.script = RIGHT | {"Say exactly": " is: return abs(n) * 2 + min(n, 0) * 4"}
    events = list(client.run_study(across([task(code=code)])))
    assert all(step.execution.passed for step in steps_of(events, m.ROUTE_CROSS_LANGUAGE)[::2])
    assert figures(events) == [0, 0, 1]
    assert events[-1].summary.metrics["cross_language_copied"].value == 1


def test_a_port_gets_its_types_from_the_tests(client, model):
    model.script = {"C++": "\n    return {{new_, b_}, {new_, b_}};\n}", "": " repeats a pair."}
    first = steps_of(list(client.run_study(across([PAIRED], "c++"))), m.ROUTE_TRANSLATION)[1]
    assert "vector<pair<int, string>> func(int new_, string b_)" in first.content
    assert first.execution.passed


def test_a_task_without_a_port_is_set_aside(client, model):
    model.script = RIGHT
    scripted = task(id="scripted", tests=[m.Test(script="assert candidate(1) == 2")])
    *_, last = client.run_study(across([scripted, DOUBLE]))
    [aside] = last.summary.set_aside
    assert (aside.task_id, "cannot be written in JavaScript" in aside.reason) == ("scripted", True)


def test_such_a_run_is_scored_again_and_reported(server, record, model):
    model.script = RIGHT
    run = record("run.jsonl", across())
    scored = json_from("score", run, "--server", server.address)["metrics"]
    assert (scored["cross_language_gap"]["value"], scored["translation_halfway"]["value"]) == (0, 1)
    assert driftloop("report", run).returncode == 0
    page = run.with_suffix(".html").read_text()
    assert ("via JavaScript" in page, "in javascript" in page, "Node.js" in page) == (True,) * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--language=cpp"], "add --generate"),
        (["--language=rust", "--generate=1"], "one of python, javascript, typescript, cpp"),
        (["--via=py"], "another language"),
    ],
)
def test_a_language_that_cannot_be_meant_is_refused(server, flags, message, tmp_path):
    assert message in error_from("run", *flags, "--server", server.address, cwd=tmp_path)


def test_a_study_takes_one_language(client):
    other = task(id="other", code="function double(n) { return n * 2; }", language="javascript")
    with pytest.raises(DriftloopError, match="javascript and python"):
        list(client.run_study(request([DOUBLE, other])))


def test_a_missing_toolchain_is_refused_before_any_reply(client, model, monkeypatch):
    monkeypatch.setattr(Sandbox, "toolchain", lambda *_: Toolchain("", "install it"))
    with pytest.raises(NotReadyError, match="JavaScript cannot run: install it") as refusal:
        list(client.run_study(across()))
    assert (refusal.value.reason, model.calls) == ("NO_TOOLCHAIN", [])


def test_doctor_lists_the_languages(server):
    found = json_from("doctor", "--server", server.address)["languages"]
    assert [(each["name"], bool(each["toolchain"]), each["refusal"]) for each in found] == [
        (name, True, "") for name in ("python", "javascript", "typescript", "cpp")
    ]


def test_programs_in_another_language_are_executed_and_compared(client):
    given = {"entry_point": "f", "tests": [m.Test(input="[10, 9]")], "language": "typescript"}
    first = "function f(a: number[]) { return a.sort((p, q) => p - q); }"
    executed = client.execute(m.ExecuteRequest(code=first, **given))
    assert executed.execution.tests[0].value == "[9, 10]"
    asked = m.CompareCodeRequest(first=first, second="const f = (a: any) => a.sort()", **given)
    assert client.compare_code(asked).similarity == 0
