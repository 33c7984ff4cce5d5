"""The verdict's questions, over gRPC and from the command line."""

import gzip
import json
import re
from collections import Counter

import pytest

from doubling import DECAY, DOUBLE, of_kind, request, task
from driftloop import DriftloopError
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop_server.core.backend import Reply
from driftloop_server.core.errors import PromptTooLongError, WithheldReplyError
from driftloop_server.core.files import File
from driftloop_server.core.language import Masking
from driftloop_server.languages import language_named
from driftloop_server.runs.reader import read_run
from driftloop_server.tasks.generator.composing import DIFFICULTIES
from driftloop_server.tasks.generator.drawing import graded_tasks
from driftloop_server.tasks.generator.splits import Split
from folders import ROOT
from pages import Page, report, rows_of
from processes import driftloop, error_from, json_from

STORED = ROOT / "tests/stored/version_1/cycle.jsonl.gz"
QUESTION = re.compile(r"(?s)\n\n(?:```\n)?(.*?)(?:\n```)?\n\nReply .*What does `(.*)` return")
GENERATED = "--generate", 24, "--difficulty", 2, "--cycles", 1, "--start", "code", "--no-cache"


def answer_from(model, texts=(), programs=()):
    """Makes the model right from the texts of some tasks and from the programs of others."""
    known = {}
    for source, tasks in (("text", texts), ("code", programs)):
        for each in tasks:
            shown = getattr(language_named("python").mask_task(each, Masking.FUNCTIONS), source)
            known |= {(shown, f"func({test.input})"): test.output for test in each.tests}

    async def generate(prompt, sampling, on_text=None):
        model.calls.append((prompt, sampling))
        asked = QUESTION.search(prompt.message)
        return Reply(known.get(asked.groups(), "-999") if asked else "\n    return 0")

    model.generate = generate


@pytest.fixture
def flags(server):
    return "--server", server.address


def test_only_the_source_differs_between_the_prompts_of_a_call(client, model, other_model):
    model.script, other_model.script = DECAY | {"": " 0"}, {"n * 2\n\nReply": "1554", "": "6"}
    shown = task(text="This function doubles n\n>>> double(2)\n4")
    events = list(client.run_study(request([shown], controls=True, describer="other")))
    asked = of_kind(events, "prediction")
    assert of_kind(events, "task")[0].asked_tests == [2, 3]  # 0 gives itself, and 2 is shown
    assert {(each.call, each.source) for each in asked if each.status == m.STATUS_PASSED} == {
        ("func(3)", m.SOURCE_TEXT),
        ("func(3)", m.SOURCE_NOTHING),
        ("func(777)", m.SOURCE_CODE),
    }
    sources = "This function doubles n", "def func(n):\n    return n * 2", ""
    prompts = [
        each.generation.prompt for each in sorted(asked, key=lambda e: e.source) if each.test == 2
    ]
    frames = {
        (p.message.replace(shown, "", 1), p.prefill)
        for p, shown in zip(prompts, sources, strict=True)
    }
    assert len(frames) == 1
    assert not any("What does" in prompt.message for prompt, _ in model.calls)


def test_examples_are_kept_for_pass_at_1_and_removed_against_a_description(client, model):
    model.script = {
        "What does": "0",
        ">>>": "\n    return n * 2",
        "```": " twins n",
        "": "\n    return 0",
    }
    shown = task(text="This function doubles n\n>>> double(2)\n4")
    metrics = list(client.run_study(request([shown], controls=True)))[-1].summary.metrics
    names = "pass_at_1", "pass_without_examples", "description_gap"
    assert [metrics[name].value for name in names] == [1, 0, 0]
    [warning] = list(client.run_study(request([shown])))[-1].summary.warnings
    assert "worked examples" in warning


def test_the_ask_prompt_can_be_replaced_and_must_hold_the_function_and_the_call(client, model):
    model.script = {"func(3)?": "6", "?": "None", **DECAY}
    study = request(prompts={"ask": {"message": "$function $call?"}})
    study.questions = True
    metrics = list(client.run_study(study))[-1].summary.metrics
    assert metrics["right_from_code"].value == pytest.approx(1 / 3)
    with pytest.raises(DriftloopError, match=r"the ask prompt must hold \$call"):
        list(client.run_study(request(prompts={"ask": {"message": "$function"}})))


def test_half_the_tasks_are_asked_in_prose_unless_ask_alone_is_replaced(client, model):
    def study(**prompts):
        model.calls = []
        asking = m.RunStudyRequest(
            task_set={"generate": {"count": 12, "difficulty": 1}},
            options={"no_cache": True, "prompts": prompts},
            only_questions=True,
        )
        return list(client.run_study(asking))

    answer_from(model, *[graded_tasks(12, 0, 1)] * 2)
    events = study()
    summary, asked = events[-1].summary, of_kind(events, "prediction")
    assert len(model.calls) == len(asked)
    assert [summary.metrics[f"right_from_{each}"].value for each in ("text", "code")] == [1, 1]
    assert summary.metrics["right_from_nothing"].count == 4
    frames = {(each.task_id, "```" in each.generation.prompt.message) for each in asked}
    assert len(frames) == 12
    counts = Counter("console" if is_fenced else "prose" for _, is_fenced in frames)
    assert {name: gap.count for name, gap in summary.gap_by_frame.items()} == counts
    assert len(counts) == 2
    assert not study(ask={"message": "Mine: $function $call"})[-1].summary.gap_by_frame
    assert all(prompt.message.startswith("Mine") for prompt, _ in model.calls)


@pytest.mark.parametrize(
    ("cut", "limit", "factor"),
    [
        (Reply("[", truncated=True, tokens=5), "max_tokens", 4),
        (Reply("0", reasoning="Hm", tokens=5, reasoning_closed=True), "max_thinking_tokens", 2),
    ],
)
def test_a_cut_answer_is_asked_again_with_more_room(model, record, client, cut, limit, factor):
    rooms = []

    async def with_room(sampling):
        rooms.append(getattr(sampling, limit))
        return "6" if rooms[-1] > min(rooms) else cut

    model.script = {"func(3)": with_room, "": cut}
    (study := request()).only_questions = True
    path = record("run.jsonl", study)
    assert set(rooms) == {min(rooms), factor * min(rooms)}
    file = m.File(name="run.jsonl", content=path.read_bytes())
    summary = list(client.score_chains(m.ScoreChainsRequest(file=file)))[-1].summary
    assert summary.metrics["right_from_code"].value == pytest.approx(1 / 3)
    assert summary.metrics["unanswered_from_code"].value == pytest.approx(2 / 3)
    assert summary.usage.requests == len(model.calls) == 2 * 6 + 1  # a guess gets one try
    assert f"Raise --{limit.replace('_', '-')}" in summary.warnings[0]
    model.calls = []
    study.resume.CopyFrom(file)
    assert list(client.run_study(study))[-1].summary.usage == summary.usage
    assert not model.calls


def test_a_cut_answer_stands_if_the_context_has_no_more_room(client, model):
    async def cramped(sampling):
        if sampling.max_tokens > 128:
            raise PromptTooLongError("no room")
        return Reply("", truncated=True)

    model.script = {"": cramped}
    (study := request()).only_questions = True
    statuses = {each.status for each in of_kind(list(client.run_study(study)), "prediction")}
    assert statuses == {m.STATUS_TRUNCATED}


def test_a_run_that_began_in_one_frame_goes_on_in_it(client, model):
    model.script = {"": "6"}
    study = request(
        [
            task(id=f"task {n}", code=f"def double(n):\n    return n * 2 + {n} - {n}")
            for n in range(6)
        ]
    )
    study.only_questions = True
    started = next(iter(client.run_study(study)))
    started.started.asks_in_prose = False
    started.started.prompts.ClearField("ask_in_prose")
    study.resume.content = json.dumps(message_to_dict(started)).encode()
    asked = of_kind(list(client.run_study(study)), "prediction")
    assert len({each.task_id for each in asked}) == 6
    # The exchange before the call keeps a base model from closing the fence.
    opening = "```python\n>>> func.__name__\n'func'\n>>> func("
    assert all(each.generation.prompt.prefill.startswith(opening) for each in asked)


def test_a_withheld_answer_is_not_wrong_and_resuming_asks_only_for_it(model, record, client):
    async def withheld(_):
        raise WithheldReplyError("filtered")

    model.script = {"func(3)": "6", "What does": "0", **DECAY}
    model.script = {
        "n * 2\n\nReply with a Python literal alone. What does `func(3)": withheld
    } | model.script
    (study := request()).questions = True
    path = record("run.jsonl", study)
    summary = json.loads(path.read_text().splitlines()[-1])["summary"]
    assert (
        summary["metrics"]["reading_gap"]["value"]
        == summary["metrics"]["right_from_text"]["value"]
        == 0
    )
    assert "1 of 7 questions ended in an error" in summary["warnings"][0]
    model.script, model.calls = {"": "6"}, []
    study.resume.CopyFrom(m.File(name="run.jsonl", content=path.read_bytes()))
    events = list(client.run_study(study))
    assert (len(model.calls), len(of_kind(events, "prediction"))) == (1, 1)
    assert events[-1].summary.metrics["right_from_code"].value == pytest.approx(1 / 3)


@pytest.mark.thorough
def test_a_verdict_is_shown_scored_again_resumed_compared_and_reported(model, flags, tmp_path):
    tasks, run, other = graded_tasks(24, 0, 2), tmp_path / "run.jsonl", tmp_path / "other.jsonl"
    answer_from(model, tasks[:20], tasks[:4])
    shown = driftloop("run", *GENERATED, "--questions", "--out", run, *flags).stdout
    assert re.search(r"reading_gap +0.67 \[", shown)
    assert "from text? Yes" in shown
    assert len(re.findall(r"\d \[-?\d", shown)) <= 8
    everything = driftloop("score", run, "--all-metrics", *flags).stdout
    assert all(name in everything for name in ("tree_equality", "comprehension", "From code"))
    lines = run.read_text().splitlines()
    summary = json.loads(lines[-1])["summary"]
    assert json_from("score", run, *flags) == summary
    assert [gap["count"] for gap in summary["gap_by_form"].values()] == [6] * 4

    other.write_text("\n".join(kept := lines[: len(lines) // 2]))
    assert json_from("score", other, *flags)["verdict"]["finding"] == "FINDING_INCONCLUSIVE"
    asked, model.calls = len(model.calls), []
    assert json_from("run", *GENERATED, "--questions", "--resume", other, *flags) == summary
    assert len(model.calls) == asked - sum('"generation"' in line for line in kept)
    assert json_from("run", "--resume", other, *flags) == summary
    assert "`cycles` is 1" in error_from("run", "--cycles", 2, "--resume", other, *flags)

    answer_from(model, tasks[:20], tasks[:20])
    even = json_from("run", *GENERATED, "--questions", "--out", other, "--force", *flags)
    assert even["verdict"]["finding"] == "FINDING_CONTRADICTS"
    compared = json_from("compare", run, other, "--metric", "reading_gap", *flags)
    assert compared["outcome"] == "OUTCOME_BETTER"

    answer_from(model)
    json_from("run", *GENERATED, "--questions", "--out", other, "--force", *flags)
    broken = json.loads(
        driftloop("compare", run, other, "--metric=reading_gap", "--json", *flags).stdout
    )
    assert (broken["outcome"], "right_from_text goes" in broken["reason"]) == (
        "OUTCOME_WORSE",
        True,
    )

    report(run, "--out", tmp_path / "page.html", "--csv", tmp_path / "steps.csv")
    text = Page(tmp_path / "page.html").text
    order = (
        "Yes: the run supports",
        "The evidence",
        "48 calls got a right answer from the text alone",
        "-999",
    )
    assert [*map(text.index, order)] == sorted(map(text.index, order))
    rows = Counter(row["source"] for row in rows_of(tmp_path / "steps.csv") if row["call"])
    assert rows == {"text": 72, "code": 72, "nothing": 8}


def piloted(level):
    return graded_tasks(16, 0, level, split=Split.PILOT)


def study_with_a_pilot():
    return m.RunStudyRequest(
        task_set={"generate": {"count": 2, "pilot": True}}, options={"cycles": 1, "no_cache": True}
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("known_at_2", "chosen"), [(2, 1), (9, 2)], ids=["lucky", "clearly easier"]
)
def test_a_model_near_the_floor_gets_the_easiest_tasks(client, model, known_at_2, chosen):
    answer_from(model, [*piloted(1)[:1], *piloted(2)[:known_at_2]])
    pilot = next(iter(client.run_study(study_with_a_pilot()))).started.pilot
    assert pilot.right_from_text[2].value > pilot.right_from_text[1].value
    assert pilot.difficulty == chosen


@pytest.mark.thorough
def test_a_pilot_stops_where_the_model_is_off_floor_and_ceiling(client, model):
    answer_from(model, [*piloted(1), *piloted(2), *piloted(3), *piloted(4)[:9]])
    study = study_with_a_pilot()
    started, *rest = client.run_study(study)
    checked = next(event for event in rest if event.HasField("task"))
    assert started.started.pilot.difficulty == 4
    assert len(started.started.pilot.right_from_text) < len(DIFFICULTIES) / 2
    assert checked.task.task.id.startswith("generated/d4/")
    model.calls = []
    study.resume.content = json.dumps(message_to_dict(started)).encode()
    assert next(iter(client.run_study(study))).started.pilot == started.started.pilot
    assert not any("What does" in prompt.message for prompt, _ in model.calls)
    started.started.ClearField("pilot")
    study.resume.content = json.dumps(message_to_dict(started)).encode()
    with pytest.raises(DriftloopError, match="had no pilot"):
        list(client.run_study(study))


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        ({"difficulty": 11}, "from 1 to 10"),
        ({"difficulty": 0}, "from 1 to 10"),
        ({"difficulty": 1, "operations": 2}, "only one of"),
        ({"difficulty": 1, "form": "recursive"}, "`form` must be one of loop"),
        ({"register": "prose"}, "go with a `difficulty`"),
        ({"split": "pilot"}, "training, held_out"),
        ({"pilot": True}, "only a study"),
    ],
)
def test_bad_settings_of_the_generator_are_named(client, generate, message):
    with pytest.raises(DriftloopError, match=message):
        list(client.list_tasks(m.ListTasksRequest(task_set={"generate": {"count": 1, **generate}})))


def test_a_dry_run_counts_the_questions(client):
    (asking := request([DOUBLE])).questions = True
    assert client.estimate_study(asking).requests - client.estimate_study(request()).requests == 7


@pytest.mark.parametrize("damage", ["drop", "repeat"])
def test_a_file_that_lacks_or_repeats_an_answer_is_refused(model, record, damage, flags):
    model.script = {"What does": "6", **DECAY}
    (study := request()).questions = True
    lines = (path := record("run.jsonl", study)).read_text().splitlines()
    at = next(n for n, line in enumerate(lines) if line.startswith('{"prediction"'))
    lines[at : at + 1] = [lines[at]] * 2 * (damage == "repeat")
    path.write_text("\n".join(lines))
    assert re.search(
        "lacks an answer|answered on an earlier line", error_from("score", path, *flags)
    )


@pytest.mark.thorough
def test_an_older_run_file_gets_no_verdict(flags, tmp_path):
    verdict = json_from("score", STORED, *flags)["verdict"]
    assert verdict["finding"] == "FINDING_INCONCLUSIVE"
    assert "none of the questions" in verdict["reason"]
    claimed = gzip.decompress(STORED.read_bytes()).replace(b"_INCONCLUSIVE", b"_SUPPORTS")
    (path := tmp_path / "old.jsonl").write_bytes(claimed)
    report(path)
    text = Page(path.with_suffix(".html")).text
    assert "kept their behaviour" in text
    assert "supports" not in text.lower()
    assert '"supports", by an earlier rule' in read_run(File("old", path)).summary.verdict.reason


def test_a_finding_of_the_rule_with_a_diagnosis_is_withdrawn():
    stored = gzip.decompress((ROOT / "tests/stored/fc12c78/cycle.jsonl.gz").read_bytes())
    claimed = stored.replace(b"_INCONCLUSIVE", b"_CONTRADICTS").replace(
        b'"diagnosis_reason": ""', b'"diagnosis_reason": "It reads code."'
    )
    verdict = read_run(File("old", claimed)).summary.verdict
    assert verdict.finding == m.FINDING_INCONCLUSIVE
    assert re.search('"contradicts", by an earlier rule.*It reads code.*score', verdict.reason)
