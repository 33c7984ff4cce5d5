"""The whole experiment in one command, on scripted models and on a loopback endpoint."""

import json
import re
import shutil
from contextlib import closing

import pytest

import endpoints
from doubling import of_kind
from driftloop import DriftloopError, resumption
from driftloop import messages as m
from driftloop_server.cli import report_files
from driftloop_server.core.backend import Reply
from driftloop_server.core.language import Masking
from driftloop_server.core.settings import Settings
from driftloop_server.languages import language_named
from driftloop_server.tasks.generator.drawing import graded_tasks
from driftloop_server.tasks.generator.splits import Split
from dropping import Relay, blocking, typescript
from hosted import events_in, times_paid
from in_process import in_process
from pages import Page, report
from processes import driftloop, error_from, eventually, json_from
from transplanting import Carrying, make_transplantable

QUESTION = re.compile(r"(?s)\n\n(?:```\n)?(.*?)(?:\n```)?\n\nReply .*What does `(.*)` return")
PREDICTIONS = "behaviour", "representation", "cycle"
SMALL = "--limit", 4, "--difficulty", 1


def knowing(texts, programs):
    """Returns a function that predicts outputs from these tasks alone, and fails at all else."""
    known = {}
    for source, tasks in (("text", texts), ("code", programs)):
        for each in tasks:
            shown = getattr(language_named("python").mask_task(each, Masking.FUNCTIONS), source)
            known |= {(shown, f"func({test.input})"): test.output for test in each.tests}

    def reply(message):
        asked = QUESTION.search(message)
        return known.get(asked.groups(), "-999") if asked else "\n    return None"

    return reply


def script(model, texts=(), programs=()):
    reply = knowing(texts, programs)

    async def generate(prompt, sampling, on_text=None):
        model.calls.append((prompt, sampling))
        return Reply(reply(prompt.message), prompt_tokens=10, tokens=1)

    model.generate = generate


def carry(model, carrying):
    async def render(prompt, sampling):
        return prompt.message

    make_transplantable(model, carrying)
    model.render = render  # the pool takes a model with hidden states to have a chat template too


@pytest.fixture
def command(server, tmp_path):
    flags = "--server", server.address, "--no-cache", "--task-seed", 0
    return "verdict", *flags, "--out", tmp_path / "out"


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(report_files, "write_page", lambda *_: None)


@pytest.fixture
def seen():
    tasks = graded_tasks(8, 0, 1)
    reply = knowing(tasks[::2], tasks[::2])

    def respond(fields):
        return endpoints.completion(reply(fields["messages"][0]["content"]))

    with endpoints.serving(respond) as seen:
        yield seen


def looks_in(path):
    return [look.task_count for look in of_kind(events_in(path), "look")]


@pytest.mark.thorough
def test_it_ends_in_three_findings_stops_when_it_knows_and_resumes(model, command, tmp_path):
    tasks, piloted = graded_tasks(60, 0, 1), graded_tasks(16, 0, 1, split=Split.PILOT)
    script(model, [*tasks[::3], *tasks[1::3], *piloted[:10]])
    carry(model, Carrying(code=0.5))
    out, command = tmp_path / "out", (*command, "--limit", 60)
    shown = " ".join(driftloop(*command).stdout.split())
    assert re.search(
        r"Behaviour: supports the thesis\. On average .* text leads by at least [\d.]+ points\. "
        r"Representation: supports the thesis\. .* at least [\d.]+ points\. "
        r"Cycle: inconclusive\. .* the writer solves 0 tasks, and a finding takes 20\.",
        shown,
    )
    assert looks_in(out / "behaviour.jsonl") == [15]
    assert looks_in(out / "cycle.jsonl") == [15]
    assert all(each in Page(out / "report.html").text for each in ("Behaviour: supports", "layer"))

    model.calls, model.transplant = [], None
    whole = json_from(*command)
    assert (model.calls, whole["difficulty"], whole["finished"]) == ([], 1, True)
    assert whole["metrics"]["reading_gap"]["value"] == pytest.approx(2 / 3)
    scored = json_from("score", out / "behaviour.jsonl", *command[1:3])
    assert scored["verdict"] == whole["behaviour"]


@pytest.mark.usefixtures("no_page")
def test_an_open_result_gets_its_next_looks(client, model):
    tasks = graded_tasks(48, 0, 1)
    script(
        model, *[[task for n, task in enumerate(tasks) if n % 4 != skipped] for skipped in (0, 1)]
    )
    wanted = m.RunVerdictRequest(limit=48, difficulty=1, task_seed=0, no_cache=True)
    events = list(client.run_verdict(wanted))
    assert [look.task_count for look in of_kind(events, "look")] == [12, 24, 48, 12]
    first, *_, last = of_kind(events, "verdict_summary")
    assert "The next look, at 24 tasks" in first.behaviour.details[-1]
    assert (first.finished, last.finished, last.behaviour.obstacle) == (False, True, "tasks")
    assert last.behaviour.lead_at_most < first.behaviour.lead_at_most
    assert last.usage.requests == len(model.calls)


@pytest.mark.usefixtures("no_page")
def test_an_endpoint_is_paid_once_however_often_it_is_stopped(seen, tmp_path):
    with in_process(Settings(models=[f"it={seen.url}"], parallel=2)) as served:
        command = "verdict", "--server", served.address, "--out", tmp_path, *SMALL, "--json"
        tries = [driftloop(*command, "--max-total-tokens", 120)]
        while tries[-1].returncode == 3 and len(tries) < 20:
            with (tmp_path / "behaviour.jsonl").open("a") as file:
                file.write('{"prediction": {"task_')  # as a kill would leave it
            tries.append(driftloop(*command, "--max-total-tokens", 120))
    first, last = (json.loads(each.stdout) for each in (tries[0], tries[-1]))
    assert (first["stopped"], first["measured"], last["finished"]) == (True, [], True)
    assert "driftloop verdict" in tries[0].stderr
    assert last["representation"]["reason"].startswith("Representation cannot be measured")
    assert set(times_paid(seen).values()) == {1}
    assert last["usage"]["requests"] == len(seen.requests)


@pytest.mark.parametrize("run", [blocking, typescript])
def test_a_dropped_verdict_pays_only_for_what_was_in_flight(seen, tmp_path, monkeypatch, run):
    def dropping(fields):
        if (number := len(seen.requests)) == 10:  # in the cycle, after the questions
            eventually(lambda: marker.exists())
            relay.drop()
            eventually(lambda: len(seen.requests) > number)
        return respond(fields)

    monkeypatch.setattr(resumption, "_FIRST_PAUSE", 0.01)
    respond, seen.respond, marker = seen.respond, dropping, tmp_path / "index"
    with (
        in_process(Settings(models=[f"it={seen.url}"], parallel=1)) as served,
        closing(relay := Relay(served.address)),
    ):
        events = run(relay.address, m.RunVerdictRequest(limit=4, difficulty=1), marker)
    summaries = of_kind(events, "verdict_summary")
    assert [each.finished for each in summaries] == [False, False, True]
    assert 1 <= len(seen.requests) - summaries[-1].usage.requests <= 2


@pytest.mark.usefixtures("no_page")
def test_the_time_limit_also_stops_the_transplant(model, command, tmp_path):
    script(model)
    carry(model, Carrying())
    command = *command, "--limit", 12, "--difficulty", 1
    json_from(*command)
    (path := tmp_path / "out" / "representation.jsonl").unlink()
    stopped = json_from(*command, "--max-minutes", 1e-9)
    assert (stopped["out_of_time"], stopped["measured"]) == (True, ["behaviour"])
    assert len(of_kind(events_in(path), "transplanted")) == 2
    assert json_from(*command)["measured"] == list(PREDICTIONS)


@pytest.mark.usefixtures("no_page")
def test_a_folder_with_other_work_is_left_as_it_is(model, other_model, command, tmp_path):
    script(model)
    script(other_model)
    json_from(*command, *SMALL, "--writer", "other")
    out = tmp_path / "out"
    assert all("Write the" in prompt.message for prompt, _ in other_model.calls)
    assert events_in(out / "cycle.jsonl")[0].started.writer.alias == "other"
    before = {path: path.read_bytes() for path in out.iterdir()}
    for changed in ((), ("--writer", "other", "--limit", 8), ("--model", "other")):
        assert "holds a verdict with other settings" in error_from(*command, *SMALL, *changed)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    (out / "cycle.jsonl").write_text("my notes\n")
    assert "holds other work" in error_from(*command, *SMALL)
    assert json_from(*command, *SMALL, "--force")["finished"]


@pytest.mark.thorough
def test_a_report_sets_the_verdicts_of_several_models_side_by_side(
    model, other_model, server, tmp_path, monkeypatch
):
    tasks = graded_tasks(4, 0, 1)
    script(model, texts=tasks)
    script(other_model, programs=tasks)
    carry(model, Carrying(code=0))
    with monkeypatch.context() as patch:
        patch.setattr(report_files, "write_page", lambda *_: None)
        flags = "--server", server.address, "--task-seed", 0, *SMALL
        found = [
            json_from("verdict", *flags, "--model", name, "--out", tmp_path / name)
            for name in ("scripted", "other")
        ]
    files, page = sorted(tmp_path.glob("*/*.jsonl")), tmp_path / "all.html"
    monkeypatch.setattr("driftloop_server.present.page.report.MAX_RUNS", 3)
    report(*files, "--out", page)
    reasons = [each[name]["reason"] for each in found for name in each["measured"]]
    assert len(reasons) == len(files) == 5
    assert all(reason in Page(page).text for reason in reasons)
    assert [tag for tag, _ in Page(page).tags].count("img") == 1
    assert "only questions, greedy, difficulty 1, seed 0" in Page(page).text

    # A run that was killed in a later look has no summary, and must not be given a finding.
    cut = tmp_path / "scripted" / "behaviour.jsonl"
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[:-1]))
    report(*files, "--out", page, "--force")
    assert Page(page).text.count("Behaviour: not finished.") == 1
    assert Page(page).text.count("Behaviour: ") == 2

    # Of two runs for one prediction, neither may silently stand for the model.
    again = shutil.copy(files[0], tmp_path / "again.jsonl")
    assert "up to 3 runs" in driftloop("report", *files, again, "--out", page, "--force").stderr


def test_a_dry_run_counts_every_look_and_asks_nothing(model, command):
    estimate = json_from(*command, *SMALL, "--dry-run")
    assert (estimate["requests"], model.calls) == (4 * 6 + 2 + 4 * 7, [])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"limit": 3}, "at least 4"),
        ({"limit": 10**6, "difficulty": 1}, "the number of tasks"),
        ({"difficulty": 0}, "from 1 to 10"),
        ({"max_minutes": 0}, "above 0"),
        ({"writer": "nobody", "limit": 4}, "no model 'nobody'"),
        ({"earlier_runs": [{}] * 4}, "more files"),
    ],
)
def test_a_bad_request_is_refused_before_any_reply(client, model, fields, message):
    with pytest.raises(DriftloopError, match=message):
        list(client.run_verdict(m.RunVerdictRequest(**fields)))
    assert not model.calls
