"""Gives one run of an experiment its models, and records its events."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from importlib.metadata import version
from typing import NamedTuple, Self

from driftloop import messages
from driftloop_server.core.backend import Backend, Inspectable, OnText, Prompt, Reply, Sampling
from driftloop_server.core.errors import ServiceError
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.experiments.budget import Budget
from driftloop_server.experiments.speed import measure_speed
from driftloop_server.experiments.usage import Tally
from driftloop_server.models.catalog import Catalog
from driftloop_server.models.on_demand import OnDemand
from driftloop_server.runs import records, resuming
from driftloop_server.runs.run import FORMAT_VERSION, RunRecord

VERSION = version("driftloop")
Write = Callable[[messages.Event], Awaitable[None]]


async def discard(_: messages.Event) -> None:
    """Takes the events of a session that nobody follows."""


class Lab(NamedTuple):
    """A lab is what all the experiments of a server share."""

    catalog: Catalog
    sandbox: SandboxPool


class Model(NamedTuple):
    """`backend` answers through the cache of replies, and `loaded` is the model itself."""

    info: messages.ModelInfo
    backend: Backend
    loaded: Backend


class Session:
    """A session serves one run. Its models stay in memory until it is left.

    Attributes:
        earlier: The run that this one continues. Its events are not written again.
        tally: What the replies in the emitted events used, including those of `earlier`.
    """

    def __init__(
        self,
        lab: Lab,
        write: Write,
        *,
        earlier: RunRecord | None = None,
        budget: Budget | None = None,
        default_model: OnDemand[Backend] | None = None,
        own_model: Model | None = None,
    ) -> None:
        """`default_model` answers for an empty alias, and the caller's `own_model` for any."""
        self.lab, self.earlier, self.budget = lab, earlier, budget or Budget()
        self.write, self._default_model, self._own_model = write, default_model, own_model
        self.started = messages.Started()
        self.tally, self._held = Tally(self.started), AsyncExitStack()
        self.has_emitted = False
        self._loaded: dict[OnDemand[Backend], Backend] = {}
        self._unused_tokens = earlier.unused_tokens if earlier else 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._held.aclose()

    def most_in_flight(self, aliases: Sequence[str], for_each_slot: int) -> int:
        """Returns how many jobs keep these models busy. It raises for an unknown alias.

        An endpoint gets one for each slot, since a reply that waits is lost if the run is killed.
        """
        catalog = self.lab.catalog
        if catalog.models or any(aliases):
            models = [] if self._own_model else list(map(self._find, aliases))
            if not all(map(catalog.is_local, models)):
                return catalog.count_slots(local=False)
        return catalog.count_slots(local=not self._own_model) * for_each_slot

    async def load(self, *aliases: str, cached: bool = False) -> list[Model]:
        """Returns a model for each alias. Aliases of one model get the same object."""
        if self._own_model:
            return [self._own_model for _ in aliases]
        catalog, wanted = self.lab.catalog, list(map(self._find, aliases))
        backends = await self._held.enter_async_context(catalog.holding(*wanted))
        models = {
            model: Model(
                records.model_info(model.name, loaded),
                catalog.caching(model.name, loaded, cached=cached),
                loaded,
            )
            for model, loaded in zip(wanted, backends, strict=True)
        }
        self._loaded |= {model: models[model].loaded for model in wanted}
        return [models[model] for model in wanted]

    async def add_seconds(self, cost: messages.CostEstimate) -> None:
        """Times the models that were loaded, and takes the slowest. All must run here."""
        backends = self._loaded.values()
        if backends and cost.reply_tokens and all(isinstance(b, Inspectable) for b in backends):
            speeds = [await measure_speed(backend) for backend in backends]
            cost.seconds = max(speed.estimate_seconds(cost) for speed in speeds)

    async def admit(self, started: messages.Started, parts: resuming.Parts | None = None) -> None:
        """Completes the run's first event, and raises if `earlier` is of another run.

        `parts` are the run's tasks or items, unless its settings alone say what they are.
        """
        started.format_version, started.version = FORMAT_VERSION, VERSION
        digests = await asyncio.to_thread(resuming.digests_by_id, parts or [])
        if digests:
            started.tasks_sha256 = resuming.joint_digest(digests)
        self.started, self.tally = started, Tally(started)
        self.tally.add_unused(self._unused_tokens)  # a run is admitted again after its pilot
        if self.earlier:
            await asyncio.to_thread(resuming.require_same_run, self.earlier, started, digests)
            started.resumed = True

    async def start(self) -> None:
        await self.emit(messages.Event(started=self.started))

    async def ask(
        self, backend: Backend, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        """Returns a model's reply, or raises StoppedError if the run must ask for no more."""
        try:
            return await self.budget.generate(backend, prompt, sampling, on_text)
        except ServiceError as error:
            self._unused_tokens += error.unused_tokens
            self.tally.add_unused(error.unused_tokens)
            raise

    async def emit(self, event: messages.Event) -> None:
        """Counts the event's replies, and writes it unless the earlier run has it."""
        self.tally.add(event)
        self.has_emitted = True
        if not (self.earlier and self.earlier.has(event)):
            await self.write(event)

    def _find(self, alias: str) -> OnDemand[Backend]:
        if self._default_model and not alias:
            return self._default_model
        return self.lab.catalog.model(alias)
