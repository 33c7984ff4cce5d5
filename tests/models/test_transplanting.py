"""Hidden states that are moved through llama.cpp, for each kind of model. Tokens are bytes here."""

import asyncio
from unittest.mock import patch

import numpy as np
import pytest

from driftloop_server.core.backend import Passage
from driftloop_server.core.errors import CannotProbeError, PromptTooLongError
from driftloop_server.core.transplants import Receiver
from driftloop_server.models.llama import layer_watcher
from random_models import KINDS

PROMPT = "call.number.one:"
RECEIVER = Receiver(PROMPT, ["a", "bcd", "bce", "bf"], [1, 2, 3])
DONORS = [[f"{'longer.than.a.pass.' * 4}{n}.{call}" for call in "xy"] for n in range(3)]


def transplant(model, donors, *receivers):
    return asyncio.run(model.transplant(donors, receivers)).log_probabilities


@pytest.mark.parametrize(("kind", "quantization"), [("dense", "Q8_0"), ("sliding window", None)])
def test_a_state_written_back_changes_no_bit(make, load, kind, quantization):
    model, donors = load(make(kind, quantization)), [[PROMPT], *DONORS]
    [written] = transplant(model, donors, RECEIVER)
    with patch.object(layer_watcher, "_copy_in", lambda *_: None):
        [untouched] = transplant(model, donors, RECEIVER)
    assert written[0].tobytes() == untouched[0].tobytes()
    assert (written[1:] != untouched[1:]).all()
    # An answer is scored up to the first token that no rival shares.
    plain = asyncio.run(model.log_likelihoods([Passage(PROMPT, each) for each in ("a", "bce")]))
    np.testing.assert_allclose(written[0, 0, [0, 2]], plain, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_transplants_made_together_score_as_each_does_alone(make, load, kind):
    model = load(make(kind, width=128))
    other = Receiver("2", ["a", "b"], [2])  # one token, which a recurrent model's pass pads
    together = transplant(model, DONORS * 5, RECEIVER, other)
    assert [each.shape for each in together] == [(15, 3, 4), (15, 1, 2)]
    for scores, receiver, place in zip(together, (RECEIVER, other), (1, 0), strict=True):
        [alone] = transplant(model, DONORS[2:], receiver._replace(layers=[2]))
        np.testing.assert_allclose(scores[-1, place], alone[0, 0], atol=0.02)
        assert np.abs(scores[-2, place] - alone[0, 0]).max() > 0.02


def test_a_graph_without_layer_outputs_and_a_long_donor_are_refused(make, load):
    model = load(make(), context=64)
    with pytest.raises(PromptTooLongError, match="Raise --context"):
        transplant(model, DONORS, RECEIVER)
    with (
        patch.object(layer_watcher, "_tensor_name", lambda _: b"unknown"),
        pytest.raises(CannotProbeError, match="hidden state for a llama model"),
    ):
        transplant(model, [["a"]], RECEIVER)
