"""Attractors, facets and controls, on chains that can be worked out on paper."""

import re

import pytest

from doubling import CODE, DECAY, DOUBLE, TEXT, of_kind, request, task, values
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.experiments.cycle.metrics import METRICS, ChainMetric
from driftloop_server.runs.ids import Modality
from pages import Page, report
from processes import driftloop, json_from, write_lines

FACETED = task(
    tests=[
        m.Test(input="0", facet="zero"),
        m.Test(input="2", facet="small"),
        m.Test(input="3", facet="odd"),
        m.Test(input="777", facet="odd"),
    ]
)
ZERO = task(
    id="zero",
    text="Give zero",
    code="def double(n):\n    return 0",
    tests=[m.Test(input=n) for n in ("0", "1")],
)


def test_each_facet_dies_at_its_own_cycle(client, model):
    model.script = DECAY
    events = list(client.run_study(request([FACETED], [CODE])))
    [chain] = of_kind(events, "chain_finished")
    assert chain.losses == [
        m.Loss(facet="odd", cycle=1, index=2, test=2),
        m.Loss(facet="small", cycle=2, index=4, test=1),
    ]
    [curves] = events[-1].summary.curves
    assert {facet.facet: values(facet.survival) for facet in curves.facets} == {
        "zero": [1, 1, 1, 1],
        "small": [1, 1, 0, 0],
        "odd": [1, 0, 0, 0],
    }
    assert values(curves.nodes) == [8, 8, 5, 5]
    assert values(curves.words) == [4, 4, 4, 4]


def test_a_behaviour_that_comes_back_has_not_survived(client, model):
    model.script = DECAY | {"n * n": " doubles n"}
    events = list(client.run_study(request(starts=[TEXT], cycles=4)))
    [curves] = events[-1].summary.curves
    assert values(curves.pass_rate) == [1, 0, 1, 0, 1]
    assert values([*curves.survival, *curves.self_consistency]) == [1, 0, 0, 0, 0] * 2
    assert of_kind(events, "chain_finished")[0].output_match == [0.5] * 4


def test_the_attractor_is_rescaled_between_an_unrelated_task_and_the_original(client, model):
    model.script = DECAY
    summary = list(client.run_study(request([DOUBLE, ZERO])))[-1].summary
    attractor = summary.curves[0].attractor
    # Both end at "This function returns zero" and `return 0`. Each is the other's unrelated task.
    text, code_floor = (0.5 + 8**-0.5) / 2, (1 / 4 + 1 / 2) / 2
    assert (attractor.text_floor, attractor.code_floor) == pytest.approx((text, code_floor))
    assert attractor.text_nearness.value == pytest.approx(0)
    assert attractor.code_nearness.value == pytest.approx((5 / 8 - code_floor) / (1 - code_floor))
    assert not attractor.HasField("nearer")
    assert summary.metrics["retention"].value == 0.5


def raising(numbers):
    tests = [m.Test(input="2"), m.Test(input="-3", facet="negative")]
    return [
        task(id=str(n), text=f"Raise by w{n}!", code=f"def double(n): return n + {n}", tests=tests)
        for n in numbers
    ]


def test_a_text_that_changes_its_words_and_keeps_its_facets_is_no_further_away(client, model):
    model.script = {f"{n}!": f"\n    return n + {n}" for n in range(10, 30)}
    model.script |= {f"n + {n}": f" {n}!" for n in range(10, 30)}
    summary = list(client.run_study(request(raising(range(10, 30)), cycles=1)))[-1].summary
    attractor = summary.attractor
    assert attractor.text_nearness.high < attractor.code_nearness.low
    assert attractor.facets_from_text.value == attractor.facets_from_code.value == 1
    assert not attractor.HasField("nearer")


def test_the_start_that_keeps_more_facets_on_solved_tasks_is_the_nearer(client, model):
    """The reference is described without its sign, and the model's own program is not."""
    model.script = {"w10!": "\n    return 0", "return 0": " is zero"}
    for n in range(10, 30):
        model.script.setdefault(f"w{n}!", f"\n    return {n} + n")
        model.script |= {f"{n} + n": f" w{n}!", f"n + {n}": f" v{n}!"}
        model.script[f"v{n}!"] = f"\n    return abs(n) + {n}"
    model.script |= {"```": " is lost", "": "\n    return 0"}
    summary = list(client.run_study(request(raising(range(10, 30)), cycles=1)))[-1].summary
    attractor = summary.attractor
    assert (attractor.facets_from_text.value, attractor.facets_from_code.value) == (1, 0.5)
    assert attractor.facet_lead.count == 19
    assert [curves.attractor.nearer for curves in summary.curves] == [attractor.nearer] * 2
    assert attractor.nearer == TEXT


@pytest.mark.parametrize(
    ("script", "loops"),
    [
        (DECAY, 1),
        ({"doubles": "\n    return 0", "": " no"}, 0),
        (DECAY | {"n * 2": " doubles n"}, 3),
    ],
)
def test_loops_survived_counts_cycles_before_the_first_failure(client, model, script, loops):
    model.script = script
    found = list(client.run_study(request(starts=[TEXT])))[-1].summary.metrics["loops_survived"]
    assert 0 <= found.low <= found.value == loops <= found.high <= 3


def test_a_control_that_copies_is_its_own_outcome(client, model):
    model.script = {
        "What does": "0",
        "In your own": " doubles n",
        "```\n\nWrite": "\n    return n * 2",
    }
    model.script |= DECAY | {"": "\n    return n"}
    metrics = list(client.run_study(request(controls=True)))[-1].summary.metrics
    assert metrics["control_copied"].value == 1
    assert not {"paraphrase_correctness", "paraphrase_gap", "control_drift_code"} & set(metrics)


def test_starts_that_end_apart_or_both_crash_do_not_meet(client, model):
    def meeting(script):
        model.script = script
        return list(client.run_study(request()))[-1].summary.metrics["same_end_behaviour"].value

    stays = {"doubles": "\n    return n + n", "n + n": " doubles n"}
    assert meeting(stays | {"n * 2": " doubles n"}) == 1
    assert meeting(DECAY | stays) == 0
    assert meeting({"```": " fails", "": "\n    return 1 / 0"}) == 0


def test_the_controls_take_their_own_routes(client, model):
    model.script = {
        "doubles n\n\nIn your own": " twins n",
        "twins n\n\nIn your own": " doubles n",
        "n * 2\n```\n\nWrite": "\n    return n + n",
        "```\n\nWrite": "\n    return n * n",
        "twins": "\n    return 2 * n",
        **DECAY,
        "": "\n    return n",
    }
    events = list(client.run_study(request(cycles=2, controls=True)))
    contents = {}
    for step in of_kind(events, "step"):
        contents.setdefault((step.route, step.start), []).append(step.content.split(maxsplit=2)[2:])
    assert contents[m.ROUTE_SAME_MODALITY, TEXT] == [["doubles n"], ["twins n"], ["doubles n"]]
    assert contents[m.ROUTE_PARAPHRASE, TEXT] == [["doubles n"], ["twins n"], ["return 2 * n"]]
    assert contents[m.ROUTE_SIGNATURE_ONLY, TEXT] == [[], ["return n"]]
    summary = events[-1].summary
    text_only, code_only = summary.control_curves
    assert (values(text_only.text_drift), list(text_only.code_drift)) == ([0, 0, 0], [])
    assert values(code_only.code_drift) == [0, 0.5, 0.5]
    names = "signature_correctness", "forward_lift", "text_lift", "paraphrase_gap"
    assert values(summary.metrics[name] for name in names) == [0, 0, 1, 1]
    assert events[0].started.chains_per_task == len(of_kind(events, "chain_finished")) == 6


def test_a_description_that_only_quotes_the_code_is_flagged_and_can_be_left_out(client, model):
    model.script = {"is [code]": "\n    return n + 7", "n + 7": " is n + 7"} | DECAY
    quoted = task(id="quoted", code="def double(n): return n + 7")
    summary = list(client.run_study(request([DOUBLE, quoted], [CODE])))[-1].summary
    groups = summary.metrics, summary.metrics_without_copying
    kept, earned = (group["round_trip_correctness"] for group in groups)
    assert (kept.value, kept.count, earned.value, earned.count) == (0.5, 2, 0, 1)
    assert summary.metrics["copied"].value == 0.5


def test_a_copy_counts_only_against_the_metrics_that_rest_on_it(client, model):
    model.script = {"is [code]": "\n    return n + n", "n + n": " is n + n", "n * 2": " doubles n"}
    model.script["doubles"] = "\n    return n + n"
    clean = set(list(client.run_study(request(cycles=2)))[-1].summary.metrics_without_copying)
    assert clean >= {"pass_at_1", "round_trip_correctness", "description_gap"}
    assert not clean & {"loss_text", "drift_code", "retention"}


def test_one_model_describes_and_another_writes_code(client, model, other_model):
    model.script, other_model.script = {"": "\n    return n + n"}, {"": " twins n"}
    events = list(client.run_study(request(describer="other", controls=True)))
    assert {prompt.prefill[:3] for prompt, _ in model.calls} == {"```"}
    assert {prompt.prefill[:13] for prompt, _ in other_model.calls} == {
        "This function",
        "The call `fun",
    }
    assert (events[0].started.model.alias, events[0].started.describer.alias) == (
        "scripted",
        "other",
    )


def test_a_replaced_prompt_is_used_and_recorded(client, model):
    model.script = {"Pay $1": "```python\ndef func(n): return n + n\n```", "": " costs $name"}
    prompts = m.Prompts(write=m.Prompt(message="Pay $$1 for $signature $text"))
    events = list(client.run_study(request(starts=[CODE], prompts=prompts)))
    assert model.calls[1][0].message == "Pay $1 for def func(n): This function costs $name"
    assert events[0].started.prompts.write == prompts.write
    assert events[0].started.prompts.describe.prefill == "This function"
    assert events[-1].summary.metrics["round_trip_correctness"].value == 1


def test_masking_all_hides_variables_and_tells_the_text_which_is_which(client, model):
    model.script = {"```": " subtracts", "": "\n    gap = v2 - v1\n    return gap"}
    span = task(
        text="How far high is above low.",
        code="def double(low, high, scale=1):\n    width = high - low\n    return width * scale",
        tests=[m.Test(input="1, 5, scale=1")],
    )
    steps = of_kind(client.run_study(request([span], [TEXT], masking=m.MASKING_ALL)), "step")
    assert steps[0].content.endswith("In the signature, low is `v1`, high is `v2`.")
    assert steps[1].content == "def func(v1, v2, scale=1):\n    v3 = v2 - v1\n    return v3"
    assert steps[1].execution.passed


def test_entailment_is_measured_only_on_request(client, model):
    model.script = DECAY | {"n * 2": " doubles"}
    plain = list(client.run_study(request(starts=[TEXT])))
    assert "entailment" not in plain[-1].summary.metrics
    events = list(client.run_study(request(starts=[TEXT], cycles=2, entailment=True)))
    assert of_kind(events, "step")[2].entailment.relation == m.RELATION_DETAIL_DROPPED
    assert values(events[-1].summary.curves[0].entailment) == [1, 0, 0]


@pytest.mark.slow
def test_a_hundred_sampled_cycles(client, model):
    model.script = DECAY
    study = request(cycles=100, repeats=2, sampling=m.Sampling(temperature=1))
    summary = list(client.run_study(study))[-1].summary
    assert len(model.calls) == 2 * 2 * 201
    assert values(summary.curves[1].code_drift) == [0, 0.5] + [0.75] * 99
    assert summary.metrics["test_output_match"].value == pytest.approx(98.75 / 100)


@pytest.mark.thorough
def test_a_metric_that_is_added_in_one_place_is_shown_described_and_compared(
    server, model, monkeypatch, tmp_path
):
    model.script = DECAY
    metric = ChainMetric("ends in few words", Modality.TEXT, lambda chain: chain.words[-1] < 5)
    monkeypatch.setitem(METRICS, "brevity", metric)
    flags, run = ("--server", server.address), tmp_path / "run.jsonl"
    tasks = write_lines(tmp_path / "tasks.jsonl", [message_to_dict(DOUBLE)])
    shown = driftloop("run", tasks, "--no-cache", "--all-metrics", "--out", run, *flags).stdout
    assert re.search(r"brevity +1.00 \[.*ends in few words", shown)
    assert json_from("compare", run, run, "--metric=brevity", *flags)["metric"] == "brevity"
    report(run)
    assert "brevity ends in few words" in Page(run.with_suffix(".html")).text
