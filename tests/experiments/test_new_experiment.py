"""What a new experiment, or a new setting, gets without any code of its own."""

import pytest

from counting import CountingExperiment
from doubling import of_kind
from driftloop import InvalidRequestError, Run, resume_file
from driftloop import messages as m
from driftloop_server.core.backend import Reply
from driftloop_server.experiments.registry import EXPERIMENTS
from driftloop_server.runs import run as runs
from driftloop_server.runs.settings import SETTINGS, find_mismatches
from pages import Page, report


def test_one_file_and_one_line_stream_stop_resume_and_report(client, model, monkeypatch, tmp_path):
    monkeypatch.setitem(EXPERIMENTS, m.RunInversionRequest, CountingExperiment)
    model.script = {f" {n}?": Reply(str(min(n + 1, 6)), False, 9, 1) for n in range(8)}

    stopped = list(client.run_inversion(_counting(8, max_total_tokens=30)))
    assert (stopped[-1].summary.stopped, len(of_kind(stopped, "prediction"))) == (True, 3)
    with pytest.raises(InvalidRequestError, match="the number of tasks is 8"):
        list(client.run_inversion(_counting(7, resume=resume_file(stopped))))

    request = _counting(8, resume=resume_file(stopped))
    assert client.estimate_inversion(request).requests == 5
    _, *rest = client.run_inversion(request)
    summary = rest[-1].summary
    assert (len(model.calls), len(of_kind(rest, "prediction"))) == (8, 5)
    assert (summary.metrics["counts_right"].value, summary.usage.total_tokens) == (0.75, 80)

    Run([*stopped[:-1], *rest]).save(tmp_path / "run.jsonl")
    report(tmp_path / "run.jsonl")
    text = Page(tmp_path / "run.html").text
    assert [each for each in ("scripted", "counts_right", "0.75") if each not in text] == []


def _counting(count, **fields):
    return m.RunInversionRequest(item_set={"limit": count}, **fields)


def test_a_setting_that_the_table_does_not_name_must_match():
    assert "Started.cycles" not in SETTINGS
    one, other = (runs.RunRecord(name, m.Started(cycles=len(name))) for name in ("a", "bb"))
    for to_resume in (False, True):
        found = [each.phrase for each in find_mismatches(one, other, to_resume=to_resume)]
        assert found == ["`cycles` is 1 in a and 2 in bb"]


def test_the_table_names_only_fields_that_exist():
    paths = [path.split(".") for path in SETTINGS]
    assert [n for kind, n in paths if n not in getattr(m, kind).DESCRIPTOR.fields_by_name] == []
