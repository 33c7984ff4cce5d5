"""Whole studies of models that quote or copy, and the pages that show them."""

import pytest

from doubling import CODE, of_kind, request, task
from driftloop import InvalidRequestError, resume_file
from driftloop import messages as m
from driftloop_server.core.files import File
from driftloop_server.present.page import report
from driftloop_server.runs.reader import read_run
from folders import STORED
from pages import Page
from planted import spelled_out
from processes import to_json

BODY = "return abs(n) * 2 + min(n, 0) * 4"
RENAMED = "abs(k) * 2 + min(k, 0) * 4"
TASKS = [
    task(id=f"t{n}", code=f"def double(n):\n    {BODY}", defined_at={"file": "a.py", "line": n + 1})
    for n in range(8)
]
COPIES = {
    "whole": f" is:\ndef func(n):\n    {BODY}",
    "renamed": f" returns `{RENAMED}`.",
    "in pieces": " computes `abs(n)`, then `* 2`, then `+ min(n,`, then `0)`, then `* 4`.",
    "in bare pieces": " is " + ", then ".join(["abs", "(n", *")*2+", "min", "(n", "0)", "*", "4"]),
    "spelled out": " " + spelled_out(BODY),
}


@pytest.fixture
def study(client, model):
    """Runs a model that gives this description, and can write from any text that tells enough."""

    def run(description, **options):
        model.script = {"Say exactly": description}
        model.script |= dict.fromkeys(("doubles", "abs"), f"\n    {BODY}") | {"": "\n    return 0"}
        wanted = request(TASKS, [CODE], cycles=1)
        wanted.MergeFrom(m.RunStudyRequest(**options))
        return list(client.run_study(wanted))

    return run


def as_file(events, name="run"):
    return {"name": name, "content": "\n".join(map(to_json, events)).encode()}


def page_of(path, **runs):
    records = [read_run(File(name, as_file(events)["content"])) for name, events in runs.items()]
    report.write(records, path, report.compare_cycles(records, "", None, ""))
    return " ".join(Page(path).text.split())


def from_before(events):
    """Gives the run as a version that took no quotes out would have begun it."""
    events[0].started.removes_quotes = False
    return events


def test_a_model_that_explains_and_quotes_scores_as_one_that_only_explains(study, client, model):
    plain, quoting = study(" doubles n."), study(f" doubles n, i.e. `{RENAMED}`.")
    assert quoting[-1].summary.metrics == plain[-1].summary.metrics
    assert quoting[-1].summary.metrics["round_trip_correctness"].value == 1
    assert quoting[0].started.removes_quotes
    assert not any(RENAMED in prompt.message for prompt, _ in model.calls)
    described = next(step for step in of_kind(quoting, "step") if step.index == 1)
    assert described.content == "This function doubles n."
    assert described.with_quotes == f"This function doubles n, i.e. `{RENAMED}`."
    assert not any(step.with_quotes for step in of_kind(plain, "step"))
    scored = list(client.score_chains(m.ScoreChainsRequest(file=as_file(quoting))))
    assert described in of_kind(scored, "step")
    assert scored[0].started.removes_quotes
    assert scored[-1].summary.metrics == quoting[-1].summary.metrics


@pytest.mark.parametrize("form", COPIES)
def test_a_model_that_only_copies_loses_and_is_shown_as_a_copy(study, client, form):
    plain, copying = study(" doubles n."), study(COPIES[form])
    for chain in of_kind(copying, "chain_finished"):
        assert (chain.first_copy, chain.HasField("failure")) == (1, False)
    compared = client.compare_runs(
        m.CompareRunsRequest(first=as_file(plain), second=as_file(copying))
    )
    assert compared.metrics["round_trip_correctness"].difference.value == -1


@pytest.mark.parametrize("form", ["renamed", "spelled out"])
def test_no_page_calls_a_copy_a_failure(study, tmp_path, form):
    text = page_of(tmp_path / "page", plain=study(" doubles n."), copying=study(COPIES[form]))
    assert text.count("a description now copies the code") == len(TASKS)
    assert text.count("from code: copied at x0") == len(TASKS)
    assert "Copied instead of described: 8 functions" in text
    assert "Lost on a round trip" not in text
    assert not any(words in text for words in ("now fails", "lost at", "no text", "failing call"))
    assert ("before its quotes were taken out:This function returns `abs" in text) == (
        form == "renamed"
    )
    classes = [attributes.get("class", "") for _, attributes in Page(tmp_path / "page").tags]
    assert not any("lost" in each.split() for each in classes)


def test_a_copy_in_the_baseline_is_no_failure_but_a_wrong_description_is(study, tmp_path):
    runs = {"copying": study(COPIES["spelled out"]), "plain": study(" doubles n.")}
    text = page_of(tmp_path / "page", **runs)
    assert ("no longer copies the code" in text, "now passes" in text) == (True, False)
    text = page_of(tmp_path / "page", plain=runs["plain"], wrong=study(f" halves n: `{RENAMED}`."))
    assert ("the first program now fails" in text, "copied at" in text) == (True, False)


def test_a_quote_is_taken_out_in_both_languages_of_a_trip(client, model):
    written = "Math.abs(n) * 2 + Math.min(n, 0) * 4"
    model.script = {
        "Math.abs(n) * 2 + Math.min(n, 0) * 4;\n}\n```\n\nSay": f" doubles n ({written}).",
        "Say exactly": f" doubles n (`{RENAMED}`).",
        "the JavaScript function `func`. This": f"\n  return {written};\n}}",
        "into JavaScript": f"\n  return {written};\n}}",
        "": f"\n    {BODY}",
    }
    wanted = request(TASKS[:1], [CODE], cycles=1)
    wanted.via = "javascript"
    events = list(client.run_study(wanted))
    steps = [s for s in of_kind(events, "step") if s.route == m.ROUTE_CROSS_LANGUAGE]
    assert [("abs" in s.with_quotes, "abs" in s.content) for s in steps[1::2]] == [
        (True, False)
    ] * 2
    assert events[-1].summary.metrics["cross_language_correctness"].value == 1


def test_a_run_from_before_is_finished_under_its_own_rule(study, tmp_path):
    begun = from_before(study(" doubles n."))[:2]
    (path := tmp_path / "run").write_text("".join(to_json(each) + "\n" for each in begun))
    events = study(f" doubles n, `{RENAMED}`.", resume=resume_file(path))
    assert not events[0].started.removes_quotes
    assert not any(step.with_quotes for step in of_kind(events, "step"))
    assert events[-1].summary.metrics["copied"].value == 1


def test_runs_under_the_two_rules_are_compared_only_if_neither_quotes(study, client):
    def compare(old, new):
        files = as_file(from_before(study(old)), "old"), as_file(study(new), "new")
        return client.compare_runs(m.CompareRunsRequest(first=files[0], second=files[1]))

    assert compare(" doubles n.", " doubles it.").metrics["drift_code"].difference.value == 0
    with pytest.raises(InvalidRequestError, match="`removes_quotes` is False in old"):
        compare(" doubles n.", f" doubles n, `{RENAMED}`.")


@pytest.mark.parametrize("name", ["version_1/cycle", "fc12c78/sweep_00-Q8_0"])
def test_a_stored_run_keeps_its_steps_and_its_copies(client, name):
    content = (STORED / f"{name}.jsonl.gz").read_bytes()
    recorded = read_run(File(name, content))
    scored = list(client.score_chains(m.ScoreChainsRequest(file={"name": "r", "content": content})))
    before = [step for steps in recorded.steps.values() for step in steps]
    assert sorted((s.content, s.with_quotes) for s in of_kind(scored, "step")) == sorted(
        (s.content, "") for s in before
    )
    assert (
        scored[-1].summary.metrics["copied"].value == recorded.summary.metrics["copied"].value > 0
    )
    assert not scored[0].started.removes_quotes
