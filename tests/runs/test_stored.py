"""Run files of format version 1, from the real model. They must open in every later release.

Never write them again. A new format gets a folder of its own.
"""

import gzip
import json

import pytest
from google.protobuf import json_format

from driftloop import messages as m
from driftloop_server.core.files import File
from driftloop_server.present.page import report
from driftloop_server.runs.reader import read_run
from folders import ROOT
from surface import surface

STORED = ROOT / "tests/stored/version_1"


def stored(kind):
    return {"name": kind, "content": (STORED / f"{kind}.jsonl.gz").read_bytes()}


def run_of(kind):
    return read_run(File(kind, stored(kind)["content"]))


def values(metrics, *names):
    return {name: metrics[name].value for name in names}


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["cycle", "rtce", "probe"])
def test_every_field_is_still_known_and_the_report_has_every_metric(kind, tmp_path):
    for line in gzip.decompress(stored(kind)["content"]).splitlines():
        json_format.Parse(line, m.Event())
    report.write([run_of(kind)], tmp_path / "page")
    metrics = json.loads(line)["summary"]["metrics"]
    assert metrics
    assert all(f"<code>{name}</code>" in (tmp_path / "page").read_text() for name in metrics)


def test_the_cycle_scores_as_it_did_and_compares(client):
    names = "pass_at_1", "loss_code", "drift_code", "paraphrase_correctness"
    *_, last = client.score_chains(m.ScoreChainsRequest(file=(file := stored("cycle"))))
    recorded = run_of("cycle").summary.metrics
    assert values(last.summary.metrics, *names) == values(recorded, *names)
    compared = client.compare_runs(m.CompareRunsRequest(first=file, second=file))
    assert compared.metrics["drift_code"].difference.value == 0
    assert (compared.outcome, "always fails" in compared.reason) == (m.OUTCOME_INCONCLUSIVE, True)


def test_rtce_is_judged_as_it_was(client):
    scored = client.score_answers(m.ScoreAnswersRequest(file=stored("rtce")))
    recorded = run_of("rtce").summary.breakdowns
    last = next(each for each in recorded if each.round == 1)
    assert dict(scored.breakdowns[0].statuses) == dict(last.statuses)


@pytest.mark.parametrize(
    "release", sorted(STORED.parent.glob("surface_*.json")), ids=lambda p: p.stem
)
def test_every_released_command_flag_and_name_is_still_there(release):
    lost = set(json.loads(release.read_text())) - surface()
    # A default that only refused work may be lifted, since all that ran under it runs the same.
    assert {line for line in lost if "--context defaults" not in line} == set()
