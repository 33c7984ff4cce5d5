"""`score` and `compare`, on run files and on IdentityChain's."""

import gzip
import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from doubling import CODE, DECAY, DOUBLE, of_kind, request, task
from driftloop import InvalidRequestError
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.core.backend import Reply
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.present.words import name_models
from driftloop_server.runs.reader import read_run
from processes import driftloop, error_from, json_from

TASKS = [task(id=f"double {n}") for n in range(12)]
FAITHFUL = {"```": " doubles n", "": "\n    return n * 2"}
IDENTITY_CHAIN = {
    "task_id": "f",
    "function_name": "f",
    "function_signature": "def f(n):\n",
    "contract": "\n    assert n >= 0 # $_CONTRACT_$\n",
    "tests": [{"input": str(n), "output": str(2 * n)} for n in (0, 2, 3, 4)],
    "atol": 0,
    "NL_0": 'def f(n):\n    """Twice n."""\n',
    "PL_0": "    return n and 2 + f(n - 1)",
    "PL_0_results": ["ignored"],
    "NL_1": '    """Square n."""',
    "PL_1": "    return n and func(n - 1) + 2 * n - 1",
    "NL_2": '    """Square n."""',
    "PL_2": "return n * n",
}


def sent(path):
    return m.File(name=path.name, content=path.read_bytes())


def scored(client, *records):
    content = "\n".join(map(json.dumps, records)).encode()
    return list(client.score_chains(m.ScoreChainsRequest(file=m.File(content=content))))


def records_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


def compared(client, first, second, **fields):
    return client.compare_runs(
        m.CompareRunsRequest(first=sent(first), second=sent(second), **fields)
    )


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1}])
def test_scoring_a_run_again_gives_the_same_events_without_the_model(
    server, model, record, tmp_path, sampling
):
    model.script = DECAY | {"n * n": Reply(" is", truncated=True), "": " doubles n"}
    tasks = [DOUBLE, task(id="wrong", code="def double(n): 1 / 0"), task(id="b", text="zero")]
    run = record("run", request(tasks, controls=True, sampling=sampling))
    model.calls.clear()
    json_from("score", run, "--server", server.address, "--out", tmp_path / "again")
    before, after = (
        sorted(json.dumps(event, sort_keys=True) for event in records_of(path))
        for path in (run, tmp_path / "again")
    )
    assert (after, model.calls) == (before, [])


def test_scoring_runs_the_programs_and_trusts_no_recorded_score(client, model, record):
    model.script = FAITHFUL
    events = records_of(
        record("run", request(starts=[CODE], cycles=1, sampling={"temperature": 1}))
    )
    [last_program] = (e["step"] for e in events if e.get("step", {}).get("index") == 2)
    last_program["content"] = "def func(n):\n    return n * n"
    assert scored(client, *events)[-1].summary.metrics["loss_code"].value == 0.5


def test_identity_chains_are_run_as_recorded_and_can_be_scored_twice(client):
    events = scored(client, IDENTITY_CHAIN)
    [chain] = of_kind(events, "chain_finished")
    assert (chain.passed, chain.output_match) == ([True, False, False], [0.5, 0])
    steps = of_kind(events, "step")
    assert [step.content for step in steps[::2]] == ["Twice n.", "Square n.", "Square n."]
    assert steps[-1].status == m.STATUS_SYNTAX_ERROR
    assert scored(client, *map(message_to_dict, events)) == events


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"PL_2": None}, "line 2: `PL_2` must be in every chain or in none"),
        ({"NL_1": None}, "line 2: `NL_1` is missing"),
        ({"NL_2": "NA"}, "line 2: `NL_2` is NA"),
        ({"task_id": "f"}, "line 2: the id 'f' is already used"),
        ({"tests": [{"input": "1"}]}, "line 2: a test has no `output`"),
    ],
)
def test_a_bad_identity_chain_is_named_with_its_line(client, changes, message):
    with pytest.raises(InvalidRequestError, match=message):
        scored(client, IDENTITY_CHAIN, IDENTITY_CHAIN | {"task_id": "g"} | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [], "is empty"),
        (lambda lines: lines[:-2], r"\(partial\) has no finished task"),
        (lambda lines: lines[1:], "line 1: this is not a run file"),
        (lambda lines: lines + lines, "line 8: a second run starts here"),
        (lambda lines: lines[:2] + lines[3:], "line 3: this is step 1, where step 0 should be"),
        (lambda lines: lines[:4] + lines[5:], "lacks step 2"),
        (lambda lines: lines[:5] + lines[6:], "has 0 of its 1 finished chains"),
        (lambda lines: [{"started": {"format_version": 2}}], "its format is version 2"),
    ],
)
def test_a_damaged_run_file_is_refused(client, model, record, damage, message):
    model.script = FAITHFUL
    with pytest.raises(InvalidRequestError, match=message):
        scored(client, *damage(records_of(record("run", request(starts=[CODE])))))


@pytest.mark.thorough
def test_a_run_file_with_any_field_changed_is_read_or_refused(client, model, record, tmp_path):
    model.script = DECAY | {"": " doubles n"}
    path = record("run", request(cycles=1, controls=True))

    outcomes = set()

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(st.randoms(use_true_random=False), st.sampled_from([None, 0, 7, -1, "", "x", [], {}]))
    def check(random, value):
        parent, key = (events := records_of(path)), random.randrange(len(events))
        while isinstance(inner := parent[key], dict | list) and inner and random.random() < 0.8:
            parent, key = inner, random.choice(list(inner if isinstance(inner, dict) else [0, -1]))
        parent[key] = value
        file = m.File(content="\n".join(map(json.dumps, events)).encode())
        try:
            read_run(File("run", file.content))
            client.compare_runs(m.CompareRunsRequest(first=file, second=file))
            assert scored(client, *events)[-1].HasField("summary")
            outcomes.add("read")
        except (BadRequestError, InvalidRequestError):
            outcomes.add("refused")

    check()
    assert outcomes == {"read", "refused"}


def test_a_worse_run_is_named_with_its_flipped_tasks_and_fails_a_gate(
    server, model, other_model, record
):
    model.script, other_model.script = FAITHFUL, DECAY
    good, bad = record("q8", request(TASKS)), record("q4", request(TASKS[::-1], model="other"))
    gate = driftloop("compare", good, bad, "--json", "--server", server.address)
    answer = json.loads(gate.stdout)
    assert (gate.returncode, answer["outcome"]) == (3, "OUTCOME_WORSE")
    assert answer["metrics"]["drift_code"]["difference"]["value"] == 0.75
    assert len(answer["flipped"]) == 24
    reverse = driftloop("compare", bad, good, "--metric", "retention", "--server", server.address)
    assert (reverse.returncode, reverse.stdout.split("\n")[0]) == (
        0,
        "B (q8) is better than A (q4).",
    )


def test_four_tasks_that_all_get_worse_may_be_chance(client, model, other_model, record):
    model.script, other_model.script = FAITHFUL, DECAY
    runs = (record(name, request(TASKS[:4], model=name)) for name in ("scripted", "other"))
    answer = compared(client, *runs, metric="retention")
    assert answer.metrics["retention"].difference.high < 0
    assert answer.outcome == m.OUTCOME_INCONCLUSIVE


def test_equivalence_needs_enough_tasks_unless_the_weights_are_the_same(
    server, client, model, other_model, record
):
    model.script = other_model.script = FAITHFUL
    first, second = record("a", request(TASKS)), record("b", request(TASKS, model="other"))
    assert compared(client, first, first).outcome == m.OUTCOME_EQUIVALENT
    assert compared(client, first, second).outcome == m.OUTCOME_INCONCLUSIVE
    assert compared(client, first, second, margin=0.3).outcome == m.OUTCOME_EQUIVALENT
    assert (
        driftloop("compare", first, second, "--strict", "--server", server.address).returncode == 4
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": TASKS[:1]}, "only b ran the tasks double 0"),
        ({"tasks": [task(text="doubles")]}, "content differs in the tasks double"),
        ({"sampling": {"temperature": 0.5}}, "`temperature` is 0.0 in a and 0.5 in b"),
        ({"sampling": {"system": "Hi"}}, "`system` is unset in a and Hi in b"),
        ({"prompts": {"describe": {"message": "```$code"}}}, "describe prompts differ"),
        ({"cycles": 2}, "`cycles` is 3 in a and 2 in b"),
        ({"masking": m.MASKING_NONE}, "`masking`"),
    ],
)
def test_unlike_runs_are_refused_with_the_difference(client, model, record, changes, message):
    model.script = FAITHFUL
    with pytest.raises(InvalidRequestError, match=message) as raised:
        compared(client, record("a", request()), record("b", request(**changes)))
    assert raised.value.reason == "NOT_COMPARABLE"


def test_an_adapter_makes_other_weights_and_an_inexact_run_says_so(
    client, model, other_model, record
):
    model.script = other_model.script = FAITHFUL
    other_model.provenance = replace(model.provenance, adapter_sha256="4" * 64, exact=False)
    first, second = record("a", request(TASKS)), record("b", request(TASKS, model="other"))
    assert compared(client, first, second).outcome == m.OUTCOME_INCONCLUSIVE
    started = read_run(File("b", second.read_bytes())).started
    assert name_models(started) == "other at Q8_0 with an adapter (inexact)"


def test_text_scores_from_different_encoders_are_not_compared(client, model, record, tmp_path):
    model.script = FAITHFUL
    first = record("a", request())
    other = first.read_text().replace("1" * 64, "9" * 64).replace("\n", "\r\n")
    (second := tmp_path / "b.gz").write_bytes(gzip.compress(other.encode("utf-8-sig")))
    assert {"loss_text", "loss_code"} & set(compared(client, first, second).metrics) == {
        "loss_code"
    }
    with pytest.raises(InvalidRequestError, match="'loss_text' cannot decide"):
        compared(client, first, second, metric="loss_text")


def test_prompts_come_from_a_file_as_windows_saves_it(server, model, tmp_path):
    model.script = FAITHFUL
    command = "run", "--limit=1", "--no-cache", "--server", server.address, "--prompts", "p.toml"
    prompts = '[describe]\nmessage = """\n```\n$code\nÉcris."""'
    (path := tmp_path / "p.toml").write_text(prompts, encoding="utf-8-sig", newline="\r\n")
    json_from(*command, cwd=tmp_path)
    assert "```\ndef func(a, b):\n    return a + b\nÉcris." in {p.message for p, _ in model.calls}
    path.write_text('[write]\nmessage = "$text"\nstops = []')
    assert error_from(*command, cwd=tmp_path).startswith("Error: p.toml: `write.stops`")
