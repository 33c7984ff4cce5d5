"""A sweep takes looks until it knows, and can be stopped and continued at any of them."""

import json
import re
import time
from collections import Counter
from contextlib import closing

import pytest

import endpoints
from doubling import of_kind, request, task
from driftloop import Client, InvalidRequestError, resumption
from driftloop import messages as m
from driftloop_server.cli import report_files
from driftloop_server.core.settings import Settings
from driftloop_server.experiments.sweep import plan
from driftloop_server.stats import rule
from dropping import Relay, blocking, typescript
from hosted import answering, events_in, times_paid
from in_process import in_process
from pages import Page
from processes import driftloop, json_from, write_lines

TASKS = [
    task(id=str(n), text=f"This doubles n, take {n}", tests=[{"input": "3"}]) for n in range(40)
]
MODELS = "base", "good", "bad", "last"
# With four looks of 8 tasks, a candidate passes at the second and is worse at the first.
MARGIN = 0.3


def respond(fields):
    if fields["model"] == "bad":
        return endpoints.completion("```python\ndef func(n):\n    return 0\n```")
    return answering(fields)


@pytest.fixture(autouse=True)
def short_looks(monkeypatch, request):
    monkeypatch.setattr(rule, "TASKS_A_LOOK", 8)
    monkeypatch.setattr(rule, "MOST_TASKS", 32)
    if "page" not in request.node.name:  # drawing it takes most of the time
        monkeypatch.setattr(report_files, "write_page", lambda *_: None)


@pytest.fixture(scope="module")
def serving():
    with (
        endpoints.serving(respond) as seen,
        in_process(Settings(models=[f"{name}={seen.url}" for name in MODELS])) as server,
    ):
        yield seen, server.address


@pytest.fixture
def seen(serving):
    seen, _ = serving
    seen.respond = respond
    seen.requests.clear()
    seen.answered.clear()
    return seen


@pytest.fixture
def sweep(serving, tmp_path):
    """Gives the command for these models. Each task takes three requests."""
    rows = [
        {"id": each.id, "text": each.text, "code": each.code, "entry_point": "double"}
        for each in TASKS
    ]
    tasks = write_lines(
        tmp_path / "tasks.jsonl", [row | {"tests": [{"input": "3"}]} for row in rows]
    )
    flags = "--server", serving[1], "--out", tmp_path / "out", "--margin", MARGIN
    study = "sweep", tasks, "--cycles=1", "--start=text", *flags
    return lambda *models: [*study, *(f"--model={name}" for name in models)]


def tasks_run(seen):
    return {name: n // 3 for name, n in Counter(each["model"] for each in seen.answered).items()}


def standings(summary):
    return [each["standing"].removeprefix("STANDING_") for each in summary["candidates"]]


def test_it_stops_at_the_first_candidate_that_is_worse_and_compare_and_the_page_agree(
    sweep, seen, tmp_path
):
    finished = driftloop(*sweep(*MODELS), "--json")
    summary = json.loads(finished.stdout)
    assert (summary["recommendation"], summary["decided"]) == ("good", True)
    assert standings(summary) == ["WITHIN_MARGIN", "WORSE", "UNDECIDED"]
    assert [each["loss"]["count"] for each in summary["candidates"]] == [16, 8, 8]
    assert [tasks_run(seen)[name] for name in ("base", "good", "last")] == [16, 16, 8]
    assert "like those of tasks.jsonl" in summary["reason"]
    first, *_, second = (line for line in finished.stderr.splitlines() if " takes " in line)
    assert "8 tasks, for base, good, bad, last. It takes under a minute, if each" in first
    assert "Fewer than 9 tasks can certify nothing" in first
    assert second.startswith("So far, ship base: good loses at most 0.422; bad loses at most 1")

    files = sorted((tmp_path / "out").glob("*.jsonl"))
    [started] = of_kind(events := events_in(files[0]), "started")
    assert (started.looks, len(of_kind(events, "summary"))) == ([8, 16, 24, 32], 1)
    assert {each.task.id for each in of_kind(events, "task")} != set(map(str, range(16)))
    again = json.loads(driftloop("compare", *files, "--margin", MARGIN, "--json").stdout)
    for field in ("standing", "loss_at_most"):
        assert [each[field] for each in again["candidates"]] == [
            each[field] for each in summary["candidates"]
        ]
    pair = json_from("compare", *files[:2], "--margin", MARGIN)
    assert pair["loss_at_most"] == summary["candidates"][0]["loss_at_most"]
    assert "What should I ship?" in Page(tmp_path / "out" / "report.html").text


@pytest.mark.slow
def test_a_sweep_that_cannot_decide_ends_at_its_last_look_with_a_bound(sweep, seen):
    finished = driftloop(*sweep("base", "good"), "--margin", 0.05)
    assert finished.stdout.startswith("What should I ship? base, the baseline, on what is known")
    assert "good is undecided: it loses at most 0.128" in " ".join(finished.stdout.split())
    assert (finished.returncode, tasks_run(seen)) == (0, {"base": 32, "good": 32})


def test_a_baseline_with_nothing_to_lose_ends_the_sweep_at_its_first_look(sweep, seen):
    seen.respond = lambda fields: respond(fields | {"model": "bad"})
    summary = json_from(*sweep("base", "good"))
    assert (summary["recommendation"], summary["decided"]) == ("", False)
    assert (summary["candidates"][0]["loss"]["count"], "always fails" in summary["reason"]) == (
        8,
        True,
    )


@pytest.mark.thorough
@pytest.mark.parametrize("begun", [pytest.param(False, marks=pytest.mark.slow), True])
def test_all_tasks_runs_everything_and_keeps_the_looks_that_were_planned(
    sweep, seen, tmp_path, begun
):
    if begun:
        json_from(*sweep("base", "good"))
    summary = json_from(*sweep("base", "good"), "--all-tasks")
    assert tasks_run(seen) == {"base": 40, "good": 40}
    chance = 0.0125 if begun else 0.05
    assert summary["candidates"][0]["loss_at_most"] == pytest.approx(
        1 - chance ** (1 / 40), abs=1e-5
    )


@pytest.mark.thorough
def test_a_kill_in_any_look_loses_nothing_and_leaves_files_that_compare(sweep, seen, tmp_path):
    whole = json_from(*sweep("base", "good"))
    baseline, candidate = files = sorted((tmp_path / "out").glob("*.jsonl"))
    lines = candidate.read_bytes().splitlines(keepends=True)
    first_look = next(n for n, line in enumerate(lines) if line.startswith(b'{"look"'))
    for kept in (first_look - 9, first_look + 30):
        candidate.write_bytes(b"".join(lines[:kept]) + lines[kept][:9])
        compared = driftloop("compare", *files, "--margin", MARGIN, "--json")
        assert (compared.returncode, "did not finish" in compared.stderr) == (
            (1, True) if kept < first_look else (0, False)
        )
        seen.answered.clear()
        assert json_from(*sweep("base", "good")) == whole
        assert len(seen.answered) == sum(b'"generation"' in line for line in lines[kept:])
    # The baseline had begun a look that is then not needed.
    json_from(*sweep("base", "last"), "--margin", 0.2)
    baseline.write_bytes(b"".join(baseline.read_bytes().splitlines(keepends=True)[:-12]))
    assert json_from(*sweep("base", "good"))["recommendation"] == "good"
    assert json_from("compare", *files, "--margin", MARGIN)["outcome"] == "OUTCOME_EQUIVALENT"


@pytest.mark.thorough
def test_the_page_and_the_answer_after_a_stop_have_every_finished_look(sweep, seen, tmp_path):
    def stop_after(requests):
        """Each reply counts as 1,000 tokens, so the limit is one of requests."""
        return driftloop(*sweep("base", "good", "last"), f"--max-total-tokens={1000 * requests}")

    usage = {"prompt_tokens": 990, "completion_tokens": 10}
    seen.respond = lambda fields: endpoints.completion(endpoints.doubler(fields), usage=usage)
    stopped = stop_after(2 * 24 + 3)
    said = " ".join(stopped.stdout.split())
    assert (stopped.returncode, "sandboxes" in said) == (3, False)
    assert "good is undecided: it loses at most 0.422, and the margin is 0.3. last has not" in said
    files = sorted((tmp_path / "out").glob("*.jsonl"))
    assert standings(json_from("compare", *files, "--margin", MARGIN)) == ["UNDECIDED"] * 2
    assert "baseline, at 1.00" in stop_after(21 + 6).stdout
    text = " ".join(Page(tmp_path / "out" / "report.html").text.split())
    assert ("base was stopped during a look" in text, "Baseline · base" in text) == (True, True)


def test_a_candidate_cannot_pass_by_withholding_replies(sweep, seen):
    def withholding(fields):
        if fields["model"] == "good" and re.search(r"take \d*[05]\b", str(fields["messages"])):
            return endpoints.completion("", "content_filter")
        return respond(fields)

    seen.respond = withholding
    summary = json_from(*sweep("base", "good"), "--limit=11", "--margin=0.25")
    assert (summary["recommendation"], "met an error" in summary["reason"]) == ("", True)
    assert summary["candidates"][0]["loss_at_most"] > 0.5


@pytest.mark.thorough
def test_max_minutes_ends_in_an_answer_and_the_same_command_goes_on(sweep, seen):
    def slowly(fields):
        time.sleep(0.05)
        return respond(fields)

    seen.respond, command = slowly, [*sweep("base", "good"), "--max-minutes"]
    stopped = driftloop(*command, 0.0001)
    assert stopped.stdout.startswith("What should I ship? base, the baseline, on what is known")
    assert (stopped.returncode, "Stopped at --max-minutes" in stopped.stderr) == (0, True)
    assert "good has not been judged yet" in stopped.stdout
    summaries = [json_from(*command, 0.0001), json_from(*command, 10)]
    assert [(each["stopped"], each["recommendation"]) for each in summaries] == [
        (True, ""),
        (False, "good"),
    ]
    assert list(times_paid(seen).values()) == [1] * 2 * 16 * 3


@pytest.mark.thorough
@pytest.mark.parametrize("run", [blocking, pytest.param(typescript, marks=pytest.mark.slow)])
def test_a_stream_that_drops_in_a_later_look_goes_on(serving, seen, tmp_path, monkeypatch, run):
    def dropping(fields):
        if len(seen.requests) in (56, 86):
            relay.drop()
        return endpoints.completion(f"{endpoints.doubler(fields)}\nTry {len(seen.requests)}")

    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 0.01)
    study = request(TASKS, [m.MODALITY_TEXT], cycles=1)
    study.parallel = 1
    wanted = m.RunSweepRequest(study=study, models=MODELS[:2], margin=MARGIN, stream_progress=True)
    seen.respond = dropping
    with closing(relay := Relay(serving[1])):
        events = run(relay.address, wanted, tmp_path / "marker")
    assert [each.model.alias for each in of_kind(events, "started")] == ["base", "good"] * 2
    assert [each.task_count for each in of_kind(events, "summary")] == [8, 8, 16, 16]
    assert (len(of_kind(events, "step")), events[-1].sweep_summary.decided) == (2 * 16 * 4, True)
    assert len(seen.requests) <= 2 * 16 * 3 + 2 * 2


@pytest.mark.thorough
def test_without_tasks_it_generates_them_at_the_pilots_difficulty(serving, seen, monkeypatch):
    monkeypatch.setattr(plan, "MOST_TASKS", 16)
    with Client(serving[1]) as client:
        events = list(client.run_sweep(m.RunSweepRequest(models=MODELS[:2])))
    starts = [
        (each.cycles, each.pilot.difficulty, each.looks) for each in of_kind(events, "started")
    ]
    assert starts[:2] == [(2, 1, [8, 16])] * 2
    assert "generator's tasks at difficulty 1" in events[-1].sweep_summary.reason


@pytest.mark.parametrize("minutes", [0, float("nan")])
def test_a_time_that_is_none_is_refused(serving, seen, minutes):
    with Client(serving[1]) as client, pytest.raises(InvalidRequestError, match="max_minutes"):
        list(client.run_sweep(m.RunSweepRequest(max_minutes=minutes)))
    assert not seen.requests


def slipping(fields):
    """The candidate's first program is wrong for one task in five."""
    if fields["model"] == "good" and re.search(r"take \d*[05]\b", str(fields["messages"])):
        return respond(fields | {"model": "bad"})
    return respond(fields)


def test_later_looks_end_a_chain_at_its_first_failure_and_count_it_only_in_survival(
    sweep, seen, serving, tmp_path
):
    seen.respond = slipping
    command = [*sweep("base", "good"), "--start=both", "--margin=0.2"]
    short = json_from(*command)
    whole = json_from(*command, "--metric=drift_code", "--all-tasks", "--out", tmp_path / "whole")
    [candidate], files = short["candidates"], sorted((tmp_path / "out").glob("*.jsonl"))
    metrics, events = candidate["metrics"], events_in(files[1])
    assert metrics["survival"]["count"] > 8
    assert {metrics[name]["count"] for name in ("drift_code", "retention")} == {8}

    steps = Counter((step.task_id, step.start) for step in of_kind(events, "step"))
    later = [each for each in of_kind(events, "chain_finished") if each.route != m.ROUTE_CYCLE]
    assert {
        (steps[each.task_id, each.start], *each.passed, len(each.text_similarity)) for each in later
    } == {(2, False, 1), (4, True, True, 2), (3, True, True, 1)}

    # Whole cycles survive just the same, and pair with these.
    unstopped = sorted((tmp_path / "whole").glob("*.jsonl"))[1]
    assert whole["candidates"][0]["metrics"]["drift_code"]["count"] == 40
    paired = json_from("compare", files[1], unstopped)["metrics"]["survival"]["difference"]
    assert (paired["value"], paired["count"]) == (0, metrics["survival"]["count"])
    assert (
        json_from("score", files[1], "--server", serving[1])["metrics"].items() <= metrics.items()
    )


def test_the_page_shows_the_chains_that_flipped_in_later_looks(sweep, seen, tmp_path):
    seen.respond = slipping
    json_from(*sweep("base", "good"), "--margin=0.2")
    events = events_in(sorted((tmp_path / "out").glob("*.jsonl"))[1])
    lost = [each.route for each in of_kind(events, "chain_finished") if each.losses]
    assert m.ROUTE_UNTIL_FAILURE in lost
    text = Page(tmp_path / "out" / "report.html").text
    assert text.count("the first program now fails") == len(lost)

    # They also pair with the chains of a run that has whole cycles.
    json_from(*sweep("base", "good"), "--all-tasks", "--out", tmp_path / "whole")
    baseline = sorted((tmp_path / "whole").glob("*.jsonl"))[0]
    candidate = sorted((tmp_path / "out").glob("*.jsonl"))[1]
    driftloop("report", baseline, candidate, "--out", tmp_path / "mixed.html")
    assert Page(tmp_path / "mixed.html").text.count("the first program now fails") == len(lost)


def test_another_metric_gets_whole_cycles_and_cannot_go_on_from_those_that_stopped(sweep, seen):
    json_from(*sweep("base", "good"))
    refused = driftloop(*sweep("base", "good"), "--metric=retention")
    assert (refused.returncode, "only its first 8 tasks" in refused.stderr) == (1, True)
    summary = json_from(*sweep("base", "good"), "--metric=retention", "--force")
    assert summary["candidates"][0]["loss"]["count"] == 16


def test_a_sampled_chain_has_the_same_seeds_whether_or_not_it_stops(sweep, seen, tmp_path):
    def seeds(*flags):
        seen.answered.clear()
        json_from(*sweep("base", "good"), "--temperature=0.7", "--no-cache", *flags)
        return {each["seed"] for each in seen.answered}

    stopping = seeds()
    assert len(stopping) > 8 * 3
    assert stopping <= seeds("--all-tasks", "--out", tmp_path / "whole")


def test_a_candidate_that_joins_later_takes_its_baselines_route(sweep, seen, tmp_path):
    json_from(*sweep("base", "bad"), "--metric=retention")
    metrics = json_from(*sweep("base", "good"))["candidates"][0]["metrics"]
    assert metrics["flips"]["count"] == metrics["retention"]["count"] == 16


def test_score_reports_a_chain_that_had_stopped_at_a_program_which_now_passes(
    sweep, seen, serving, tmp_path
):
    seen.respond = slipping
    json_from(*sweep("base", "good"), "--margin=0.2")
    file = sorted((tmp_path / "out").glob("*.jsonl"))[1]
    stopped = [
        each
        for each in of_kind(events_in(file), "chain_finished")
        if each.route == m.ROUTE_UNTIL_FAILURE and each.losses
    ]
    file.write_text(file.read_text().replace("return 0", "return n + n"))
    assert stopped
    rescored = driftloop("score", file, "--server", serving[1], "--json")
    assert rescored.stdout.count("ends at a program that now passes") >= 1
