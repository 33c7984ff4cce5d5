"""What the WebAssembly sandbox lacks sets a task aside, and never counts against a model."""

import json

import pytest
from google.protobuf.json_format import MessageToDict

from doubling import DECAY, of_kind, request, task
from driftloop import messages
from driftloop.tables import table_rows
from driftloop_server.core.settings import Settings
from folders import CASES
from in_process import in_process
from processes import driftloop, error_from, json_from, write_lines

pytestmark = pytest.mark.thorough

SOUND, TEMPTING = task(id="sound"), task(id="tempting", text="This function tempts")
WITH_NUMPY = "\n    import numpy\n    return int(numpy.multiply(n, 2))"


@pytest.fixture(scope="module")
def server():
    models = "scripted=nowhere", "other=nowhere"
    with in_process(Settings(models=models, parallel=2, sandbox="wasm")) as server:
        yield server


@pytest.fixture(autouse=True)
def script(model):
    model.script = {"tempts": WITH_NUMPY} | DECAY


def test_a_reference_that_needs_numpy_is_set_aside(client):
    needy = task(id="needy", code=f"def double(n):{WITH_NUMPY}")
    started, *_, last = client.run_study(request([needy, SOUND]))
    assert (started.started.sandbox.kind, last.summary.task_count) == ("wasm", 1)
    [aside] = last.summary.set_aside
    assert (aside.task_id, "lacks the module numpy" in aside.reason) == ("needy", True)


def test_a_models_program_that_needs_numpy_takes_its_whole_task_out(client):
    *_, alone = client.run_study(request([SOUND]))
    events = list(client.run_study(request([TEMPTING, SOUND])))
    summary, [error] = events[-1].summary, of_kind(events, "chain_error")
    assert (error.task_id, error.sets_task_aside) == ("tempting", True)
    assert [(each.task_id, each.reason) for each in summary.set_aside] == [
        ("tempting", error.reason)
    ]
    assert (summary.task_count, summary.error_total) == (1, 0)
    assert (summary.metrics, summary.curves) == (alone.summary.metrics, alone.summary.curves)
    assert {row["task_id"] for row in table_rows(events, "steps")} == {"sound"}
    assert [row["set_aside_reason"] for row in table_rows(events, "tasks")] == [error.reason, None]


def test_such_a_run_is_scored_compared_and_reported(server, record, model):
    run = record("run.jsonl", request([TEMPTING, SOUND]))
    model.script = {"tempts": "\n    return 0"} | DECAY
    other, at = record("other.jsonl", request([TEMPTING, SOUND])), ("--server", server.address)
    scored = json_from("score", run, *at)
    assert (scored["task_count"], scored["set_aside_total"], scored["partial"]) == (1, 1, False)
    compared = json.loads(driftloop("compare", run, other, "--json", *at).stdout)
    assert compared["metrics"]["pass_at_1"]["difference"]["count"] == 1
    assert any("1 task left out" in warning for warning in compared["warnings"])
    assert driftloop("report", run, other, "--out", page := run.with_name("a.html")).returncode == 0
    assert "Set aside: tempting" in page.read_text("utf-8")


def test_a_run_of_the_other_sandbox_is_compared_with_a_warning_and_not_resumed(server, tmp_path):
    at, first, second = ("--server", server.address), tmp_path / "1.jsonl", tmp_path / "2.jsonl"
    tasks = write_lines(
        tmp_path / "tasks.jsonl", [MessageToDict(SOUND, preserving_proto_field_name=True)]
    )
    assert driftloop("run", tasks, "--out", first, *at).returncode == 0
    second.write_text(first.read_text().replace('"kind": "wasm"', '"kind": "kernel"'))
    warnings = json.loads(driftloop("compare", first, second, "--json", *at).stdout)["warnings"]
    assert any("different sandboxes" in warning for warning in warnings)
    second.write_text("".join(second.read_text().splitlines(keepends=True)[:-1]))
    assert "the sandbox is kernel" in error_from("run", tasks, "--resume", second, *at)


def test_pass_at_k_leaves_out_a_task_with_a_sample_that_needs_numpy(client):
    completions = [
        ("sound", "    return 2 * n"),
        ("tempting", WITH_NUMPY),
        ("tempting", "    pass"),
    ]
    samples = "\n".join(json.dumps({"task_id": id_, "completion": c}) for id_, c in completions)
    asked = messages.CheckRequest(
        task_set=messages.TaskSet(tasks=[SOUND, TEMPTING]),
        solutions=messages.File(name="samples.jsonl", content=samples.encode()),
    )
    *events, last = client.check(asked)
    assert of_kind(events, "result")[1].status == messages.STATUS_UNAVAILABLE
    estimate, [aside] = last.summary.metrics["pass_at_1"], last.summary.set_aside
    assert (estimate.value, estimate.count, aside.task_id) == (1, 1, "tempting")


def test_pass_at_k_leaves_out_a_task_whose_reference_fails_only_here(server):
    cases, at = CASES, ("--server", server.address)
    checked = json_from(
        "check", "tenths.jsonl", "--solutions", "tenths_right.jsonl", *at, cwd=cases
    )
    [aside] = checked["set_aside"]
    assert (checked["metrics"], aside["task_id"]) == ({}, "tenths")
    assert aside["reason"].startswith("its reference fails")
