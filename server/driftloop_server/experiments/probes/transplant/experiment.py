"""Runs the transplant on one model, a family at a time."""

import asyncio
import hashlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from driftloop import messages
from driftloop_server.core.errors import BadFileError, BadRequestError, CannotProbeError
from driftloop_server.core.limits import require_within
from driftloop_server.core.transplants import Receiver, Transplantable
from driftloop_server.experiments import requests
from driftloop_server.experiments.cost import guess_tokens
from driftloop_server.experiments.probes.measuring import Probe, require_probeable
from driftloop_server.experiments.probes.transplant.families import (
    FAMILY_SIZE,
    generated_families,
    shared_start,
)
from driftloop_server.experiments.probes.transplant.prompts import (
    HEAD,
    Source,
    list_donors,
    write_family,
)
from driftloop_server.experiments.probes.transplant.scoring import (
    CURVE_RECEIVERS,
    ScoredFamily,
    pick_place,
    score_family,
)
from driftloop_server.experiments.probes.transplant.summary import summarize
from driftloop_server.experiments.session import Session
from driftloop_server.runs.run import Kind

DEFAULT_OPERATIONS = 120
_DEPTHS = 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9  # as shares of the model's layers


class TransplantExperiment:
    def __init__(self, request: messages.RunProbeRequest, session: Session) -> None:
        self._request, self._session = request, session
        if request.HasField("operations"):
            raise BadRequestError("a transplanted function has one operation, so leave that out")
        count = requests.at_least_one(request, "limit", DEFAULT_OPERATIONS)
        require_within("probe_items", count, "the number of operations")
        families = generated_families(request.seed)[: -(-count // FAMILY_SIZE)]
        self._families = [write_family(*numbered) for numbered in enumerate(families)]
        self._recorded = session.earlier.transplanted if session.earlier else []
        self._layers: Sequence[int] = range(len(_DEPTHS))  # an estimate may have no model

    async def prepare(self) -> None:
        [model] = await self._session.load(self._request.model)
        if not isinstance(model.loaded, Transplantable):
            raise CannotProbeError(
                f"the back end of {model.info.alias} gives no hidden states, so none can be "
                "transplanted. Serve the model as GGUF"
            )
        self._model = model.loaded
        depth = await require_probeable(self._model, [Probe.FEATURES])
        self._layers = choose_layers(depth, every_layer=self._request.every_layer)
        written = b"".join(each.SerializeToString(deterministic=True) for each in self._families)
        design = messages.ProbeDesign(
            probes=[Probe.TRANSPLANT],
            item_count=len(self._families),
            seed=self._request.seed,
            operations=1,
            layers=depth,
            prompts_sha256=hashlib.sha256(HEAD.encode() + written).hexdigest(),
            transplant_layers=self._layers,
        )
        started = messages.Started(experiment=Kind.TRANSPLANT, model=model.info, probe=design)
        await self._session.admit(started)

    async def estimate(self) -> messages.CostEstimate:
        """Counts a request for each prompt of a donor and for each transplant."""
        count = tokens = 0
        for family in self._families[len(self._recorded) :]:
            prompts = sorted(prompt for donor in list_donors(family) for prompt in donor)
            for before, prompt in pairwise(["", *prompts]):
                tokens += guess_tokens(prompt.removeprefix(shared_start(before, prompt)))
            count += len(prompts)
            for number, receiver in enumerate(family.receivers):
                grafts = len(family.donors) * (len(self._layers) if number < CURVE_RECEIVERS else 1)
                shared = {shared_start(*pair) for pair in pairwise(sorted(receiver.answers))}
                tokens += guess_tokens(receiver.prompt) + grafts * len({"", *shared})
                count += grafts
        return messages.CostEstimate(requests=count, prompt_tokens=tokens, most_tokens=tokens)

    async def run(self) -> messages.Summary:
        await self._session.start()
        scored: list[ScoredFamily] = []
        for family in self._families:
            plan_layers(family, self._layers, scored)
            if family.family < len(self._recorded):
                _copy_scores(self._recorded[family.family], family)
            else:
                await measure_family(self._model, family)
            scored.append(score_family(family))
            await self._session.emit(messages.Event(transplanted=family))
        return await asyncio.to_thread(summarize, scored, self._layers)


async def measure_family(model: Transplantable, family: messages.Transplanted) -> None:
    """Fills in what the model gives for each donor."""
    receivers = [
        Receiver(call.prompt, list(call.answers), list(call.layers)) for call in family.receivers
    ]
    found = await model.transplant(list_donors(family), receivers)
    by_donor = np.concatenate(found.log_probabilities, axis=1)
    for donor, scores, tokens in zip(family.donors, by_donor, found.donor_tokens, strict=True):
        donor.log_probabilities.extend(scores.ravel().tolist())
        donor.tokens = tokens


def choose_layers(depth: int, *, every_layer: bool = False) -> list[int]:
    """Leaves out the last layer, after which a state is only the donor's own prediction."""
    if depth < 2:
        raise CannotProbeError("a transplant needs a model of two layers or more")
    if every_layer:
        return list(range(1, depth))
    return sorted({min(round(share * depth), depth - 1) for share in _DEPTHS})


def plan_layers(
    family: messages.Transplanted, layers: Sequence[int], earlier: Sequence[ScoredFamily]
) -> None:
    """Fills in the layer that the earlier families pick for this one, and each receiver's."""
    family.picked_layer = layers[pick_place(earlier, len(layers), Source.TEXT, Source.CODE)]
    for number, receiver in enumerate(family.receivers):
        receiver.layers[:] = layers if number < CURVE_RECEIVERS else [family.picked_layer]


def _copy_scores(recorded: messages.Transplanted, family: messages.Transplanted) -> None:
    for earlier, donor in zip(recorded.donors, family.donors, strict=False):
        donor.log_probabilities.extend(earlier.log_probabilities)
        donor.tokens = earlier.tokens
    if family != recorded or not all(donor.log_probabilities for donor in family.donors):
        raise BadFileError(f"family {family.family} of the run to resume has been changed")
