"""Adds to each study of a sweep how far its model is from the baseline, token by token."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from driftloop import messages
from driftloop_server.core.backend import Backend, Sampling
from driftloop_server.core.traces import Divergence, Traceable
from driftloop_server.experiments.cycle.events import read_step
from driftloop_server.experiments.cycle.step_sources import is_in_first_trip, sampling_at
from driftloop_server.experiments.session import Session
from driftloop_server.experiments.sweep.replays import Asked, Recorder, Replayer, Traces
from driftloop_server.runs.conversion import from_message, to_message
from driftloop_server.runs.ids import Modality
from driftloop_server.runs.run import RunRecord

_Replies = dict[str, list[tuple[Modality, Asked]]]  # by task
_REPLAYS_A_SLOT = 2


class Tracing:
    """This keeps the baseline's first replies, which each later run of the sweep replays.

    Divergence needs few tasks, so only the first `task_count` are traced.
    """

    def __init__(self, runs: Sequence[RunRecord], task_count: int) -> None:
        self._baseline, *self._candidates = runs
        self._task_count = task_count
        self._traces, self._replies, self._tokenizer = Traces(), _Replies(), ""

    def close(self) -> None:
        self._traces.close()

    async def wrap(self, model: Backend, run: RunRecord) -> Recorder | Replayer | None:
        """Returns None for a model that cannot be set against the baseline."""
        if not isinstance(model, Traceable):
            return None
        if run is self._baseline:
            self._tokenizer = await model.tokenizer_hash()
            return Recorder(model, self._traces)
        is_alike = await model.tokenizer_hash() == self._tokenizer
        return Replayer(model, self._traces) if is_alike else None

    async def complete(
        self, backend: Recorder | Replayer, run: RunRecord, session: Session
    ) -> None:
        """Traces or replays what the study itself did not, and emits a candidate's divergence."""
        at_once = _REPLAYS_A_SLOT * session.lab.catalog.count_slots(local=True)
        if isinstance(backend, Recorder):
            self._replies = await asyncio.to_thread(_first_replies, run, self._task_count)
            await backend.complete(self._asked(self._unreplayed(self._candidates)), at_once)
            return
        task_ids = [id_ for id_ in self._unreplayed([run]) if id_ in run.tasks]
        await backend.complete(self._asked(task_ids), at_once)
        for task_id in task_ids:
            sums = defaultdict[Modality, Divergence](Divergence)
            for modality, asked in self._replies[task_id]:
                sums[modality] += backend.divergences[asked]
            replayed = to_message(
                messages.Replayed,
                task_id=task_id,
                baseline_sha256=self._baseline.weights_id,
                writing=sums[Modality.CODE],
                describing=sums[Modality.TEXT],
            )
            await session.emit(messages.Event(replayed=replayed))

    def _unreplayed(self, runs: Sequence[RunRecord]) -> list[str]:
        """Returns the tasks whose replay one of those runs lacks."""

        def lacks(run: RunRecord, id_: str) -> bool:
            is_its_task = id_ in run.tasks or not run.looked_at
            return is_its_task and id_ not in run.replayed.get(self._baseline.weights_id, {})

        return [id_ for id_ in self._replies if any(lacks(run, id_) for run in runs)]

    def _asked(self, task_ids: Sequence[str]) -> list[Asked]:
        return [asked for id_ in task_ids for _, asked in self._replies[id_]]


def _first_replies(run: RunRecord, task_count: int) -> _Replies:
    """Returns what the baseline was asked in the first round trip of each chain."""
    sampling, found = from_message(Sampling, run.started.sampling), _Replies()
    task_ids = set(islice(run.tasks, task_count))
    for chain in sorted(chain for chain in run.steps if chain.task_id in task_ids):
        for step in map(read_step, run.steps[chain]):
            is_its_own = step.modality is Modality.CODE or not run.started.HasField("describer")
            if step.prompt and is_its_own and is_in_first_trip(chain, step.index):
                asked = Asked.of(step.prompt, sampling_at(sampling, chain, step.index))
                found.setdefault(chain.task_id, []).append((step.modality, asked))
    return found
