"""Runs the probes on one model."""

import asyncio
from collections.abc import Collection, Sequence

from driftloop import messages
from driftloop_server.core.backend import Inspectable
from driftloop_server.core.enum_names import find_member
from driftloop_server.core.errors import BadRequestError, CannotProbeError
from driftloop_server.experiments import requests
from driftloop_server.experiments.cost import guess_tokens
from driftloop_server.experiments.probes.choices import answer_figures, matching_figures
from driftloop_server.experiments.probes.figures import Figure
from driftloop_server.experiments.probes.groups import GROUP_SIZE, generated_groups
from driftloop_server.experiments.probes.measuring import (
    Measured,
    Probe,
    Scores,
    measure,
    passages_to_read,
    prompts_sha256,
    require_probeable,
)
from driftloop_server.experiments.probes.transplant.experiment import TransplantExperiment
from driftloop_server.experiments.runner import Experiment
from driftloop_server.experiments.session import Session
from driftloop_server.runs import records
from driftloop_server.runs.conversion import to_message
from driftloop_server.runs.run import Kind
from driftloop_server.tasks.generator.pipelines import DEFAULT_OPERATIONS

_DEFAULT_ITEMS = 200
_DEFAULT_PROBES = Probe.ANSWER, Probe.MATCHING, Probe.FEATURES


def choose_probe_experiment(request: messages.RunProbeRequest, session: Session) -> Experiment:
    asked = {find_member(Probe, name, "probe") for name in request.probes}
    if asked == {Probe.TRANSPLANT}:
        return TransplantExperiment(request, session)
    if Probe.TRANSPLANT in asked:
        raise BadRequestError("the transplant has items of its own. Ask for it alone")
    if request.every_layer:
        raise BadRequestError("`every_layer` is only for the probe `transplant`")
    probes = [probe for probe in _DEFAULT_PROBES if probe in asked or not asked]
    return ProbeExperiment(request, session, probes)


class ProbeExperiment:
    def __init__(
        self, request: messages.RunProbeRequest, session: Session, probes: Sequence[Probe]
    ) -> None:
        self._request, self._session, self._probes = request, session, probes
        count = requests.at_least_one(request, "limit", _DEFAULT_ITEMS)
        self._operations = requests.given(request, "operations", DEFAULT_OPERATIONS)
        self._groups = generated_groups(count, request.seed, self._operations)
        earlier = session.earlier.probed if session.earlier else {}
        self._recorded = {id_: _read_scores(item) for id_, item in earlier.items()}

    async def prepare(self) -> None:
        [model] = await self._session.load(self._request.model)
        if not isinstance(model.loaded, Inspectable):
            raise CannotProbeError(
                f"the back end of {model.info.alias} gives neither logits nor hidden states, so it "
                "cannot be probed. Serve the model as GGUF"
            )
        self._model = model.loaded
        design = messages.ProbeDesign(
            probes=self._probes,
            item_count=len(self._groups) * GROUP_SIZE,
            seed=self._request.seed,
            operations=self._operations,
            layers=await require_probeable(self._model, self._probes),
            prompts_sha256=prompts_sha256(),
        )
        started = messages.Started(experiment=Kind.PROBE, model=model.info, probe=design)
        await self._session.admit(started)

    async def estimate(self) -> messages.CostEstimate:
        scored, viewed = passages_to_read(self._groups, self._probes, self._recorded)
        tokens = sum(guess_tokens("".join(passage)) for passage in (*scored, *viewed))
        return messages.CostEstimate(
            requests=len(scored) + len(viewed), prompt_tokens=tokens, most_tokens=tokens
        )

    async def run(self) -> messages.Summary:
        await self._session.start()
        items = []
        async for item in measure(self._model, self._groups, self._probes, self._recorded):
            items.append(item)
            await self._session.emit(messages.Event(probed=_probed_message(item)))
        return await asyncio.to_thread(_summary, items, self._probes)


def _probed_message(measured: Measured) -> messages.Probed:
    return to_message(
        messages.Probed,
        task=records.task_message(measured.item.task),
        group=measured.number,
        place=measured.place,
        input=measured.group.input,
        outputs=[item.output for item in measured.group.items],
        **measured.scores,
    )


def _read_scores(item: messages.Probed) -> Scores:
    return {
        field.name: list(value) for field, value in item.ListFields() if "_given_" in field.name
    }


def _summary(items: Sequence[Measured], probes: Collection[Probe]) -> messages.Summary:
    figures: list[Figure] = []
    if Probe.ANSWER in probes:
        figures += answer_figures(items)
    if Probe.MATCHING in probes:
        figures += matching_figures(items)
    if states := [measured.states for measured in items if measured.states is not None]:
        from driftloop_server.experiments.probes.features import (
            feature_figures,  # scikit-learn takes a second
        )

        figures += feature_figures([measured.item for measured in items], states)
    metrics = {figure.name: figure.estimate for figure in figures}
    return to_message(messages.Summary, metrics=metrics, task_count=len(items), figures=figures)
