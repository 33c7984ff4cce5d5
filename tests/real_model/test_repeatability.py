"""The same steps over real gRPC, whatever the batch, the order, the company or a crash."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from driftloop import Client, UnavailableError
from driftloop import messages as m
from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.runs.records import task_message
from driftloop_server.tasks.suite import suite_tasks
from processes import json_from, serving
from random_models import random_model, write_adapter

TASKS = suite_tasks("easy")[:3]
GREEDY, SAMPLED = {"max_tokens": 32}, {"max_tokens": 32, "temperature": 0.7, "top_p": 0.9}


@pytest.fixture
def tiny_flags(tiny, tmp_path):
    """The tiny model, the same with an adapter, and another quantization of it."""
    random = np.random.default_rng(0)
    change = [random.standard_normal(shape, np.float32) / 8 for shape in ((8, 256), (256, 8))]
    adapter = write_adapter(tmp_path / "adapter.gguf", {"blk.3.attn_output": change})
    other = random_model(tmp_path / "other.gguf", quantization="Q4_0")
    models = f"--model=Q8_0={tiny}", f"--model=adapted={tiny}", f"--model=Q4_0={other}"
    return *models, f"--adapter=adapted={adapter}", "--cache-dir", tmp_path


@contextmanager
def connected(*flags):
    with serving(*flags, real_encoder=False) as server, Client(server.address, retries=0) as client:
        client.process = server.process
        yield client


def study(tasks, **options):
    return m.RunStudyRequest(
        task_set={"tasks": map(task_message, tasks)}, options={"cycles": 1, **options}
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
    "quantization",
    [None, *(pytest.param(name, marks=pytest.mark.slow) for name in ("Q8_0", "Q4_0", "Q4_K_M"))],
)
def test_slots_task_order_and_a_second_caller_change_no_step(tiny, cache, quantization):
    def run(client, tasks, sampling):
        return outcome(client.run_study(study(tasks, sampling=sampling, no_cache=True)))

    model = QUICK_START_MODEL.replace("Q8_0", quantization) if quantization else tiny
    flags = "--model", model, "--cache-dir", cache
    with connected(*flags, "--parallel", 1) as one_slot:
        greedy, sampled = (run(one_slot, TASKS, sampling) for sampling in (GREEDY, SAMPLED))
    with connected(*flags) as client, ThreadPoolExecutor() as callers:
        together = [callers.submit(run, client, TASKS[::-1], each) for each in (GREEDY, SAMPLED)]
        assert [call.result() for call in together] == [greedy, sampled]
        assert client.get_info().models[0].exact
    assert greedy[0] != sampled[0]


@pytest.mark.slow
def test_a_study_killed_halfway_generates_only_what_is_missing(tiny_flags):
    tasks, sampling, received = suite_tasks("all"), SAMPLED | {"seed": 5}, []

    def run_and_kill(doomed):
        for event in doomed.run_study(study(tasks, sampling=sampling)):
            received.extend([event] * event.step.HasField("generation"))
            if len(received) == 3:
                doomed.process.kill()

    with connected(*tiny_flags, "--parallel", 1) as doomed, pytest.raises(UnavailableError):
        run_and_kill(doomed)
    tasks = [task for task in tasks if task.id in {event.step.task_id for event in received}]
    tasks.append(suite_tasks("all")[-1])
    with connected(*tiny_flags) as client:
        steps, summary, _ = outcome(
            client.run_study(study(tasks, sampling=sampling, no_cache=True))
        )
        *again, replayed = outcome(client.run_study(study(tasks, sampling=sampling)))
        other = outcome(client.run_study(study(tasks[:1], sampling=sampling, model="Q4_0")))
    assert again == [steps, summary]
    assert outcome(received)[0].keys() <= replayed < steps.keys()
    assert other[2] == set()


def test_an_adapter_gets_replies_of_its_own_and_a_third_model_takes_a_place(tiny_flags):
    with connected(*tiny_flags) as client:
        (base_start, *base), (start, *adapted), _ = (
            list(client.run_study(study(TASKS[:1], sampling=SAMPLED, model=alias)))
            for alias in ("", "adapted", "Q4_0")
        )
        loaded = [model.alias for model in client.get_info().models if model.loaded]
    one, other = base_start.started.model, start.started.model
    assert one.weights_sha256 == other.weights_sha256
    assert (one.adapter_sha256, len(other.adapter_sha256), other.exact) == ("", 64, True)
    assert outcome(base)[0] != outcome(adapted)[0]
    assert loaded == ["adapted", "Q4_0"]


def test_a_chain_finishes_early_in_a_large_study(tiny):
    options = {"cycles": 1, "sampling": SAMPLED, "no_cache": True}
    request = m.RunCycleRequest(task=task_message(TASKS[0]), options=options)
    large_request = m.RunStudyRequest(task_set={"suite": "all"}, repeats=100, options=options)
    with connected("--model", tiny) as client, ThreadPoolExecutor() as callers:
        large = client.run_study(large_request)
        next(event for event in large if event.step.HasField("generation"))
        small = callers.submit(list, client.run_cycle(request))
        assert any(small.done() and not event.HasField("summary") for event in large)
        large.close()
    assert small.result()[-1].summary.task_count == 1


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_doctor_finds_the_model_exact(tiny, cache, is_real):
    model = QUICK_START_MODEL if is_real else tiny
    found = json_from("doctor", "--model", model, "--cache-dir", cache)["exactness"]
    assert (found["exact"], found["equal_replies"]) == (True, found["replies"])
    assert found["replies"] >= 16
