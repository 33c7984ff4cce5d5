"""Runs workers as Ray actors, one for each GPU or group of cores. Ray places and restarts them."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import ray
import structlog
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from driftloop_server.core import telemetry
from driftloop_server.core.backend import OnText, Reply
from driftloop_server.core.errors import BackEndDownError, ModelLoadError
from driftloop_server.core.settings import Settings
from driftloop_server.models.weights.source import LocalSource
from driftloop_server.models.workers.worker import Worker, WorkerJob, WorkerLostError

_MOST_JOBS = 100_000  # the engine has its own queue, which is fair between calls
_WAIT_SECONDS = 600  # for any worker to have the model
_LOST = RayActorError, OutOfMemoryError

log = structlog.get_logger()


class RayWorkers:
    def __init__(self, settings: Settings, sources: Sequence[LocalSource]) -> None:
        try:
            ray.init(settings.ray, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise ModelLoadError(f"cannot join Ray at {settings.ray}: {error}") from None
        gpus = int(bool(settings.gpu_layers))
        self.count, threads = _workers_and_threads(gpus, settings.threads)
        actor = ray.remote(
            num_cpus=threads, num_gpus=gpus, max_restarts=-1, max_concurrency=_MOST_JOBS
        )(_Actor)
        setup = replace(settings, threads=threads), [source.absolute() for source in sources]
        self._actors = [actor.remote(number, *setup) for number in range(self.count)]
        self._replicas: dict[str, list[_Replica]] = {}

    async def do(self, job: WorkerJob, on_text: OnText | None = None) -> Any:
        replica = await self._least_busy(job.alias)
        running = replica.actor.do.remote(job)
        replica.jobs += 1
        try:
            return await running
        except _LOST as error:
            if _never_started(error):
                cause = str(error).strip().splitlines()[-1]
                raise ModelLoadError(f"a Ray worker cannot start: {cause}") from None
            if replica.loading.done():
                telemetry.WORKERS_LOST.inc()
                log.warning("a Ray worker was lost, and its work goes to another")
                replica.load()
            raise WorkerLostError from None
        except RayTaskError as error:
            raise error.cause from None
        except asyncio.CancelledError:
            ray.cancel(running)
            raise
        finally:
            replica.jobs -= 1

    def unload(self, alias: str) -> None:
        for replica in self._replicas.pop(alias):
            replica.actor.unload.remote(alias)

    async def close(self) -> None:
        """Does nothing, since Ray ends the actors when this process ends."""

    async def _least_busy(self, alias: str) -> "_Replica":
        if alias not in self._replicas:
            self._replicas[alias] = [_Replica(alias, actor) for actor in self._actors]
        replicas = self._replicas[alias]
        deadline = time.monotonic() + _WAIT_SECONDS
        while not (ready := [replica for replica in replicas if replica.can_be_asked()]):
            if time.monotonic() > deadline:
                raise BackEndDownError(
                    f"no Ray worker has had {alias} for {_WAIT_SECONDS} s. Other jobs may hold "
                    "the cluster's cores"
                )
            await asyncio.sleep(0.2)
        return min(ready, key=lambda replica: replica.jobs)


class _Replica:
    """A replica is one model on one actor."""

    def __init__(self, alias: str, actor: Any) -> None:
        self._alias = alias
        self.actor = actor
        self.jobs = 0
        self.load()

    def load(self) -> None:
        self.loading: Future[object] = self.actor.do.remote(WorkerJob(self._alias)).future()

    def can_be_asked(self) -> bool:
        """Says whether it can take a job.

        One that failed to load or to start can, so that its error reaches the caller.
        """
        if not self.loading.done():
            return False
        error = self.loading.exception()
        if isinstance(error, _LOST) and not _never_started(error):
            self.load()
            return False
        return True


class _Actor(Worker):
    def __init__(self, number: int, settings: Settings, sources: Sequence[LocalSource]) -> None:
        super().__init__(settings, sources)
        self._name = f"{number} on node {ray.get_runtime_context().get_node_id()[:8]}"

    async def do(self, job: WorkerJob, on_text: OnText | None = None) -> Any:
        result = await super().do(job)
        return replace(result, worker=self._name) if isinstance(result, Reply) else result


def _never_started(error: object) -> bool:
    return isinstance(error, RayActorError) and error.actor_init_failed


def _workers_and_threads(gpus: int, threads: int | None) -> tuple[int, int]:
    """Returns the number of workers, and the cores of each."""
    nodes = [
        (int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0)))
        for node in ray.nodes()
        if node["Alive"]
    ]
    shares = [
        cores // node_gpus if gpus else cores for cores, node_gpus in nodes if node_gpus or not gpus
    ]
    threads = threads or min(filter(None, shares), default=1)
    count = sum(
        min(cores // threads, node_gpus) if gpus else cores // threads for cores, node_gpus in nodes
    )
    if not count:
        gpu = "a GPU and " if gpus else ""
        raise ModelLoadError(f"no node of the cluster has {gpu}{threads} cores")
    return count, threads
