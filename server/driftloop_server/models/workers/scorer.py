"""Implements Encoder and Entailer for torch models in a worker, whose crash the server survives."""

from driftloop_server.core.protocols import Inference, Vector
from driftloop_server.models.scorers.provenance import ScorerProvenance
from driftloop_server.models.workers.worker_model import WorkerModel


class WorkerScorer(WorkerModel[ScorerProvenance]):
    async def embed(self, text: str) -> Vector:
        vector: Vector = await self._call("embed", text=text)
        return vector

    async def infer(self, premise: str, hypothesis: str) -> Inference:
        inference: Inference = await self._call("infer", premise=premise, hypothesis=hypothesis)
        return inference
