"""Records the baseline's replies, and replays them through each candidate.

The traces are kept on disk, since the two models are never in memory together.
"""

import pickle
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

from driftloop_server.core.backend import Backend, OnText, Prompt, Reply, Sampling
from driftloop_server.core.errors import NoRoomError
from driftloop_server.core.traces import Divergence, Trace, Traceable
from driftloop_server.experiments.jobs import running_jobs


class Asked(NamedTuple):
    """This is all that a reply depends on, beside the model."""

    prompt: Prompt
    sampling: Sampling

    @classmethod
    def of(cls, prompt: Prompt, sampling: Sampling) -> "Asked":
        return cls(prompt, replace(sampling, seed=0) if sampling.greedy else sampling)


class Traces(Mapping[Asked, Trace]):
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[Asked, int] = {}

    def add(self, asked: Asked, trace: Trace) -> None:
        try:
            self._places[asked] = self._file.seek(0, 2)
            pickle.dump(trace, self._file)
            self._file.flush()
        except OSError as error:
            raise NoRoomError(
                f"the server cannot keep the baseline's replies in its temporary folder: "
                f"{error.strerror}. Set its TMPDIR to a larger one"
            ) from None

    def __getitem__(self, asked: Asked) -> Trace:
        self._file.seek(self._places[asked])
        return cast(Trace, pickle.load(self._file))

    def __contains__(self, asked: object) -> bool:
        return asked in self._places

    def __iter__(self) -> Iterator[Asked]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def close(self) -> None:
        self._file.close()


class _TracingBackend:
    def __init__(self, model: Backend, traces: Traces) -> None:
        self._model, self._traceable, self._traces = model, cast(Traceable, model), traces
        self.provenance, self.require_room = model.provenance, model.require_room
        self.prefills, self.deterministic = model.prefills, model.deterministic

    def close(self) -> None:
        """Does nothing, since the catalog owns the backend that this wraps."""


class Recorder(_TracingBackend):
    """This is the baseline's backend. It keeps a trace of each reply."""

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        reply, trace = await self._traceable.traced(prompt, sampling)
        self._traces.add(Asked.of(prompt, sampling), trace)
        return reply

    async def complete(self, wanted: Iterable[Asked], at_once: int) -> None:
        """Generates again the replies that came from the cache or from an earlier try."""
        missing = (asked for asked in wanted if asked not in self._traces)
        await _for_each(missing, lambda asked: self.generate(*asked), at_once)


class Replayer(_TracingBackend):
    """This is a candidate's backend. Given a prompt that has a trace, it also replays that."""

    def __init__(self, model: Backend, traces: Traces) -> None:
        super().__init__(model, traces)
        self.divergences: dict[Asked, Divergence] = {}

    async def generate(
        self, prompt: Prompt, sampling: Sampling, on_text: OnText | None = None
    ) -> Reply:
        if (asked := Asked.of(prompt, sampling)) in self.divergences or asked not in self._traces:
            return await self._model.generate(prompt, sampling)
        both = await self._traceable.replay_and_generate(self._traces[asked], prompt, sampling)
        self.divergences[asked], reply = both
        return reply

    async def complete(self, wanted: Iterable[Asked], at_once: int) -> None:
        """Replays the traces whose prompts this model has not been asked."""

        async def replay(asked: Asked) -> None:
            self.divergences[asked] = await self._traceable.replay(self._traces[asked])

        await _for_each((each for each in wanted if each not in self.divergences), replay, at_once)


async def _for_each(
    every: Iterable[Asked], do: Callable[[Asked], Awaitable[object]], at_once: int
) -> None:
    async with running_jobs(at_once) as jobs:
        for asked in dict.fromkeys(every):
            await jobs.start(do, asked)
