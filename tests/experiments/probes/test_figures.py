"""The probes, on models whose insides are known."""

import asyncio
import zlib

import numpy as np
import pytest

from driftloop_server.experiments.probes.choices import answer_figures, matching_figures
from driftloop_server.experiments.probes.features import CONDITIONS, feature_figures
from driftloop_server.experiments.probes.groups import generated_groups
from driftloop_server.experiments.probes.measuring import Probe, measure
from driftloop_server.experiments.probes.views import View
from inspected import Knowing

GROUPS = generated_groups(120, seed=0, operations=3)
ITEMS = [item for group in GROUPS for item in group.items]
FEATURES = sorted({name for item in ITEMS for name in item.features})
LABELS = np.array([[name in item.features for name in FEATURES] for item in ITEMS])
IS_CODE = np.array([view in (View.CODE, View.OTHER_CODE, View.RENAMED) for view in View])
WIDTH = 64


def chosen_by(model):
    async def measured():
        return [each async for each in measure(model, GROUPS, [Probe.ANSWER, Probe.MATCHING])]

    items = asyncio.run(measured())
    return {each.name: each for each in (*answer_figures(items), *matching_figures(items))}


@pytest.mark.parametrize(
    "liking", [lambda text: -len(text), lambda text: zlib.crc32(text.encode()) % 7, lambda _: 0]
)
def test_a_model_that_ignores_the_function_scores_exactly_chance(liking):
    for figure in chosen_by(Knowing(GROUPS, reads=(), liking=liking)).values():
        assert figure.estimate.value == pytest.approx(figure.chance), figure.name


def test_a_model_that_reads_only_text_has_a_gap_whatever_it_likes():
    figures = chosen_by(Knowing(GROUPS, reads=["text"], liking=lambda text: -3 * len(text)))
    values = {name: figure.estimate.value for name, figure in figures.items()}
    assert 0.25 < values["answer_from_text"] < values["answer_from_text_corrected"] == 1
    assert values["answer_from_code"] == values["answer_from_code_corrected"] == 0.25
    assert (values["code_for_text"], values["text_for_code"]) == (1, 0.5)
    assert figures["answer_gap"].estimate.low > 0
    assert figures["answer_from_text"].baselines["no_function"].value == 0.25


@pytest.fixture(scope="module")
def planted():
    """Its layers hold nothing, the features alike in both, only for text, and for each apart."""
    random = np.random.default_rng(0)
    text, code = (LABELS @ random.standard_normal((len(FEATURES), WIDTH)) for _ in range(2))
    states = random.standard_normal((len(ITEMS), len(View), 4, WIDTH)) / 2
    # Neighbours are alike and modalities are not, as in a real model.
    states += random.standard_normal((len(GROUPS), 1, 4, WIDTH)).repeat(4, axis=0) / 4
    states[:, IS_CODE] += 20 * random.standard_normal(WIDTH)
    states[:, ~IS_CODE, 1:] += text[:, None, None]
    states[:, IS_CODE, 1] += text[:, None]
    states[:, IS_CODE, 3] += code[:, None]
    return {figure.name: figure for figure in feature_figures(ITEMS, states)}


@pytest.mark.parametrize(
    ("name", "layers"),
    [
        ("features_text_to_text", [1, 2, 3]),
        ("features_paraphrased", [1, 2, 3]),
        ("features_code_to_code", [1, 3]),
        ("features_renamed", [1, 3]),
        ("features_text_to_code", [1]),
        ("features_code_to_text", [1]),
    ],
)
def test_a_planted_signal_is_found_where_it_is_and_nowhere_else(planted, name, layers):
    for layer, estimate in enumerate(planted[name].by_layer):
        assert estimate.value > 0.9 if layer in layers else abs(estimate.value - 0.5) < 0.06


def test_a_gap_is_paired_and_found_only_in_its_layer(planted):
    assert [each.low > 0 for each in planted["features_gap"].by_layer] == [
        False,
        False,
        True,
        False,
    ]


def test_a_rare_feature_that_is_always_found_keeps_a_wide_interval():
    states = np.broadcast_to(LABELS[:, None, None], (len(ITEMS), len(View), 1, len(FEATURES)))
    found = feature_figures(ITEMS, states)[0].by_feature.values()
    rarest = min((each for each in found if each.value == 1), key=lambda own: own.count)
    assert rarest.count < 12
    assert rarest.low < 0.92


@pytest.mark.parametrize("name", CONDITIONS)
def test_shuffled_labels_score_at_chance(planted, name):
    shuffled = planted[name].baselines["shuffled_labels"]
    assert shuffled.low < 0.5 < shuffled.high < shuffled.low + 0.1


def test_too_few_items_give_no_figure():
    assert feature_figures(ITEMS[:16], np.zeros((16, len(View), 1, 2))) == []
