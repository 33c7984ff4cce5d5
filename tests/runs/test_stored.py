"""Run files that each release made with the real model. They must open in every later one.

Never write them again. `version_1` is from 35a367b, and a later release gets a folder of its own.
"""

import gzip
import json

import pytest
from google.protobuf import json_format

from driftloop import messages as m
from driftloop_server.core.files import File
from driftloop_server.present.page import report
from driftloop_server.runs.reader import read_run
from folders import STORED
from surface import surface

RELEASES = "version_1", "fc12c78"


def stored(kind, release="version_1"):
    return {"name": kind, "content": (STORED / release / f"{kind}.jsonl.gz").read_bytes()}


def run_of(kind, release="version_1"):
    return read_run(File(kind, stored(kind, release)["content"]))


def values(metrics, *names):
    return {name: metrics[name].value for name in names}


@pytest.mark.thorough
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("kind", ["cycle", "rtce", "probe"])
def test_every_field_is_still_known_and_the_report_has_every_metric(kind, release, tmp_path):
    for line in gzip.decompress(stored(kind, release)["content"]).splitlines():
        json_format.Parse(line, m.Event())
    run = run_of(kind, release)
    report.write([run], tmp_path / "page")
    metrics = json.loads(line)["summary"]["metrics"]
    assert (run.kind, run.summary.partial, bool(metrics)) == (kind, False, True)
    assert all(f"<code>{name}</code>" in (tmp_path / "page").read_text() for name in metrics)


def test_a_study_with_controls_and_questions_scores_as_it_did(client):
    *_, last = client.score_chains(m.ScoreChainsRequest(file=stored("cycle", "fc12c78")))
    recorded = run_of("cycle", "fc12c78").summary
    names = "pass_at_1", "drift_code", "reading_gap", "right_from_code", "signature_correctness"
    assert values(last.summary.metrics, *names) == values(recorded.metrics, *names)
    assert last.summary.usage == recorded.usage


def test_a_sweep_keeps_its_divergence_and_its_noise(client):
    summary = client.compare_several(sorted((STORED / "fc12c78").glob("sweep_*.jsonl.gz")))
    [candidate] = summary.candidates
    assert candidate.metrics["kl_divergence"].value == pytest.approx(0.166311, abs=1e-6)
    assert summary.HasField("noise")


def test_the_cycle_scores_as_it_did_and_compares(client):
    names = "pass_at_1", "loss_code", "drift_code", "paraphrase_correctness"
    *_, last = client.score_chains(m.ScoreChainsRequest(file=(file := stored("cycle"))))
    recorded = run_of("cycle").summary.metrics
    assert values(last.summary.metrics, *names) == values(recorded, *names)
    compared = client.compare_runs(m.CompareRunsRequest(first=file, second=file))
    assert compared.metrics["drift_code"].difference.value == 0
    assert (compared.outcome, "same weights" in compared.reason) == (m.OUTCOME_EQUIVALENT, True)


def test_rtce_is_judged_as_it_was(client):
    scored = client.score_answers(m.ScoreAnswersRequest(file=stored("rtce")))
    recorded = run_of("rtce").summary.breakdowns
    last = next(each for each in recorded if each.round == 1)
    assert dict(scored.breakdowns[0].statuses) == dict(last.statuses)


@pytest.mark.parametrize("release", sorted(STORED.glob("surface_*.json")), ids=lambda p: p.stem)
def test_every_released_command_flag_and_name_is_still_there(release):
    lost = set(json.loads(release.read_text())) - surface()
    # A default that only refused work may be lifted, since all that ran under it runs the same.
    lost = {line for line in lost if "--context defaults" not in line}
    # No reply depends on the number of slots.
    lost = {line for line in lost if "--parallel defaults" not in line}
    # This alias was never documented.
    assert {line for line in lost if "--thinking-budget" not in line} == set()
