"""The rule on models that are really trained, on seeds that the published run does not use."""

from dataclasses import replace
from random import Random
from unittest.mock import patch

import pytest

from driftloop_server.tasks.generator.pipelines import TRANSFORMS, Stage
from driftloop_server.training.cause.corpus import make_function
from driftloop_server.training.cause.design import CauseDesign
from driftloop_server.training.cause.folder import CauseFolder
from driftloop_server.training.cause.held_out import HeldOutItem
from driftloop_server.training.cause.summary import summarize_seeds
from driftloop_server.training.cause.verdict import MARGIN, decide_verdict
from driftloop_server.training.cause.workers import on_this_machine

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("controls")]
SMALL = CauseDesign(
    arms="50,50,scrambled", seeds=5, first_seed=200, tokens=100_000, functions=1000, tasks=0
)


def trained(design, path):
    (folder := CauseFolder(path, design)).prepare()
    list(on_this_machine(folder.runs, "cpu", workers=1))
    return folder.scores()


def judged(design, scores):
    summary = summarize_seeds(design, scores)
    return summary.metrics, decide_verdict(design, summary)


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    return trained(SMALL, tmp_path_factory.mktemp("controls"))


def test_two_arms_of_the_same_order_give_no_finding(scores):
    metrics, verdict = judged(replace(SMALL, arms="50,50"), scores)
    assert metrics["code_effect"].low < 0 < metrics["code_effect"].high
    assert metrics["lift_over_untrained"].low > MARGIN  # so a finding was not ruled out anyway
    assert verdict.finding == "inconclusive"


def test_scrambled_code_gives_a_finding(scores):
    metrics, verdict = judged(replace(SMALL, arms="scrambled,50"), scores)
    assert verdict.finding == "supports"
    assert metrics["code_effect"].low > MARGIN


def easy_items(count, seed):
    """Each has other operations than its rivals, so its words give it away."""
    random, items = Random(seed), []
    numbered = [each for each in TRANSFORMS if len(each.parameters) > 1]
    while len(items) < count:
        for operation in random.sample(numbered, 4):
            stages = [Stage(operation, 3), Stage(random.choice(TRANSFORMS[11:16]))]
            items.append(HeldOutItem(stages, make_function(stages, random.choice)))
    return items


def test_tasks_that_a_bag_of_tokens_can_do_are_too_easy(tmp_path):
    design = replace(SMALL, arms="0,100", tokens=10_000, functions=300)
    with patch("driftloop_server.training.cause.run.held_out_items", easy_items):
        scores = trained(design, tmp_path)
    metrics, verdict = judged(design, scores)
    assert metrics["lift_over_bag"].value < MARGIN
    assert verdict.finding == "inconclusive"
    assert "at the ceiling" in verdict.reason
    with patch("driftloop_server.training.cause.verdict._CEILING", 1.01):
        assert "do not clearly beat a bag of tokens" in judged(design, scores)[1].reason
