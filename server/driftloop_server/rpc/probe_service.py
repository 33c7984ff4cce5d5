"""Implements ProbeService."""

import asyncio
from collections.abc import Collection, Sequence

from driftloop import messages
from driftloop_server.core.backend import Inspectable
from driftloop_server.core.enum_names import named
from driftloop_server.core.errors import CannotProbeError
from driftloop_server.experiments.probes.choices import answer_figures, matching_figures
from driftloop_server.experiments.probes.figures import Figure
from driftloop_server.experiments.probes.groups import GROUP_SIZE, generated_groups
from driftloop_server.experiments.probes.measuring import (
    Measured,
    Probe,
    measure,
    prompts_sha256,
    require_probeable,
)
from driftloop_server.models.catalog import Catalog
from driftloop_server.rpc import from_proto, to_proto
from driftloop_server.rpc.streams import Context, writer_of
from driftloop_server.runs.run import FORMAT_VERSION
from driftloop_server.tasks.generator import DEFAULT_OPERATIONS

_DEFAULT_ITEMS = 200


class ProbeService:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    async def RunProbe(self, request: messages.RunProbeRequest, context: Context) -> None:
        probes = {named(Probe, name) for name in request.probes} or set(Probe)
        count = from_proto.at_least_one(request, "limit", _DEFAULT_ITEMS)
        operations = from_proto.given(request, "operations", DEFAULT_OPERATIONS)
        groups = await asyncio.to_thread(generated_groups, count, request.seed, operations)
        model, items, write = self._catalog.model(request.model), [], writer_of(context)
        async with self._catalog.holding(model) as (loaded,):
            if not isinstance(loaded, Inspectable):
                raise CannotProbeError(
                    f"the back end of {model.name} gives neither logits nor hidden states, so it "
                    "cannot be probed. Serve the model as GGUF"
                )
            design = messages.ProbeDesign(
                probes=[probe for probe in Probe if probe in probes],
                item_count=len(groups) * GROUP_SIZE,
                seed=request.seed,
                operations=operations,
                layers=await require_probeable(loaded, probes),
                prompts_sha256=prompts_sha256(),
            )
            started = messages.Started(
                format_version=FORMAT_VERSION,
                version=to_proto.VERSION,
                model=to_proto.model_info(model.name, loaded),
                probe=design,
            )
            await write(messages.Event(started=started))
            async for item in measure(loaded, groups, probes):
                items.append(item)
                await write(messages.Event(probed=_probed(item)))
        await write(messages.Event(summary=await asyncio.to_thread(_summary, items, probes)))


def _probed(measured: Measured) -> messages.Probed:
    return messages.Probed(
        task=to_proto.task(measured.item.task),
        group=measured.number,
        place=measured.place,
        input=measured.group.input,
        outputs=[item.output for item in measured.group.items],
        **to_proto.plain(measured.scores),
    )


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
    return messages.Summary(
        metrics={figure.name: to_proto.plain(figure.estimate) for figure in figures},
        task_count=len(items),
        figures=to_proto.plain(figures),
    )
