"""The table of losses in whole studies of scripted models, over gRPC."""

import re
import shutil
from dataclasses import replace

import pytest

from doubling import CODE, of_kind, request, task
from driftloop import InvalidRequestError
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from driftloop.tables import table_rows
from driftloop_server.core.backend import Reply
from pages import Page, report
from processes import driftloop, json_from, write_lines

CELLS = "write", "paraphrase", "rewrite", "describe"
NUMBERS = range(10, 40)
EVEN = NUMBERS[::2]
TESTS = [
    m.Test(input="2"),
    m.Test(input="5"),
    m.Test(input="0", facet="zero"),
    m.Test(input="-3", facet="negative"),
    m.Test(input="-4", facet="negative"),
]
WRONG, VAGUE = "\n    return None", " does something"


def tasks(numbers=NUMBERS):
    return [
        task(
            id=str(k), text=f"Raise it by {k}!", code=f"def double(n): return n + {k}", tests=TESTS
        )
        for k in numbers
    ]


def script(**changes):
    """Returns a flawless model's script. A change gives one step's replies by the task's number."""
    replies = {"What does": "0"}
    for k in NUMBERS:
        right = {
            "paraphrase": (f"by {k}!\n\nIn your own", f" lifts its argument with {k}!"),
            "describe": (f"n + {k}\n```\n\nSay", f" increases its argument with {k}!"),
            "rewrite": (f"n + {k}\n```\n\nWrite", f"\n    return sum([{k}, n])"),
            "write": (f"by {k}!", f"\n    return n + {k}"),
            "judge": (f"with {k}!", f"\n    return n + {k}"),
        }
        replies |= {key: changes.get(job, {}).get(k, reply) for job, (key, reply) in right.items()}
    return {"something\n\nIn your own": VAGUE, **replies, "": WRONG}


def on(numbers, reply):
    return dict.fromkeys(numbers, reply)


def only_losses(numbers=NUMBERS, **options):
    study = request(tasks(numbers), **options)
    study.only_losses = True
    return study


def summary_of(client, study):
    return list(client.run_study(study))[-1].summary


def cells(summary):
    return pytest.approx([getattr(summary.losses, name).loss.value for name in CELLS])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("changes", "losses", "finding", "reason"),
    [
        (
            {"rewrite": on(EVEN, WRONG), "describe": on(EVEN, VAGUE)},
            [0, 0, 0.5, 0.5],
            m.FINDING_SUPPORTS,
            "whatever is written",
        ),
        (
            {"paraphrase": on(NUMBERS[:12], VAGUE), "describe": on(NUMBERS[:9], VAGUE)},
            [0, 0.4, 0, 0.3],
            m.FINDING_CONTRADICTS,
            "writing text loses at least",
        ),
    ],
)
def test_a_planted_loss_is_found(client, model, changes, losses, finding, reason):
    model.script = script(**changes)
    summary = summary_of(client, only_losses())
    assert cells(summary) == losses
    write, paraphrase, rewrite, describe = losses
    effects = summary.losses.row_effect.value, summary.losses.column_effect.value
    row, column = rewrite + describe - write - paraphrase, paraphrase + describe - write - rewrite
    assert effects == pytest.approx((row / 2, column / 2))
    assert summary.losses_verdict.finding == finding
    assert reason in summary.losses_verdict.reason
    assert len(model.calls) == 7 * len(NUMBERS)


@pytest.mark.thorough
def test_a_model_that_copies_gets_no_finding(client, model):
    model.script = script(
        rewrite={k: f"\n    return n + {k}" for k in NUMBERS},
        paraphrase={k: f": Raise it by {k}!" for k in NUMBERS},
        describe=on(EVEN, VAGUE),
    )
    summary = summary_of(client, only_losses())
    assert (summary.losses.rewrite.copied, summary.losses.paraphrase.copied) == (1, 1)
    assert not summary.losses.rewrite.HasField("loss")
    assert not summary.losses.HasField("row_effect")
    assert summary.losses_verdict.finding == m.FINDING_INCONCLUSIVE
    assert "100% of the paraphrases were copies" in summary.losses_verdict.reason


@pytest.mark.thorough
def test_losses_after_reasoning_that_was_closed_at_its_limit_support_nothing(client, model):
    rewrite, describe = (Reply(text, reasoning_closed=True) for text in (WRONG, VAGUE))
    model.script = script(rewrite=on(EVEN, rewrite), describe=on(EVEN, describe))
    summary = summary_of(client, only_losses())
    assert (summary.losses.rewrite.unfinished, summary.losses.describe.unfinished) == (0.5, 0.5)
    assert summary.losses_verdict.finding == m.FINDING_INCONCLUSIVE


def test_a_right_description_that_fails_without_its_quote_shows_no_loss_in_reading(client, model):
    quoting = {k: f" takes a whole number and gives `n + {k}`, which is larger." for k in (10, 11)}
    sufficient = {12: " gives `n + 12`, so it increases its argument with 12!"}
    model.script = script(describe=quoting | sufficient)
    events = list(client.run_study(only_losses(range(10, 14))))
    assert sum(bool(event.step.with_quotes) for event in events) == 3
    assert not any(event.chain_finished.first_copy for event in events)
    cell = events[-1].summary.losses.describe
    assert (cell.copied, cell.loss.value, cell.loss.count) == (0.5, 0, 2)


MIXED = script(
    write={10: WRONG},
    rewrite={10: "\n    return sum([10, abs(n)])", 11: Reply("\n    return (", truncated=True)},
    describe={10: VAGUE, 11: VAGUE, 12: " is n + 12"},
)


@pytest.mark.parametrize("study", [only_losses(range(10, 14)), request(tasks(range(10, 14)))])
def test_facets_are_counted_and_the_controls_give_the_same_table(client, model, study):
    """Task 10 is unsolved and loses one facet of three, 11 is cut short, and 12 is copied."""
    model.script, study.controls = MIXED, not study.only_losses
    summary = summary_of(client, study)
    losses = summary.losses
    assert cells(summary) == [1 / 3, 0, 1 / 9, 1 / 2]
    assert [getattr(losses, name).loss.count for name in CELLS] == [3, 2, 3, 2]
    assert (losses.rewrite.unfinished, losses.rewrite.copied) == (0.25, 0)
    assert (losses.describe.unfinished, losses.describe.copied) == (0, 0.25)
    assert (losses.writer_solves.value, losses.signature_loss.value) == (0.75, 1)
    assert "the writer solves 3 tasks" in summary.losses_verdict.reason


def test_a_later_step_that_is_cut_short_leaves_the_first_one_counted(client, model):
    cut = Reply("\n    return (", truncated=True)
    model.script = {"None\n```\n\nWrite": cut} | script(rewrite={10: WRONG})
    rewrite = summary_of(client, request(tasks([10]), controls=True, cycles=1)).losses.rewrite
    assert (rewrite.loss.value, rewrite.unfinished) == (1, 0)


@pytest.mark.parametrize("controls", [False, True])
def test_the_writer_judges_the_texts_and_nothing_else(client, model, other_model, record, controls):
    model.script = script(write=on(NUMBERS, WRONG), judge=on(NUMBERS, WRONG), describe={11: VAGUE})
    other_model.script, other_model.prefills = script(write={10: WRONG}), False
    other_model.script = {
        key: f"```python\ndef func(n):{reply}\n```" for key, reply in other_model.script.items()
    }
    study = request(tasks([10, 11, 12]), controls=controls, writer="other", cycles=1)
    study.only_losses = not controls
    path = record("run", study)
    *events, last = client.score_chain_file(path, m.ScoreChainsRequest())
    assert events[0].started.writer.alias == "other"
    assert cells(last.summary) == [1, 0, 0, 0.5]
    assert last.summary.losses.writer_solves.value == pytest.approx(2 / 3)
    assert len(other_model.calls) == 4 * 3
    assert all("Complete this" in prompt.message for prompt, _ in other_model.calls)
    if controls:
        assert last.summary.metrics["paraphrase_correctness"].value == 0


@pytest.mark.thorough
def test_a_writer_that_ignores_the_text_gives_no_finding(client, model, other_model):
    same = [
        task(id=str(n), text="Raise it by 10!", code="def double(n): return n + 10")
        for n in NUMBERS
    ]
    model.script = script(write={10: WRONG}, describe={10: VAGUE})
    other_model.script = {"": "\n    return n + 10"}
    study = request(same, writer="other")
    study.only_losses = True
    summary = summary_of(client, study)
    assert summary.losses.describe.loss.value == summary.losses.signature_loss.value == 0
    assert summary.losses_verdict.finding == m.FINDING_INCONCLUSIVE
    assert "more than the signature does" in summary.losses_verdict.reason


def test_worked_examples_are_taken_out_and_repeats_are_averaged(client, model):
    answers = iter([WRONG, "\n    return sum([10, n])"])

    async def in_turn(_):
        return next(answers)

    model.script = script(rewrite={10: in_turn})
    study = only_losses([10], repeats=2, sampling=m.Sampling(temperature=1))
    study.task_set.tasks[0].text += "\n\n>>> double(2)\n12"
    summary = summary_of(client, study)
    assert not any(">>>" in prompt.message for prompt, _ in model.calls)
    assert (cells(summary), summary.losses.rewrite.loss.count) == ([0, 0, 0.5, 0], 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"masking": m.MASKING_NONE}, "Without masking"), ({"describer": "other"}, "two models")],
)
def test_some_settings_get_a_table_and_no_finding(client, model, other_model, options, reason):
    model.script = other_model.script = script()
    summary = summary_of(client, only_losses([10], **options))
    assert summary.losses.write.loss.count == 1
    assert reason in summary.losses_verdict.reason


def test_a_study_without_controls_has_no_table(client, model):
    model.script = script()
    summary = summary_of(client, request(tasks([10]), cycles=1))
    assert not summary.HasField("losses")
    assert not summary.HasField("losses_verdict")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"options": {"writer": "other"}}, "needs `controls` or `only_losses`"),
        ({"only_losses": True, "controls": True}, "runs no other chains"),
        ({"only_losses": True, "starts": [CODE]}, "runs no other chains"),
    ],
)
def test_requests_that_make_no_sense_are_refused(client, model, fields, message):
    with pytest.raises(InvalidRequestError, match=message):
        list(client.run_study(m.RunStudyRequest(**fields)))


def test_a_sweep_refuses_a_study_without_cycles(client, model, other_model):
    with pytest.raises(InvalidRequestError, match="compared on their cycles"):
        list(client.run_sweep(m.RunSweepRequest(study=only_losses([10]))))
    assert not model.calls


@pytest.mark.thorough
def test_the_command_shows_resumes_and_reports_the_table(server, model, other_model, tmp_path):
    model.script = other_model.script = MIXED
    file = write_lines(tmp_path / "tasks.jsonl", map(message_to_dict, tasks(range(10, 14))))
    run, served = tmp_path / "run.jsonl", ("--server", server.address)
    command = "run", file, "--only-losses", "--writer=other", "--no-cache", *served
    shown = driftloop(*command, "--out", run).stdout
    assert "rewrite   0.11 [" in shown
    assert "Do round trips lose more in reading code? Inconclusive." in shown
    whole = json_from("score", run, *served)["losses"]
    report(run)
    page = Page(run.with_suffix(".html")).text
    assert "judged by other" in page
    assert "No verdict" not in page
    assert re.search(r"describe\s*0.50 \[", page)

    shutil.copy(run, twin := tmp_path / "twin.jsonl")
    assert driftloop("report", run, twin, "--out", tmp_path / "both.html").returncode == 0
    assert Page(tmp_path / "both.html").text.count("a finding takes 20") == 2

    lines = run.read_text().splitlines(keepends=True)
    run.write_text("".join(lines[: len(lines) * 2 // 3]))
    assert json_from(*command, "--resume", run)["losses"] == whole

    run.write_text("".join(lines[:10]))
    other_model.provenance = replace(other_model.provenance, weights_sha256="4" * 64)
    assert "the writer is" in driftloop(*command, "--resume", run).stderr


def test_the_table_is_among_the_rows_of_estimates(client, model):
    model.script = MIXED
    events = list(client.run_study(only_losses(range(10, 14))))
    rows = {row["name"]: row["value"] for row in table_rows(events, "estimates")}
    assert (rows["describe_loss"], rows["writer_solves"]) == (0.5, 0.75)
    assert events[0].started.chains_per_task * 4 == len(of_kind(events, "chain_finished")) == 20
