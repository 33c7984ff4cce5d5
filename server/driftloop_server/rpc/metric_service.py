"""Implements MetricService."""

import asyncio

from driftloop import messages
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.language import Program
from driftloop_server.core.limits import require_within
from driftloop_server.execution.prepared_tests import unchecked_tests
from driftloop_server.experiments import requests, runner
from driftloop_server.experiments.comparison import compare_files
from driftloop_server.experiments.cycle.entailment import judge_entailment
from driftloop_server.experiments.cycle.rescoring import RescoringExperiment
from driftloop_server.experiments.cycle.similarity import code_similarity, text_similarity
from driftloop_server.experiments.session import Lab, Session
from driftloop_server.languages import language_named
from driftloop_server.rpc.streams import Context, event_writer
from driftloop_server.rpc.uploads import received
from driftloop_server.runs.conversion import to_message
from driftloop_server.runs.records import execution_message


class MetricService:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._catalog, self._sandbox = lab

    async def CompareText(
        self, request: messages.CompareTextRequest, _: object
    ) -> messages.CompareTextResponse:
        for name, text in (("`first`", request.first), ("`second`", request.second)):
            limit = "entailment_bytes" if request.entailment else "text_bytes"
            require_within(limit, len(text.encode()), name)
            if not text.strip():
                raise BadRequestError(f"{name} is empty")
        encoder = await self._catalog.encoder.get()
        first, second = await encoder.embed(request.first), await encoder.embed(request.second)
        entailment = None
        if request.entailment:
            entailer = await self._catalog.entailer.get()
            entailment = await judge_entailment(request.first, request.second, entailer)
        return to_message(
            messages.CompareTextResponse,
            similarity=text_similarity(first, second),
            entailment=entailment,
        )

    async def CompareCode(
        self, request: messages.CompareCodeRequest, _: object
    ) -> messages.CompareCodeResponse:
        for name, code in (("`first`", request.first), ("`second`", request.second)):
            require_within("program_bytes", len(code.encode()), name)
        task = requests.tests_as_task(request, request.first)
        await self._sandbox.info_for(task.language)
        tests = unchecked_tests(task)
        first = await tests.run(Program(request.first, task.entry_point), self._sandbox)
        second = await tests.run(Program(request.second, task.entry_point), self._sandbox)
        compute_shape = language_named(task.language).compute_shape
        one = await asyncio.to_thread(compute_shape, request.first, request.entry_point)
        other = await asyncio.to_thread(compute_shape, request.second, request.entry_point)
        return messages.CompareCodeResponse(
            similarity=code_similarity(first.results, second.results, task.tolerance),
            first=execution_message(first),
            second=execution_message(second),
            tree_similarity=one.similarity(other) if one and other else None,
            tree_equal=one.equals(other) if one and other else None,
        )

    async def ScoreChains(self, request: messages.ScoreChainsRequest, context: Context) -> None:
        await self._score(request, requests.file(request.file), context)

    async def ScoreChainsInParts(
        self, first: messages.ScoreChainsRequest, context: Context
    ) -> None:
        async with received(first, context, "file") as (file,):
            await self._score(first, file, context)

    async def CompareRuns(
        self, request: messages.CompareRunsRequest, _: object
    ) -> messages.CompareRunsResponse:
        files = map(requests.file, (request.first, request.second))
        return await asyncio.to_thread(compare_files, request, *files)

    async def CompareRunsInParts(
        self, first: messages.CompareRunsRequest, context: Context
    ) -> messages.CompareRunsResponse:
        async with received(first, context, "first", "second") as files:
            return await asyncio.to_thread(compare_files, first, *files)

    async def _score(
        self, request: messages.ScoreChainsRequest, file: File, context: Context
    ) -> None:
        session = Session(self._lab, event_writer(context))
        rescoring = await asyncio.to_thread(RescoringExperiment, request, file, session)
        await runner.run(rescoring, session)
