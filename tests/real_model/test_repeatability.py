"""The same steps over real gRPC, whatever the batch, the order, the company or a crash."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from driftloop import Client, UnavailableError
from driftloop import messages as m
from driftloop_server.rpc import to_proto
from driftloop_server.tasks.suite import suite_tasks
from processes import json_from, serving

TASKS = suite_tasks("easy")[:3]
GREEDY, SAMPLED = {"max_tokens": 32}, {"max_tokens": 32, "temperature": 0.7, "top_p": 0.9}


@pytest.fixture(scope="module")
def serial(server_flags):
    with serving(*server_flags, "--parallel", 1) as server:
        yield server


def study(tasks, **options):
    return m.RunStudyRequest(
        task_set={"tasks": map(to_proto.task, tasks)}, options={"cycles": 1, **options}
    )


def outcome(events):
    """Each step by its place, the summary, and the places that were replayed."""
    steps, replayed = {}, set()
    for event in events:
        if (step := event.step).HasField("generation"):
            steps[place := (step.task_id, step.start, step.index)] = step
            replayed |= {place} if step.generation.cached else set()
            step.generation.cached = False
    return steps, event.summary, replayed


@pytest.mark.parametrize(
    "quantization", ["Q8_0", "Q4_0", pytest.param("Q4_K_M", marks=pytest.mark.slow)]
)
def test_slots_task_order_and_a_second_caller_change_no_step(serial, client, quantization):
    def run(client, tasks, sampling):
        request = study(tasks, model=quantization, sampling=sampling, no_cache=True)
        return outcome(client.run_study(request))

    with Client(serial.address) as one_slot:
        greedy, sampled = (run(one_slot, TASKS, sampling) for sampling in (GREEDY, SAMPLED))
    with ThreadPoolExecutor() as callers:
        together = [callers.submit(run, client, TASKS[::-1], own) for own in (GREEDY, SAMPLED)]
    assert [call.result() for call in together] == [greedy, sampled]
    assert greedy[0] != sampled[0]
    loaded = [model for model in client.get_info().models if model.loaded]
    assert len(loaded) == 2
    assert (quantization, True) in [(model.quantization, model.exact) for model in loaded]


def test_a_study_killed_halfway_generates_only_what_is_missing(serial, client):
    sampling = SAMPLED | {"seed": 5}
    steps, summary, _ = outcome(client.run_study(study(TASKS, sampling=sampling, no_cache=True)))
    received = []

    def run_and_kill(doomed):
        for event in doomed.run_study(study(TASKS, sampling=sampling)):
            received.extend([event] * event.step.HasField("generation"))
            if len(received) == len(steps) // 2:
                serial.process.kill()

    with Client(serial.address, retries=0) as doomed, pytest.raises(UnavailableError):
        run_and_kill(doomed)
    *again, replayed = outcome(client.run_study(study(TASKS, sampling=sampling)))
    assert again == [steps, summary]
    assert outcome(received)[0].keys() <= replayed < steps.keys()
    other = study(TASKS[:1], sampling=sampling, model="Q4_K_M")
    assert outcome(client.run_study(other))[2] == set()


def test_an_adapter_is_recorded_and_gets_replies_of_its_own(client):
    (base_start, *base), (start, *adapted) = (
        client.run_study(study(TASKS[:1], sampling=SAMPLED, model=own)) for own in ("", "adapted")
    )
    one, other = base_start.started.model, start.started.model
    assert one.weights_sha256 == other.weights_sha256
    assert (one.adapter_sha256, len(other.adapter_sha256), other.exact) == ("", 64, True)
    assert outcome(base)[0] != outcome(adapted)[0]


def test_a_chain_finishes_early_in_a_large_study(client):
    large = client.run_study(study(suite_tasks("all"), sampling=GREEDY, no_cache=True))
    next(event for event in large if event.step.HasField("generation"))
    finished = []

    def follow():
        for event in large:
            if small.done():
                return large.close()
            finished.extend([event] * event.HasField("chain_finished"))
        pytest.fail("the study ended first")

    options = {"cycles": 1, "sampling": GREEDY, "no_cache": True}
    request = m.RunCycleRequest(task=to_proto.task(TASKS[0]), options=options)
    with ThreadPoolExecutor() as callers:
        small = callers.submit(list, client.run_cycle(request))
        follow()
    assert small.result()[-1].summary.task_count == 1
    assert len(finished) < 60


def test_doctor_finds_the_model_exact(server):
    found = json_from("doctor", "--server", server.address, "--model", "Q8_0")["exactness"]
    assert (found["exact"], found["equal_replies"]) == (True, found["replies"])
    assert found["replies"] >= 16
