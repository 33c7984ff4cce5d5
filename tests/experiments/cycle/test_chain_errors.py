"""A fault of ours ends its chain, counts in no metric, and leaves the study running."""

import pytest

from doubling import DECAY, TEXT, of_kind, request, task
from driftloop import DriftloopError
from processes import driftloop, json_from

SOUND, BREAKING = task(id="sound"), task(id="breaking", text="This function breaks")


@pytest.fixture
def breaking(model):
    async def breaks(_):
        raise SystemError("a private detail")

    model.script = {"breaks": breaks} | DECAY


def test_the_other_chains_have_the_figures_that_they_have_alone(client, breaking):
    *_, alone = client.run_study(request([SOUND], [TEXT]))
    events = list(client.run_study(request([BREAKING, SOUND], [TEXT])))
    [error], summary = of_kind(events, "chain_error"), events[-1].summary
    assert (error.task_id, error.reason) == ("breaking", "the server failed with SystemError")
    assert (list(summary.errors), summary.error_total) == ([error], 1)
    assert [chain.task_id for chain in of_kind(events, "chain_finished")] == ["sound"]
    assert (summary.metrics, summary.curves) == (alone.summary.metrics, alone.summary.curves)


@pytest.mark.thorough
def test_every_command_says_so_and_scores_the_run_as_it_was(client, breaking, record, server):
    run = record("run.jsonl", request([BREAKING, SOUND], cycles=2))
    *_, last = client.run_study(request([BREAKING, SOUND], cycles=2))
    scored = json_from("score", run, "--server", server.address)
    assert (scored["error_total"], scored["partial"]) == (1, False)
    assert {name: metric["value"] for name, metric in scored["metrics"].items()} == {
        name: metric.value for name, metric in last.summary.metrics.items()
    }
    assert "SystemError" in driftloop("score", run, "--server", server.address).stderr
    assert driftloop("compare", run, run, "--server", server.address).returncode == 0
    assert driftloop("report", run).returncode == 0
    assert "SystemError" in run.with_suffix(".html").read_text()


def test_a_fault_in_most_chains_ends_the_study_early(client, breaking, model):
    tasks = [task(id=str(n), text="This function breaks") for n in range(200)]
    with pytest.raises(DriftloopError, match="the server failed with SystemError"):
        list(client.run_study(request(tasks, [TEXT])))
    assert 20 < len(model.calls) < 100
