"""Loads a model with the fastest kernels that pass the check of exactness."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import joblib
import llama_cpp as llama

from driftloop_server.core.settings import Settings
from driftloop_server.models.files import Note, list_parts
from driftloop_server.models.llama import native
from driftloop_server.models.llama.context import Context, ContextSetup
from driftloop_server.models.llama.exactness import can_be_batch_invariant, is_batch_invariant
from driftloop_server.models.llama.kernels import WIDE_PASS_TOKENS, Kernels, kernels_for
from driftloop_server.models.llama.sizing import Sizing


class Loaded(NamedTuple):
    setup: ContextSetup
    context: Context
    is_batch_invariant: bool


@contextmanager
def loaded(
    path: Path, settings: Settings, sizing: Sizing, adapter: Path | None, *, other_rounding: bool
) -> Iterator[Loaded]:
    gpu = bool(settings.gpu_layers)
    threads = settings.threads or joblib.cpu_count(only_physical_cores=True)
    load = partial(
        native.load_weights,
        path,
        gpu_layers=settings.gpu_layers or 0,
        gpu_device=settings.gpu_device,
        overrides=sizing.overrides,
    )
    files = list_parts(path)
    if adapter:
        files.append(adapter)
    with ExitStack() as resources:
        weights = load()
        resources.callback(llama.llama_model_free, weights)
        fastest = kernels_for(weights, gpu=gpu, inexact=settings.inexact)
        # A GPU's kernels go by the shape of the batch in more ways than a check could try.
        may_be_invariant = not (gpu or settings.inexact) and can_be_batch_invariant(weights)
        if not may_be_invariant:
            fastest = replace(fastest, pass_tokens=WIDE_PASS_TOKENS)
        for kernels in _list_choices(fastest):
            if kernels != fastest or kernels.repacked:  # weights are repacked only as they load
                resources.close()
                weights = load(repacked=kernels.repacked)
                resources.callback(llama.llama_model_free, weights)
            lora = native.load_adapter(weights, adapter) if adapter else None
            setup = ContextSetup(
                weights, kernels, threads, gpu, lora, other_rounding, settings.kv_cache
            )
            slots = settings.parallel or min(sizing.slots, kernels.most_rows)
            context = Context(setup, slots=slots, most_cells=sizing.most_cells)
            resources.callback(context.close)
            is_invariant = may_be_invariant and _passes(context, setup, files, settings)
            if is_invariant or not may_be_invariant:
                break
        yield Loaded(setup, context, is_invariant)


def _list_choices(fastest: Kernels) -> list[Kernels]:
    """Returns those kernels, and then the slower ones to try if they fail the check."""
    plain = replace(fastest, repacked=False)
    narrow = [replace(kernels, block_tokens=0) for kernels in (fastest, plain)]
    return list(dict.fromkeys([fastest, plain, *narrow]))


def _passes(context: Context, setup: ContextSetup, files: list[Path], settings: Settings) -> bool:
    """Checks exactness, unless the same files have passed with this build, CPU and setup."""
    machine = native.build(), native.hardware(0, None), version("driftloop")
    choices = setup.kernels, setup.threads, setup.other_rounding, context.slots, settings.context
    note = Note(settings.cache_folder, files, about=(machine, choices, setup.kv_cache))
    if note.read() != b"exact":
        if not is_batch_invariant(context):
            return False
        note.write(b"exact")
    return True
