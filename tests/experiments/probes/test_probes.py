"""ProbeService and its report, with scripted models."""

import json

import pytest

from driftloop import InvalidRequestError, NotReadyError, Run, resume_file
from driftloop import messages as m
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.experiments.probes.groups import generated_groups
from driftloop_server.runs.reader import read_run
from inspected import Knowing
from pages import Page, report, rows_of
from processes import driftloop, error_from, json_from, to_json

COUNT = 40


@pytest.fixture
def probed(client, model, tmp_path):
    """A model that reads text and not code."""
    knowing = Knowing(generated_groups(COUNT, 0, 3), reads=["text"])
    model.log_likelihoods, model.hidden_states = knowing.log_likelihoods, knowing.hidden_states
    events = list(client.run_probe(m.RunProbeRequest(limit=COUNT - 1)))
    (path := tmp_path / "probe.jsonl").write_text("\n".join(map(to_json, events)))
    return path, events


def test_a_back_end_that_only_generates_says_so(client):
    with pytest.raises(NotReadyError, match="neither logits nor hidden states") as refusal:
        next(client.run_probe(m.RunProbeRequest(limit=4)))
    assert refusal.value.reason == "CANNOT_PROBE"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"limit": 0}, "`limit`"), ({"limit": 10**9}, "probe_items"), ({"probes": ["x"]}, "answer")],
)
def test_bad_requests(client, fields, message):
    with pytest.raises(InvalidRequestError, match=message):
        next(client.run_probe(m.RunProbeRequest(**fields)))


def test_the_page_and_the_tables_show_each_figure_with_its_baselines(probed, tmp_path):
    path, events = probed
    report(path, "--out", tmp_path / "p", "--csv", tmp_path / "c", "--metrics-csv", tmp_path / "m")
    page = Page(tmp_path / "p")
    for shown in (*events[-1].summary.metrics, "add a cycle run", "bag of tokens", "no function"):
        assert shown in page.text
    from_text = [row for row in rows_of(tmp_path / "c") if row["choice"] == "outputs_given_text"]
    assert len(from_text) == 4 * COUNT
    assert {(row["right"], row["log_likelihood"]) for row in from_text} == {
        ("True", "-10.0"),
        ("False", "-20.0"),
    }
    rows = {tuple(row.values())[1:5]: row["value"] for row in rows_of(tmp_path / "m")}
    assert (rows["answer_gap", "", "", ""], rows["answer_from_text", "no_function", "", ""]) == (
        "0.75",
        "0.25",
    )
    assert ("features_gap", "shuffled_labels", "2", "") in rows


@pytest.mark.slow
def test_only_a_cycle_of_the_same_model_is_set_beside_it(probed, model, other_model, record):
    path, _ = probed
    del model.log_likelihoods, model.hidden_states  # or it would be taken for a local model
    model.script = other_model.script = {"Say exactly": " does something", "": "\n    return 0"}

    def cycle(name, limit, **options):
        task_set = m.TaskSet(file=m.File(content=path.read_bytes()), limit=limit)
        options = m.Options(cycles=1, no_cache=True, **options)
        return record(name, m.RunStudyRequest(task_set=task_set, options=options))

    report(path, cycle("same.jsonl", 28), cycle("other.jsonl", 1, describer="other"))
    text = Page(path.with_suffix(".html")).text
    assert "Beside same.jsonl" in text
    assert "nothing to predict" in text
    assert "Beside other.jsonl" not in text


def test_a_damaged_run_file_names_its_line(probed):
    path, _ = probed
    lines = path.read_text().splitlines()
    damaged = json.loads(lines[1])
    damaged["probed"]["outputs_given_code"].pop()
    for changed, message in (
        ([lines[0], json.dumps(damaged), *lines[2:]], "line 2: the item's scores"),
        ([*lines[:2], *lines[1:]], "line 3: the task"),
        ([lines[0], *lines[2:]], "has 39 of its 40 items"),
    ):
        with pytest.raises(BadFileError, match=message):
            read_run(File("probe.jsonl", "\n".join(changed).encode()))


def test_too_few_items_for_a_linear_probe_are_explained(probed, server, tmp_path):
    finished = driftloop("probe", "--limit=4", "--server", server.address, cwd=tmp_path)
    assert "answer_from_text" in finished.stdout
    assert "No feature is in enough groups" in finished.stdout


def test_a_probe_resumes_without_scoring_an_item_twice(client, model, probed):
    _, whole = probed
    score, scored = model.log_likelihoods, []

    async def noting(passages):
        scored.extend(passages)
        return await score(passages)

    model.log_likelihoods = noting
    first, *rest = client.run_probe(m.RunProbeRequest(limit=COUNT, resume=resume_file(whole[:31])))
    assert (first.started.resumed, rest) == (True, whole[31:])
    assert not any(whole[1].probed.task.code in passage.context for passage in scored)
    with pytest.raises(InvalidRequestError, match="`seed` is 0"):
        next(client.run_probe(m.RunProbeRequest(limit=COUNT, seed=1, resume=resume_file(whole))))


def test_the_command_estimates_and_finishes_a_run_that_was_cut_short(server, probed):
    path, events = probed
    command = "probe", f"--limit={COUNT}", "--server", server.address
    path.write_text(torn := "\n".join(path.read_text().splitlines()[:10])[:-20])
    assert json_from(*command, "--dry-run", cwd=path.parent)["requests"] > 0
    assert "cannot resume" in error_from(*command, "--resume", path, "--task-seed=1")
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], torn)
    json_from(*command, "--resume", path)
    assert Run.load(path).events == events
