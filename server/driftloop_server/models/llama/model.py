"""Runs a GGUF model inside a worker's process."""

import asyncio
import threading
from collections import abc
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import structlog

from driftloop_server.core.backend import (
    OnText,
    Passage,
    Prompt,
    Provenance,
    Reply,
    Sampling,
    Thinking,
)
from driftloop_server.core.errors import BadRequestError, PromptTooLongError, ServiceError
from driftloop_server.core.protocols import States, Vector
from driftloop_server.core.settings import DEFAULT_KV_CACHE, Settings
from driftloop_server.core.traces import Divergence, Trace
from driftloop_server.core.transplants import Donor, Receiver, TransplantScores
from driftloop_server.models.files import hash_files, list_parts, remembered_sha256
from driftloop_server.models.llama import native
from driftloop_server.models.llama.chat_template import read_template
from driftloop_server.models.llama.endings import NO_CHOICE, EndingFinder
from driftloop_server.models.llama.engine import Engine
from driftloop_server.models.llama.inspector import Inspector
from driftloop_server.models.llama.loading import loaded
from driftloop_server.models.llama.look import find_opening
from driftloop_server.models.llama.reasoning import Reasoning
from driftloop_server.models.llama.recommended import read_recommended_sampling
from driftloop_server.models.llama.replay import Replay
from driftloop_server.models.llama.scheduler import Job
from driftloop_server.models.llama.sequence import Sequence
from driftloop_server.models.llama.sizing import choose_sizing
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.llama.transplanting import transplant

log = structlog.get_logger()


class _Inbox:
    """This carries what the engine's thread says about one job to the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._updates = asyncio.Queue[object]()

    def put(self, update: object) -> None:
        self._loop.call_soon_threadsafe(self._updates.put_nowait, update)

    async def get(self) -> object:
        update = await self._updates.get()
        if isinstance(update, ServiceError):
            raise update
        if isinstance(update, Exception):
            raise RuntimeError("generation failed") from update
        return update


class LlamaModel:
    """This is the backend that runs a GGUF file in this process."""

    prefills = deterministic = True

    def __init__(
        self,
        path: Path,
        settings: Settings,
        adapter: Path | None = None,
        name: str = "",
        *,
        other_rounding: bool = False,
    ) -> None:
        layers = native.default_gpu_layers() if settings.gpu_layers is None else settings.gpu_layers
        settings = replace(settings, gpu_layers=layers)
        sizing = choose_sizing(path, settings)
        with ExitStack() as resources:
            setup, context, invariant = resources.enter_context(
                loaded(path, settings, sizing, adapter, other_rounding=other_rounding)
            )
            weights = setup.weights
            template = read_template(Path(settings.chat_template)) if settings.chat_template else ""
            files = [*list_parts(path), *filter(None, [adapter])]
            look = partial(find_opening, context, files, settings.cache_folder)
            self.tokenizer = Tokenizer(weights, template, look)
            self._endings = EndingFinder(self.tokenizer)
            # With one slot and no shortcuts, each reply has the same passes whatever came before.
            alone = not invariant and context.slots == 1 and not settings.inexact
            build = native.build()
            if setup.kernels.tiled:
                build += ", tiled" if setup.kernels.repacked else ", not repacked, tiled"
            if other_rounding:
                build += ", other rounding"
            self.provenance = Provenance(
                weights_sha256=remembered_sha256(list_parts(path), settings.cache_folder),
                quantization=native.read_file_type(weights),
                build=build,
                chat_template=self.tokenizer.chat_template,
                context_tokens=sizing.context_tokens,
                parallel=context.slots,
                gpu_layers=layers,
                gpu_device=settings.gpu_device,
                threads=setup.threads,
                exact=invariant or alone,
                adapter_sha256=hash_files([adapter]) if adapter else "",
                name=name or path.name,
                thinks=self.tokenizer.turn.thinking is not None,
                weights_bytes=sum(part.stat().st_size for part in list_parts(path)),
                other_rounding=other_rounding,
                kv_cache="" if setup.kv_cache == DEFAULT_KV_CACHE else setup.kv_cache,
                kv_bytes_per_token=sizing.cell_bytes,
                recommended_sampling=read_recommended_sampling(weights),
            )
            self._shortcuts = context.rewinds and not alone
            self._engine = Engine(context, shortcuts=self._shortcuts)
            resources.callback(self._engine.close)
            self._inspector = Inspector(setup, self.tokenizer, self._endings, sizing.context_tokens)
            resources.callback(self._inspector.close)
            self._resources = resources.pop_all()
        self._most_cells = sizing.most_cells
        self._hardware = native.hardware(layers, settings.gpu_device)
        # A cancelled call may still be tokenizing when another thread unloads the model.
        self._tokenizing = threading.Lock()
        self._closed = False
        if not self.provenance.exact and not settings.inexact:
            log.warning("replies will vary a little with batching. --parallel 1 repeats exactly")

    async def require_room(self, prompt: Prompt, sampling: Sampling) -> None:
        self._fitting(prompt, sampling)

    async def generate(
        self,
        prompt: Prompt,
        sampling: Sampling,
        on_text: OnText | None = None,
        call_id: abc.Hashable = None,
    ) -> Reply:
        """Generates a reply. The engine is shared evenly between different `call_id`s."""
        inbox = _Inbox()
        sequence = self._sequence(prompt, sampling, inbox, call_id, streamed=bool(on_text))
        with self._submitted(sequence):
            return await self._reply(inbox, on_text)

    async def render(self, prompt: Prompt, sampling: Sampling) -> str:
        turn = self.tokenizer.turn_with(sampling.system)
        if (thinking := turn.thinking) and sampling.thinking is not Thinking.OFF:
            reasoning = thinking.opening + "${reasoning}" + thinking.to_answer
            return thinking.before + prompt.message + thinking.after + reasoning + prompt.prefill
        return turn.before + prompt.message + turn.after + turn.space + prompt.prefill

    async def tokenizer_hash(self) -> str:
        with self._vocabulary():
            return self.tokenizer.sha256

    async def traced(
        self, prompt: Prompt, sampling: Sampling, call_id: abc.Hashable = None
    ) -> tuple[Reply, Trace]:
        inbox = _Inbox()
        trace = Trace()
        with self._submitted(self._sequence(prompt, sampling, inbox, call_id, trace=trace)):
            return await self._reply(inbox), trace

    async def replay(self, trace: Trace, call_id: abc.Hashable = None) -> Divergence:
        if not self._can_replay(trace):
            return Divergence()
        inbox = _Inbox()
        with self._submitted(Replay(trace, inbox.put, call_id=call_id)):
            return cast(Divergence, await inbox.get())

    async def replay_and_generate(
        self, trace: Trace, prompt: Prompt, sampling: Sampling, call_id: abc.Hashable = None
    ) -> tuple[Divergence, Reply]:
        # A model without shortcuts is exact only if a reply gets the same passes as in `generate`.
        if not (self._shortcuts and self._can_replay(trace)):
            divergence = await self.replay(trace, call_id)
            return divergence, await self.generate(prompt, sampling, call_id=call_id)
        replayed = _Inbox()
        replied = _Inbox()
        follower = self._sequence(prompt, sampling, replied, call_id)
        with self._submitted(Replay(trace, replayed.put, follower, call_id), follower):
            return cast(Divergence, await replayed.get()), await self._reply(replied)

    async def log_likelihoods(self, passages: abc.Sequence[Passage]) -> Vector:
        return await self._inspector.log_likelihoods(passages)

    async def hidden_states(self, passages: abc.Sequence[Passage]) -> States:
        return await self._inspector.hidden_states(passages)

    async def transplant(
        self, donors: abc.Sequence[Donor], receivers: abc.Sequence[Receiver]
    ) -> TransplantScores:
        return await transplant(self._inspector, donors, receivers)

    def close(self) -> None:
        with self._tokenizing:
            self._closed = True
        self._resources.close()

    def _can_replay(self, trace: Trace) -> bool:
        room = min(self.provenance.context_tokens, self._most_cells)
        return bool(trace.distributions) and len(trace.tokens) <= room

    def _sequence(
        self,
        prompt: Prompt,
        sampling: Sampling,
        inbox: _Inbox,
        call_id: abc.Hashable,
        *,
        streamed: bool = False,
        trace: Trace | None = None,
    ) -> Sequence:
        tokens, reasoning = self._fitting(prompt, sampling)
        # A chat template ends where the model was trained to begin, and needs no healing.
        with self._vocabulary():
            is_begun = not reasoning and (prompt.prefill or not self.tokenizer.chat_template)
            endings = self._endings.find_endings(tokens) if is_begun else NO_CHOICE
        return Sequence(
            tokens,
            prompt.stop + self.tokenizer.stops + (reasoning.stops if reasoning else ()),
            sampling,
            self.tokenizer,
            inbox.put,
            endings=endings,
            reasoning=reasoning,
            call_id=call_id,
            streamed=streamed,
            trace=trace,
        )

    @contextmanager
    def _submitted(self, job: Job, *followers: Sequence) -> abc.Iterator[None]:
        self._engine.submit(job)
        try:
            yield
        finally:
            for each in (job, *followers):
                each.cancelled = True

    async def _reply(self, inbox: _Inbox, on_text: OnText | None = None) -> Reply:
        while isinstance(update := await inbox.get(), str):
            if on_text:
                await on_text(update)
        return replace(cast(Reply, update), hardware=self._hardware)

    @contextmanager
    def _vocabulary(self) -> abc.Iterator[None]:
        with self._tokenizing:
            if self._closed:
                raise RuntimeError("the model was unloaded")
            yield

    def _fitting(self, prompt: Prompt, sampling: Sampling) -> tuple[list[int], Reasoning | None]:
        """Returns the prompt's tokens, and what follows its reasoning if the model is to think."""
        turn = self.tokenizer.turn_with(sampling.system).thinking
        reasoning = None
        if sampling.thinking is Thinking.ON and not turn:
            raise BadRequestError(
                f"{self.provenance.name} cannot think: its chat template does not ask it to, and "
                "it does not begin to by itself. Leave out --thinking on, or give another "
                "--chat-template"
            )
        with self._vocabulary():
            if turn and sampling.thinking is not Thinking.OFF:
                reasoning = Reasoning(turn, prompt, sampling, self.tokenizer, self._endings)
                tokens = reasoning.prompt_tokens
            else:
                tokens = self.tokenizer.prompt_tokens(prompt, sampling.system)
        needed = (reasoning.most_tokens if reasoning else len(tokens)) + sampling.max_tokens
        context = self.provenance.context_tokens
        if needed <= min(context, self._most_cells):
            return tokens, reasoning
        thinking = ""
        lower = "lower --max-tokens"
        if reasoning:
            thinking = f", {sampling.max_thinking_tokens} for reasoning"
            lower += " or --max-thinking-tokens"
        room = f"the context of {context}. Raise --context if the model allows it, or {lower}"
        if needed <= context:
            room = f"the {self._most_cells} that there is memory for. Free some, or {lower}"
        raise PromptTooLongError(
            f"a prompt of {len(tokens)} tokens{thinking} and {sampling.max_tokens} for replies do "
            f"not fit {room}"
        )
