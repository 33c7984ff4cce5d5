"""The engine as Ray actors, one for each GPU or group of cores. Ray places and restarts them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray

from driftloop_server.errors import ModelLoadError
from driftloop_server.protocols import Reply
from driftloop_server.settings import Settings

_MOST_CALLS = 100_000  # the engine has its own queue, which is fair between callers


class Cluster:
    """`catalog_of` makes a worker's own Catalog."""

    def __init__(self, settings: Settings, catalog_of: Callable[[Settings], Any]) -> None:
        try:
            ray.init(settings.ray, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise ModelLoadError(f"cannot join Ray at {settings.ray}: {error}") from None
        gpus = int(settings.gpu_layers != 0)
        nodes = [
            (int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0)))
            for node in ray.nodes()
            if node["Alive"]
        ]
        shares = [cores // own if gpus else cores for cores, own in nodes if own or not gpus]
        threads = settings.threads or min(filter(None, shares), default=1)
        count = sum(
            min(cores // threads, own) if gpus else cores // threads for cores, own in nodes
        )
        if not count:
            raise ModelLoadError(f"no node of the cluster has {'a GPU and ' * gpus}{threads} cores")
        actor = ray.remote(
            num_cpus=threads, num_gpus=gpus, max_restarts=-1, max_concurrency=_MOST_CALLS
        )(_Worker)
        own = replace(settings, ray=None, threads=threads)
        self.workers = [actor.remote(number, catalog_of, own) for number in range(count)]


class _Worker:
    def __init__(
        self, number: int, catalog_of: Callable[[Settings], Any], settings: Settings
    ) -> None:
        self._name = f"{number} on node {ray.get_runtime_context().get_node_id()[:8]}"
        self._catalog = catalog_of(settings)

    async def provenance(self, alias: str) -> Any:
        async with self._catalog.holding(self._catalog.model(alias)) as (model,):
            return model.provenance

    async def call(self, alias: str, identity: list[object], method: str, *arguments: Any) -> Any:
        """A method of LlamaModel. A restart may be on another node, so each call checks it."""
        async with self._catalog.holding(self._catalog.model(alias)) as (model,):
            for ours, theirs in zip(model.provenance.identity, identity, strict=True):
                if ours != theirs:
                    raise ModelLoadError(
                        f"for {alias}, worker {self._name} has {ours!r} where another has "
                        f"{theirs!r}. Give every node the same files and the same build"
                    )
            result = await getattr(model, method)(*arguments)
        return replace(result, worker=self._name) if isinstance(result, Reply) else result
