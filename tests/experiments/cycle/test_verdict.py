"""What the verdict on behaviour adds to the rule: its conditions on tasks, and its words."""

from dataclasses import replace

import pytest

from driftloop_server.experiments.cycle.evidence import gather_evidence
from driftloop_server.experiments.cycle.metrics import TaskResult
from driftloop_server.experiments.cycle.predictions import Status
from driftloop_server.experiments.cycle.verdict import decide_verdict
from driftloop_server.runs.ids import QuestionId, Source
from driftloop_server.tasks.origin import Origin

STATUSES = {
    "+": Status.PASSED,
    "-": Status.WRONG_VALUE,
    "?": Status.NO_ANSWER,
    "!": Status.NOT_RUN,
    "|": Status.TRUNCATED,
}
EQUAL, WORSE_AT_CODE = ["++-"] * 60 + ["---"] * 40, ["++-"] * 30 + ["+--"] * 30 + ["---"] * 40


def results_of(answers, **changes):
    """Each task has one call, and a sign for its answer from text, from code and from nothing."""
    results = {}
    for number, signs in enumerate(answers):
        id_, form = str(number), "loop" if signs[:2] == "+-" or number % 2 else "helpers"
        statuses = {
            QuestionId(id_, 0, source): STATUSES[sign]
            for source, sign in zip(Source, signs, strict=False)
        }
        result = TaskResult([], statuses, (id_,), Origin(True, form, "terse", 1000))
        results[id_] = replace(result, **changes)
    return results


def verdict(answers, is_masked=True, looks=(), **changes):
    evidence = gather_evidence(results_of(answers, **changes), asks_in_prose=True)
    return decide_verdict(evidence, is_masked=is_masked, looks=looks, task_count=len(answers))


def test_a_finding_is_an_average_with_its_bound_and_its_worst_form():
    found = verdict(WORSE_AT_CODE)
    assert found.finding == "supports"
    assert "60% of outputs from text and 30% from code: text leads by at least" in found.reason
    assert 0.15 < found.lead_at_least < 0.3 < found.lead_at_most
    details = " ".join(found.details)
    assert "worst in the form loop" in details
    assert "Only the register terse" in details
    assert "in the console frame and" in details
    assert verdict(EQUAL).finding == "contradicts"


@pytest.mark.parametrize("answers", [EQUAL, WORSE_AT_CODE])
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"is_masked": False}, "not masked"),
        ({"origin": Origin()}, "takes generated tasks"),
        ({"operations": ("sort",)}, "the same operation"),
    ],
)
def test_other_tasks_get_a_bound_and_no_finding(answers, changes, reason):
    found = verdict(answers, **changes)
    assert (found.finding, found.obstacle, found.tasks_needed) == ("inconclusive", None, None)
    assert "leads by" in found.reason
    assert reason in found.reason


@pytest.mark.parametrize("sign", "?!|")
def test_every_kind_of_unanswered_call_counts_against_a_finding(sign):
    for answers in ([f"+{sign}-"] * 30 + EQUAL, [f"{sign}--"] * 30 + EQUAL):
        found = verdict(answers)
        assert (found.finding, found.obstacle) == ("inconclusive", "unanswered")
        assert any("23% of" in each for each in found.details)


def test_declining_to_guess_scores_nothing_and_an_error_is_no_guess():
    assert verdict([signs[:2] + "?" for signs in EQUAL]).finding == "contradicts"
    assert "guessing achieves is not known" in verdict([s[:2] + "!" for s in EQUAL]).reason


def test_the_lift_sets_every_answer_from_text_against_the_sample_of_guesses():
    answers = ["---"] * 9 + ["--+"] + ["++"] * 30
    lift = gather_evidence(results_of(answers), asks_in_prose=False).lift
    assert (lift.value, lift.count) == (pytest.approx(0.75 - 0.1), 40)


def test_an_open_result_gives_the_cost_of_the_next_look_and_the_tasks_that_it_needs():
    answers = ["++-"] * 20 + ["+--", "-+-"] * 5 + ["---"] * 10
    found = verdict(answers, looks=(40, 80, 160))
    assert found.obstacle == "tasks"
    assert 300 <= found.tasks_needed <= 1000
    assert found.details[-1] == "The next look, at 80 tasks, asks about 120 more questions."
    assert found.lead_at_most > verdict(answers).lead_at_most
    few = verdict(answers, origin=Origin(True, most_tasks=100))
    assert (few.tasks_needed, "more than the 100 tasks" in few.details[-1]) == (None, True)
    assert "next look" not in " ".join(verdict(["---"] * 40, looks=(40, 80)).details)
