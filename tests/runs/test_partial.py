"""Run files that were cut short."""

import gzip
import json

import click
import pytest

from doubling import DECAY, of_kind, request, task
from driftloop import InvalidRequestError
from driftloop import messages as m
from driftloop.run_file import read_events
from driftloop.run_writer import RunWriter
from driftloop_server.core.errors import BadFileError
from driftloop_server.core.files import File
from driftloop_server.present.kinds import find_view
from driftloop_server.present.page import report
from driftloop_server.runs.reader import read_run
from driftloop_server.workspace import run_file
from folders import ROOT
from processes import to_json

STORED = ROOT / "tests/stored/version_1"


def cut_after(kind, events, count=1):
    """With half of the next line."""
    end = [n for n, event in enumerate(events) if event.HasField(kind)][count - 1]
    lines = [*map(to_json, events[: end + 1]), to_json(events[end + 1])[:20]]
    return {"name": "cut", "content": "\n".join(lines).encode()}


def test_only_whole_tasks_are_scored_and_the_result_stays_partial(client, model):
    model.script = DECAY
    study = request([task(id=name) for name in "abc"])
    study.parallel = 1
    cut = cut_after("chain_finished", list(client.run_study(study)), 3)
    scored = list(client.score_chains(m.ScoreChainsRequest(file=cut)))
    summary = scored[-1].summary
    assert (summary.partial, summary.task_count) == (True, 1)
    assert {step.task_id for step in of_kind(scored, "step")} == {"a"}
    assert "cut short" in summary.verdict.reason
    again = {"name": "again", "content": "\n".join(map(to_json, scored)).encode()}
    assert list(client.score_chains(m.ScoreChainsRequest(file=again)))[-1].summary.partial
    for file in (cut, again):
        with pytest.raises(InvalidRequestError, match="did not finish"):
            client.compare_runs(m.CompareRunsRequest(first=file, second=file))


def test_only_whole_items_are_judged(client, model):
    model.script = {"": "no idea"}
    items = {"inputs": ["a", "b"], "codecs": ["rle"]}
    run = m.RunInversionRequest(item_set=items, parallel=1, no_cache=True)
    cut = cut_after("attempt", list(client.run_inversion(run)), 7)
    scored = client.score_answers(m.ScoreAnswersRequest(file=cut))
    assert (scored.partial, len(scored.results)) == (True, 4)


@pytest.mark.parametrize("kind", ["cycle", "rtce", "probe"])
def test_a_run_cut_anywhere_is_reported_as_partial_and_without_a_score(kind, tmp_path):
    whole = gzip.decompress((STORED / f"{kind}.jsonl.gz").read_bytes())
    for end in range(whole.index(b"\n"), len(whole) - 1, len(whole) // 12):
        run = read_run(File("r", whole[:end]))
        report.write([run], tmp_path / "page")
        find_view(run).records.write([run], tmp_path / "steps")
        assert "<strong>r (partial)</strong>" in (tmp_path / "page").read_text()
        assert not run.summary.metrics


def test_a_torn_line_that_is_not_the_last_is_refused():
    first, second, *rest = gzip.decompress((STORED / "cycle.jsonl.gz").read_bytes()).splitlines()
    with pytest.raises(BadFileError, match="line 2: not valid JSON"):
        read_run(File("r", b"\n".join([first, second[:30], *rest])))


def test_a_file_that_appears_while_the_model_loads_is_not_overwritten(tmp_path):
    with run_file.opened(path := tmp_path / "run", force=False) as writer:
        path.write_text("another run")
        with pytest.raises(click.ClickException, match="exists"):
            list(writer.recording([m.Event()]))
    assert path.read_text() == "another run"


def test_a_resumed_runs_display_gets_the_earlier_items_whole_but_no_reply(tmp_path):
    (path := tmp_path / "run").write_bytes(gzip.decompress((STORED / "rtce.jsonl.gz").read_bytes()))
    earlier = list(read_events(path))
    shown = list(RunWriter(path, path).record(m.Event(started={"resumed": True})))
    assert of_kind(shown, "item") == of_kind(earlier, "item") != []
    assert len(of_kind(shown, "attempt")) == len(of_kind(earlier, "attempt"))
    assert not any(attempt.HasField("generation") for attempt in of_kind(shown, "attempt"))
    assert not of_kind(shown, "summary")


def test_a_run_that_a_tool_has_indented_is_the_same_run():
    lines = gzip.decompress((STORED / "cycle.jsonl.gz").read_bytes()).splitlines()
    indented = "\n".join(json.dumps(json.loads(line), indent=2) for line in lines).encode()
    whole, again = (read_run(File("r", each)) for each in (b"\n".join(lines), indented))
    assert (again.summary, dict(again.steps)) == (whole.summary, dict(whole.steps))
    assert read_run(File("r", indented[:-20])).summary.partial
