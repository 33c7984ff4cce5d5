"""Chains whose every number can be worked out on paper."""

import asyncio
import threading

import pytest

from doubling import CODE, DECAY, DOUBLE, TEXT, of_kind, request, task, values
from driftloop import DriftloopError
from driftloop import messages as m
from driftloop_server.core.backend import Reply


def test_a_decaying_chain_from_both_starts(client, model):
    model.script = DECAY
    events = list(client.run_study(request(cycles=4)))
    assert [event.WhichOneof("event") for event in events[:2]] == ["started", "task"]
    summary = events[-1].summary
    from_text, from_code = summary.curves

    assert values(from_text.text_drift) == [0, 0.25, 0.5, 0.5, 0.5]
    assert values(from_text.text_delta) == [0.25, 0.25, 0, 0]
    assert values(from_text.code_drift) == [0, 0.5, 0.75, 0.75, 0.75]
    assert values(from_text.pass_rate) == [1, 0, 0, 0, 0]
    assert values(from_code.code_drift) == [0, 0.5, 0.75, 0.75, 0.75]
    assert values(from_code.code_delta) == [0.5, 0.25, 0, 0]
    assert values(from_code.text_drift) == [0, 0.5, 0.5, 0.5, 0.5]
    assert {name: metric.value for name, metric in summary.metrics.items()} == {
        "survival": 0,
        "loss_text": 0.25,
        "drift_text": 0.5,
        "pass_at_1": 1,
        "loss_code": 0.5,
        "drift_code": 0.75,
        "round_trip_correctness": 0,
        "description_gap": 1,
        "test_output_match": (0.5 + 0.25 + 1 + 1) / 4,
        "self_consistency": 0,
        "strong_self_consistency": 0,
        "loops_survived": 1,
        "retention": 0,
        "retention_first_solved": 0,
        "same_end_behaviour": 1,
        "tree_similarity": 2 * 3 / (8 + 5),
        "tree_equality": 0,
        "copied": 0,
    }
    orbits = {chain.start: chain.orbit for chain in of_kind(events, "chain_finished")}
    assert orbits == {
        TEXT: m.Orbit(first_cycle=2, period=1),
        CODE: m.Orbit(first_cycle=2, period=1),
    }
    assert len(model.calls) == 6 + 5  # each chain stops at its first repeat


def test_a_step_sees_only_the_masked_step_before_it(client, model):
    model.script = {"doubles": "\n    # twice n\n    return n * 2"} | {"n * 2": " doubles n"}
    steps = of_kind(client.run_study(request(starts=[CODE])), "step")
    program = "def func(n):\n    return n * 2"
    assert [step.content for step in steps] == [program, "This function doubles n", program]
    assert steps[2].generation.reply == model.script["doubles"]
    describe, write = (str(prompt) for prompt, _ in model.calls)
    for hidden in ("double", "Twice", "even", "777"):
        assert hidden not in describe
    assert "n * 2" not in write


def test_without_masking_names_and_comments_stay(client, model):
    model.script = {"n * 2": " doubles n", "doubles": "\n    return n * 2  # so"}
    steps = of_kind(client.run_study(request(starts=[CODE], masking=m.MASKING_NONE)), "step")
    assert [steps[0].content, steps[2].content] == [
        DOUBLE.code,
        "def double(n):\n    return n * 2  # so",
    ]


def test_a_longer_orbit_is_carried_forward_in_phase(client, model):
    model.script = DECAY | {"n * n": " doubles n"}
    cycle = m.RunCycleRequest(task=DOUBLE, options=m.Options(cycles=5, no_cache=True))
    [chain] = of_kind(client.run_cycle(cycle), "chain_finished")
    assert chain.orbit == m.Orbit(first_cycle=0, period=2)
    assert chain.passed == [True, False] * 3
    assert chain.text_similarity == [1, 0.75] * 3


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (Reply("\n    return n * n", truncated=True), m.STATUS_TRUNCATED),
        ("\n    return n *", m.STATUS_SYNTAX_ERROR),
        ("\n    return " + "-" * 600 + "n", m.STATUS_SYNTAX_ERROR),
    ],
)
def test_a_failure_feeds_no_step_and_stays_in_the_denominator(client, model, reply, status):
    model.script = (
        {"keeps": "\n    return n", "return n\n": " keeps n"} | DECAY | {"squares": reply}
    )
    keep = task(id="keep", text="This function keeps n", code="def double(n): return n")
    events = list(client.run_study(request([DOUBLE, keep], [CODE])))
    last = [step for step in of_kind(events, "step") if step.task_id == "double"][-1]
    assert (last.index, last.status, last.content) == (2, status, "")
    assert not last.HasField("similarity")
    [curves] = events[-1].summary.curves
    assert values(curves.pass_rate) == [1, 0.5, 0.5, 0.5]
    assert curves.endings == {"fixed_point": 1, m.Status.Name(status)[7:].lower(): 1}
    assert "pass_at_1" not in events[-1].summary.metrics


def test_sampled_chains_never_stop_early_and_count_as_one_task(client, model):
    model.script = DECAY | {"n * 2": " doubles n"}
    study = request(repeats=3, cycles=2, sampling=m.Sampling(temperature=1, seed=5))
    events = list(client.run_study(study))
    seeds = {sampling.seed for _, sampling in model.calls}
    assert len(seeds) == len(model.calls) == 2 * 3 * 5
    assert {metric.count for metric in events[-1].summary.metrics.values()} == {1}
    list(client.run_study(study))
    assert {sampling.seed for _, sampling in model.calls} == seeds


def test_tasks_with_a_faulty_reference_are_set_aside_and_listed(client, model):
    model.script = DECAY
    faulty = [
        task(id="wrong", tests=[m.Test(input="1", output="3")]),
        task(id="raises", code="def double(n): return 1 / 0"),
        task(id="random", code="import random\ndef double(n): return random.random()"),
        task(id="absent", code="def other(n): pass"),
    ]
    events = list(client.run_study(request([*faulty, DOUBLE])))
    summary = events[-1].summary
    assert {step.task_id for step in of_kind(events, "step")} == {"double"}
    assert summary.task_count == summary.metrics["pass_at_1"].count == 1
    causes = [
        "returned 2, expected 3",
        "ZeroDivisionError",
        "not deterministic",
        "no function double",
    ]
    for aside, given, cause in zip(summary.set_aside, faulty, causes, strict=True):
        assert aside.task_id == given.id
        assert cause in aside.reason


def test_a_program_that_python_cannot_write_back_does_not_end_the_study(client, model):
    model.script = {"```": " spaces", "": "\n    return f\"{'\xa0'.join(str(n))}\""}
    assert list(client.run_study(request()))[-1].summary.metrics["pass_at_1"].value == 0


def test_a_fault_of_ours_is_an_error_and_never_drift(client, model):
    async def breaks(_):
        raise OSError("a private detail")

    model.script = {"": breaks}
    events = []
    with pytest.raises(DriftloopError) as raised:
        events.extend(client.run_study(request()))
    assert raised.value.reason == "INTERNAL"
    assert raised.value.request_id in str(raised.value)
    assert "private" not in str(raised.value)
    assert not of_kind(events, "summary") + of_kind(events, "chain_finished")


def test_steps_arrive_while_it_runs_and_closing_the_stream_cancels_it(client, model):
    waiting, cancelled = threading.Event(), threading.Event()

    async def never(_):
        try:
            waiting.set()
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    model.script = DECAY | {"n * 2": never}
    stream = client.run_study(request(starts=[TEXT]))
    assert next(event.step for event in stream if event.step.index == 1).execution.passed
    assert waiting.wait(30)
    assert not cancelled.is_set()
    stream.close()
    assert cancelled.wait(30)
