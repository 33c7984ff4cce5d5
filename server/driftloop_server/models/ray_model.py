"""A model on Ray's workers, behind the same protocols as a local one."""

import asyncio
import time
import weakref
from collections.abc import Hashable, Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any

import llama_cpp as llama
import ray
import structlog
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from driftloop_server.errors import BackEndDownError, ModelLoadError
from driftloop_server.models import native
from driftloop_server.models.llama_model import Provenance
from driftloop_server.models.ray_workers import Cluster
from driftloop_server.models.tokenizer import Tokenizer
from driftloop_server.protocols import OnText, Passage, Prompt, Reply, Sampling, States, Vector

_TRIES = 8  # or a prompt that kills workers would go on killing them
_WAIT_SECONDS = 600  # for any worker to have the model
_LOST = RayActorError, OutOfMemoryError

log = structlog.get_logger()


class _Replica:
    """The model on one worker."""

    def __init__(self, alias: str, worker: Any) -> None:
        self._alias, self.worker, self.calls = alias, worker, 0
        self.load()

    def load(self) -> None:
        self.loading: Future[Provenance] = self.worker.provenance.remote(self._alias).future()

    def can_be_asked(self) -> bool:
        """One that failed to load can, so that its error reaches the caller."""
        if self.loading.done() and isinstance(self.loading.exception(), _LOST):
            self.load()
            return False
        return self.loading.done()


class RayModel:
    def __init__(self, alias: str, path: Path, cluster: Cluster) -> None:
        """`path` is read only for its vocabulary."""
        vocabulary = native.load_weights(path, vocabulary_only=True)
        self.tokenizer = Tokenizer(vocabulary)
        weakref.finalize(self.tokenizer, llama.llama_model_free, vocabulary)
        self._alias = alias
        self._replicas = [_Replica(alias, worker) for worker in cluster.workers]
        self.provenance = self._first_provenance()

    def require_room(self, prompt: Prompt, reply_tokens: int) -> None:
        self.provenance.require_room(len(self.tokenizer.prompt_tokens(prompt)), reply_tokens)

    async def generate(
        self,
        prompt: Prompt,
        sampling: Sampling,
        on_text: OnText | None = None,
        caller: Hashable = None,
    ) -> Reply:
        """`on_text` gets the reply whole, since a worker may be lost halfway through one."""
        reply: Reply = await self._call("generate", prompt, sampling, None, id(caller))
        if on_text and reply.text:
            await on_text(reply.text)
        return reply

    async def log_likelihoods(self, passages: Sequence[Passage]) -> Vector:
        scores: Vector = await self._call("log_likelihoods", passages)
        return scores

    async def hidden_states(self, passages: Sequence[Passage]) -> States:
        states: States = await self._call("hidden_states", passages)
        return states

    def close(self) -> None:
        """Each worker unloads by its own bound."""

    def _first_provenance(self) -> Provenance:
        try:
            for loading in as_completed([own.loading for own in self._replicas], _WAIT_SECONDS):
                if not isinstance(loading.exception(), _LOST):
                    return loading.result()
            cause = str(loading.exception()).strip().splitlines()[-1]
        except RayTaskError as error:
            raise error.cause from None
        except TimeoutError:
            cause = f"none was ready in {_WAIT_SECONDS} s. Other jobs may hold the cluster's cores"
        raise ModelLoadError(f"no Ray worker loaded {self._alias}: {cause}")

    async def _call(self, method: str, *arguments: object) -> Any:
        for _ in range(_TRIES):
            replica = await self._least_busy()
            identity = self.provenance.identity
            running = replica.worker.call.remote(self._alias, identity, method, *arguments)
            replica.calls += 1
            try:
                return await running
            except _LOST:
                if replica.loading.done():
                    log.warning("a Ray worker was lost, and its work goes to another")
                    replica.load()
            except RayTaskError as error:
                raise error.cause from None
            except asyncio.CancelledError:
                ray.cancel(running)
                raise
            finally:
                replica.calls -= 1
        raise BackEndDownError(f"{_TRIES} Ray workers in a row were lost on one request")

    async def _least_busy(self) -> _Replica:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not (ready := [own for own in self._replicas if own.can_be_asked()]):
            if time.monotonic() > deadline:
                raise BackEndDownError(f"no Ray worker has had {self._alias} for {_WAIT_SECONDS} s")
            await asyncio.sleep(0.5)
        return min(ready, key=lambda own: own.calls)
