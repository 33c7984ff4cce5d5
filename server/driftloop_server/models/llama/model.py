"""Runs a GGUF model inside a worker's process."""

import asyncio
import threading
from collections import abc
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import joblib
import llama_cpp as llama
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
from driftloop_server.core.settings import Settings
from driftloop_server.models.files import parts_of, sha256_of
from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import EXACT_PASS_TOKENS, WIDE_PASS_TOKENS, Context
from driftloop_server.models.llama.endings import NO_CHOICE, EndingFinder
from driftloop_server.models.llama.engine import Engine
from driftloop_server.models.llama.exactness import can_be_batch_invariant, is_batch_invariant
from driftloop_server.models.llama.inspector import Inspector
from driftloop_server.models.llama.reasoning import Reasoning
from driftloop_server.models.llama.sequence import Sequence, Update
from driftloop_server.models.llama.sizing import sizing_of
from driftloop_server.models.llama.tokenizer import Tokenizer
from driftloop_server.models.llama.tree_context import Setup

log = structlog.get_logger()


class LlamaModel:
    """This is the backend that runs a GGUF file in this process."""

    prefills = deterministic = True

    def __init__(
        self, path: Path, settings: Settings, adapter: Path | None = None, name: str = ""
    ) -> None:
        sizing = sizing_of(path, settings)
        with ExitStack() as resources:
            weights = native.load_weights(
                path,
                gpu_layers=settings.gpu_layers,
                gpu_device=settings.gpu_device,
                inexact=settings.inexact,
                overrides=sizing.overrides,
            )
            resources.callback(llama.llama_model_free, weights)
            self.tokenizer = Tokenizer(weights)
            self._endings = EndingFinder(self.tokenizer)
            threads = settings.threads or joblib.cpu_count(only_physical_cores=True)
            # A GPU's kernels go by the shape of the batch in more ways than a check could try.
            may_be_invariant = not (
                settings.gpu_layers or settings.inexact
            ) and can_be_batch_invariant(weights)
            lora = native.load_adapter(weights, adapter) if adapter else None
            context = Context(
                weights,
                slots=settings.parallel,
                most_cells=sizing.most_cells,
                threads=threads,
                pass_tokens=EXACT_PASS_TOKENS if may_be_invariant else WIDE_PASS_TOKENS,
                gpu=settings.gpu_layers != 0,
                adapter=lora,
            )
            resources.callback(context.close)
            invariant = may_be_invariant and is_batch_invariant(context)
            # With one slot and no shortcuts, each reply has the same passes whatever came before.
            alone = not invariant and context.slots == 1 and not settings.inexact
            self.provenance = Provenance(
                weights_sha256=sha256_of(parts_of(path)),
                quantization=native.file_type_of(weights),
                build=native.build(),
                chat_template=self.tokenizer.chat_template,
                context_tokens=sizing.context_tokens,
                parallel=context.slots,
                gpu_layers=settings.gpu_layers,
                gpu_device=settings.gpu_device,
                threads=threads,
                exact=invariant or alone,
                adapter_sha256=sha256_of([adapter]) if adapter else "",
                name=name or path.name,
                thinks=self.tokenizer.turn.thinking is not None,
            )
            self._engine = Engine(context, shortcuts=context.rewinds and not alone)
            resources.callback(self._engine.close)
            self._inspector = Inspector(
                Setup(weights, lora, threads, context.pass_tokens, gpu=settings.gpu_layers != 0),
                self.tokenizer,
                self._endings,
                sizing.context_tokens,
            )
            resources.callback(self._inspector.close)
            self._resources = resources.pop_all()
        self._most_cells = sizing.most_cells
        self._hardware = native.hardware(settings.gpu_layers, settings.gpu_device)
        # A cancelled call may still be tokenizing when another thread unloads the model.
        self._tokenizing, self._closed = threading.Lock(), False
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
        loop, updates = asyncio.get_running_loop(), asyncio.Queue[Update]()

        def listener(update: Update) -> None:
            loop.call_soon_threadsafe(updates.put_nowait, update)

        tokens, reasoning = self._fitting(prompt, sampling)
        # A chat template ends where the model was trained to begin, and needs no healing.
        with self._vocabulary():
            is_begun = not reasoning and (prompt.prefill or not self.tokenizer.chat_template)
            endings = self._endings.endings_of(tokens) if is_begun else NO_CHOICE
        sequence = Sequence(
            tokens,
            prompt.stop + self.tokenizer.stops,
            sampling,
            self.tokenizer,
            listener,
            endings=endings,
            reasoning=reasoning,
            call_id=call_id,
            streamed=bool(on_text),
        )
        self._engine.submit(sequence)
        try:
            while isinstance(update := await updates.get(), str):
                if on_text:
                    await on_text(update)
        finally:
            sequence.cancelled = True
        if isinstance(update, ServiceError):
            raise update
        if isinstance(update, Exception):
            raise RuntimeError("generation failed") from update
        return replace(update, hardware=self._hardware)

    async def log_likelihoods(self, passages: abc.Sequence[Passage]) -> Vector:
        return await self._inspector.log_likelihoods(passages)

    async def hidden_states(self, passages: abc.Sequence[Passage]) -> States:
        return await self._inspector.hidden_states(passages)

    def close(self) -> None:
        with self._tokenizing:
            self._closed = True
        self._resources.close()

    @contextmanager
    def _vocabulary(self) -> abc.Iterator[None]:
        with self._tokenizing:
            if self._closed:
                raise RuntimeError("the model was unloaded")
            yield

    def _fitting(self, prompt: Prompt, sampling: Sampling) -> tuple[list[int], Reasoning | None]:
        """Returns the prompt's tokens, and what follows its reasoning if the model is to think."""
        turn, reasoning = self.tokenizer.turn.thinking, None
        if sampling.thinking is Thinking.ON and not turn:
            raise BadRequestError(
                f"{self.provenance.name} cannot think: its chat template has no place for "
                "reasoning. Leave out --thinking on"
            )
        with self._vocabulary():
            if turn and sampling.thinking is not Thinking.OFF:
                reasoning = Reasoning(turn, prompt, sampling, self.tokenizer, self._endings)
            tokens = reasoning.prompt_tokens if reasoning else self.tokenizer.prompt_tokens(prompt)
        needed = (reasoning.most_tokens if reasoning else len(tokens)) + sampling.max_tokens
        if needed <= min(context := self.provenance.context_tokens, self._most_cells):
            return tokens, reasoning
        thinking = f", {sampling.max_thinking_tokens} for reasoning" * bool(reasoning)
        lower = "lower --max-tokens" + " or --max-thinking-tokens" * bool(reasoning)
        room = f"the context of {context}. Raise --context if the model allows it, or {lower}"
        if needed <= context:
            room = f"the {self._most_cells} that there is memory for. Free some, or {lower}"
        raise PromptTooLongError(
            f"a prompt of {len(tokens)} tokens{thinking} and {sampling.max_tokens} for replies do "
            f"not fit {room}"
        )
