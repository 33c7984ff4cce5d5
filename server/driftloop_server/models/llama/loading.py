"""Loads a model with the fastest kernels that pass the check of exactness."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import llama_cpp as llama

from driftloop_server.core.settings import Settings
from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import Context, Setup
from driftloop_server.models.llama.exactness import can_be_batch_invariant, is_batch_invariant
from driftloop_server.models.llama.kernels import WIDE_PASS_TOKENS, kernels_for
from driftloop_server.models.llama.sizing import Sizing


class Loaded(NamedTuple):
    setup: Setup
    context: Context
    is_batch_invariant: bool


@contextmanager
def loaded(
    path: Path, settings: Settings, sizing: Sizing, adapter: Path | None, *, other_rounding: bool
) -> Iterator[Loaded]:
    gpu, threads = settings.gpu_layers != 0, joblib.cpu_count(only_physical_cores=True)
    load = partial(
        native.load_weights,
        path,
        gpu_layers=settings.gpu_layers,
        gpu_device=settings.gpu_device,
        overrides=sizing.overrides,
    )
    with ExitStack() as resources:
        resources.callback(llama.llama_model_free, weights := load())
        fastest = kernels_for(weights, gpu=gpu, inexact=settings.inexact)
        # A GPU's kernels go by the shape of the batch in more ways than a check could try.
        may_be_invariant = not (gpu or settings.inexact) and can_be_batch_invariant(weights)
        if not may_be_invariant:
            fastest = replace(fastest, pass_tokens=WIDE_PASS_TOKENS)
        for kernels in (fastest, replace(fastest, repacked=False)):
            if fastest.repacked:  # which is decided as the weights load
                resources.close()
                resources.callback(
                    llama.llama_model_free, weights := load(repacked=kernels.repacked)
                )
            lora = native.load_adapter(weights, adapter) if adapter else None
            setup = Setup(weights, kernels, settings.threads or threads, gpu, lora, other_rounding)
            context = Context(setup, slots=settings.parallel, most_cells=sizing.most_cells)
            resources.callback(context.close)
            is_invariant = may_be_invariant and is_batch_invariant(context)
            if is_invariant or not (may_be_invariant and kernels.repacked):
                break
        yield Loaded(setup, context, is_invariant)
