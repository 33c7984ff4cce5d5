"""RTCE on the real model, over real gRPC."""

import pytest

from driftloop import InvalidRequestError
from driftloop import messages as m
from processes import json_from


@pytest.mark.slow
def test_a_run_with_reflection_is_scored_again_alike(server, tmp_path):
    (texts := tmp_path / "texts.txt").write_text("aaa\n")
    flags = "--codec=rle", "--direct", "--rounds=1", "--max-tokens=24", "--server", server.address
    summary = json_from("rtce", "run", texts, *flags, "--out", run := tmp_path / "run.jsonl")
    first = summary["breakdowns"][0]
    assert sum(first["statuses"].values()) == 4
    assert first["statuses"]["wrong_value"] >= 1
    assert summary["metrics"].keys() >= {"all_four", "chained_round_trip", "reflection_gain"}
    again = json_from("rtce", "score", run, "--server", server.address)
    assert again["metrics"]["pass_at_1"] == summary["metrics"]["pass_at_1"]


def test_a_run_that_would_not_fit_is_refused_before_it_starts(client):
    request = m.RunInversionRequest(item_set={"inputs": ["a", "ab" * 800]})
    with pytest.raises(InvalidRequestError, match=r"item rle/1, task output: .*Raise --context"):
        next(client.run_inversion(request))
