"""The smallest whole verdict, on the real model over real gRPC."""

import pytest

from doubling import of_kind
from driftloop import messages as m


@pytest.mark.slow
def test_every_instrument_measures_and_gives_its_bound(client):
    wanted = m.RunVerdictRequest(limit=4, difficulty=1, task_seed=0, sampling={"max_tokens": 48})
    events = list(client.run_verdict(wanted))
    summary = events[-1].verdict_summary
    assert (summary.finished, summary.measured) == (True, ["behaviour", "representation", "cycle"])
    for verdict in (summary.behaviour, summary.representation, summary.cycle):
        assert (verdict.finding, " points" in verdict.reason) == (m.FINDING_INCONCLUSIVE, True)
    assert {"reading_gap", "transplant_gap"} <= summary.metrics.keys()
    assert any(each.value for each in of_kind(events, "prediction"))
    assert summary.losses.write.loss.count + summary.losses.write.unfinished > 0
