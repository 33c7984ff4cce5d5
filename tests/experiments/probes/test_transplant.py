"""The transplant's families, its rule and its service, with scripted models."""

import contextlib
import io
import json
from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest

from driftloop import InvalidRequestError, NotReadyError, Run, resume_file
from driftloop import messages as m
from driftloop_server.core.errors import BadFileError, CannotProbeError
from driftloop_server.core.files import File
from driftloop_server.experiments.probes.transplant.experiment import choose_layers
from driftloop_server.experiments.probes.transplant.summary import decide, summarize
from driftloop_server.runs.reader import read_run
from pages import Page, report, rows_of
from processes import driftloop, json_from, to_json
from transplanting import (
    CASES,
    LAYERS,
    Carrying,
    count_findings,
    make_transplantable,
    score_families,
    written_families,
)

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))]


def summary_of(count=30, **traits):
    return summarize(score_families(Carrying(**traits), count), LAYERS)


def figure(summary, name):
    return next(each for each in summary.figures if each.name == name)


def covers(estimate, value):
    return estimate.low < value < estimate.high


def print_answer(code, prompt):
    """Returns what Python's console shows for the prompt's call, past what the prompt has."""
    call, begun = prompt.removeprefix(">>> ").split("\n")
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        exec(code, scope := {})
        exec(compile(call, "call", "single"), scope)
    return shown.getvalue().removeprefix(begun)


@pytest.mark.parametrize("seed", SEEDS)
def test_families_have_true_answers_that_no_donor_gives_away(seed):
    families = written_families(seed)
    names = [name for family in families for name in family.operations]
    assert len(set(names)) == len(names) >= 120
    for family in families:
        donated = {answer[0] for call in family.donor_calls for answer in call.answers}
        for receiver in family.receivers:
            assert len(set(receiver.answers)) == 4
            assert donated.isdisjoint(answer[0] for answer in receiver.answers)
        for number, donor in enumerate(family.donors):
            for call in (*family.donor_calls, *family.receivers) if donor.source == "code" else ():
                assert print_answer(donor.function, call.prompt) == call.answers[number % 4]
            if donor.source == "scrambled":
                assert "return" not in donor.function


def test_each_form_meets_each_register_about_as_often():
    met = Counter(
        (text.style, code.style)
        for family in written_families(0)[:18]
        for text in family.donors[0:8:4]
        for code in family.donors[8:16:4]
    )
    assert (len(met), set(met.values())) == (12, {6})


def test_layers_are_spaced_and_never_the_last():
    assert choose_layers(24) == [7, 10, 12, 14, 17, 19, 22]
    assert (choose_layers(2), choose_layers(4, every_layer=True)) == ([1], [1, 2, 3])
    with pytest.raises(CannotProbeError, match="two layers"):
        choose_layers(1)


def test_a_misreader_is_found_at_the_layer_that_carries_most():
    summary = summary_of(misreads=0.4, peaks=(10, 10))
    assert summary.verdict.finding == m.FINDING_SUPPORTS
    assert "text leads by at least" in summary.verdict.reason
    picked = figure(summary, "transplant_gap").picked_layers
    assert (picked[0], picked[-1]) == (14, 10)  # the first has no family before it
    text = figure(summary, "transplant_from_text")
    assert max(zip((point.value for point in text.by_layer), text.layers, strict=True))[1] == 10
    assert covers(text.baselines["shuffled_donors"], 0.25)
    assert covers(summary.metrics["transplant_from_scrambled"], 0.25)


def test_a_liking_that_all_code_shares_is_no_loss():
    summary = summary_of(code_liking=15)
    assert summary.verdict.finding == m.FINDING_CONTRADICTS
    assert summary.metrics["transplant_gap"].value == pytest.approx(
        summary_of().metrics["transplant_gap"].value, abs=0.002
    )


def test_a_state_that_carries_only_the_donors_answer_scores_chance():
    summary = summary_of(text=0, code=0, own_answer=10)
    assert covers(summary.metrics["transplant_from_text"], 0.25)
    assert "does not clearly beat chance" in summary.verdict.reason


@pytest.mark.parametrize(
    ("traits", "obstacle"),
    [
        ({"scrambled": 2.5}, "even scrambled code shows no clear deficit"),
        ({"code": 0, "count": 14}, "at least 60 operations"),
    ],
)
def test_a_failed_control_withdraws_the_finding(traits, obstacle):
    verdict = summary_of(**traits).verdict
    assert verdict.finding == m.FINDING_INCONCLUSIVE
    assert "text leads by at most" in verdict.reason
    assert obstacle in verdict.reason


def test_equal_skill_at_different_depths_gives_neither_source_a_lead():
    models = (Carrying(peaks=(14, 10), study=study) for study in range(6))
    reasons = [decide(score_families(model), LAYERS)[1] for model in models]
    assert all("text leads by at most" in reason for reason in reasons)
    assert any("each pick their own layer" in reason for reason in reasons)


def test_the_parts_show_a_weak_form_and_a_loss_that_is_only_length():
    by_form = figure(summary_of(weak_form="loop"), "transplant_gap").by_form
    assert {form for form, gap in by_form.items() if gap.low > 0.2} == {"loop"}
    assert {gap.count for gap in by_form.values()} == {60}
    by_length = figure(summary_of(longest=14), "transplant_gap").by_length
    assert by_length["shorter"].high < -0.3
    assert by_length["longer"].value > by_length["alike"].value > by_length["shorter"].high


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "right", "wrong"),
    [
        ("strong, equal skill", "contradicts", "supports"),
        ("strong, misreads 20%", "supports", "contradicts"),
    ],
)
def test_calibration(case, right, wrong):
    found = count_findings(CASES[case], 100)
    assert found[right] >= 80
    assert found[wrong] <= 5


def ask(**fields):
    return m.RunProbeRequest(**{"probes": ["transplant"], "limit": 15, **fields})


@pytest.fixture
def transplanted(client, model, tmp_path):
    make_transplantable(model, Carrying(code=0))
    events = list(client.run_probe(ask()))
    (path := tmp_path / "run.jsonl").write_text("\n".join(map(to_json, events)))
    return path, events


def test_a_back_end_that_only_generates_says_so(client):
    with pytest.raises(NotReadyError, match="no hidden states") as refusal:
        next(client.run_probe(ask()))
    assert refusal.value.reason == "CANNOT_PROBE"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"limit": 0}, "`limit`"),
        ({"limit": 10**9}, "probe_items"),
        ({"operations": 2}, "one operation"),
        ({"probes": ["transplant", "answer"]}, "alone"),
        ({"probes": [], "every_layer": True}, "only for"),
    ],
)
def test_bad_requests(client, fields, message):
    with pytest.raises(InvalidRequestError, match=message):
        next(client.run_probe(ask(**fields)))


def test_the_page_and_the_tables_agree_with_the_summary(transplanted, tmp_path):
    path, events = transplanted
    summary = events[-1].summary
    report(path, "--out", tmp_path / "p", "--csv", tmp_path / "c", "--metrics-csv", tmp_path / "m")
    page = Page(tmp_path / "p")
    for shown in (*summary.metrics, summary.verdict.reason, "shuffled donors", "loop", "terse"):
        assert shown in page.text
    assert [tag for tag, _ in page.tags].count("img") == 1
    rows = {tuple(row.values())[1:5]: row["value"] for row in rows_of(tmp_path / "m")}
    gap = figure(summary, "transplant_gap")
    assert float(rows["transplant_gap", "", "", "form=loop"]) == gap.by_form["loop"].value
    assert float(rows["transplant_gap", "", "18", ""]) == gap.by_layer[-1].value
    scores = {"True": [], "False": []}
    for row in rows_of(tmp_path / "c"):
        if (row["picked"], row["source"]) == ("True", "text"):
            scores[row["right"]].append(float(row["log_probability"]))
    assert fmean(scores["True"]) > fmean(scores["False"]) + 1


def test_a_finding_is_still_there_when_its_file_is_read(client, model):
    make_transplantable(model, Carrying(code=0))
    events = list(client.run_probe(ask(limit=60)))
    run = read_run(File("run.jsonl", "\n".join(map(to_json, events)).encode()))
    assert run.summary == events[-1].summary
    assert run.summary.verdict.finding == m.FINDING_SUPPORTS


def test_it_resumes_without_reading_a_family_twice(client, model, transplanted):
    _, whole = transplanted
    transplant, calls = model.transplant, []

    async def noting(*arguments):
        calls.append(arguments)
        return await transplant(*arguments)

    model.transplant = noting
    first, *rest = client.run_probe(ask(resume=resume_file(whole[:3])))
    assert (first.started.resumed, rest, len(calls)) == (True, whole[3:], 2)
    with pytest.raises(InvalidRequestError, match="`transplant_layers`"):
        next(client.run_probe(ask(every_layer=True, resume=resume_file(whole))))
    del whole[1].transplanted.donors[-1]
    with pytest.raises(InvalidRequestError, match="has been changed"):
        list(client.run_probe(ask(resume=resume_file(whole[:3]))))


def test_a_damaged_run_file_names_its_line(transplanted):
    path, _ = transplanted
    lines = path.read_text().splitlines()
    damaged = json.loads(lines[1])
    damaged["transplanted"]["donors"][3]["log_probabilities"].pop()
    for changed, message in (
        ([lines[0], json.dumps(damaged), *lines[2:]], "line 2: the family's scores"),
        ([*lines[:2], *lines[1:]], "line 3: family 0 comes in place of 1"),
        ([*lines[:4], lines[5]], "has 3 of its 4 families"),
    ):
        with pytest.raises(BadFileError, match=message):
            read_run(File("run.jsonl", "\n".join(changed).encode()))


def test_the_command_estimates_and_finishes_a_run_that_was_cut_short(server, transplanted):
    path, events = transplanted
    command = "probe", "--probe=transplant", "--server", server.address
    assert 40_000 < json_from(*command, "--dry-run", cwd=path.parent)["prompt_tokens"] < 60_000
    path.write_text("\n".join(path.read_text().splitlines()[:4])[:-20])
    report(path)
    assert "(partial)" in Page(path.with_suffix(".html")).text
    assert "transplant_gap" in driftloop(*command, "--limit=15", "--resume", path).stdout
    assert Run.load(path).events == events


def test_every_layer(client, model):
    make_transplantable(model, replace(Carrying(), peaks=(3, 3)))
    *_, last = client.run_probe(ask(limit=24, every_layer=True))
    gap = figure(last.summary, "transplant_gap")
    assert (gap.layers, gap.picked_layers[-1] < 5) == (list(range(1, 20)), True)
