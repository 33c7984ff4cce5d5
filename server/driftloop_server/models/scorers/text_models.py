"""Holds what the encoder and the entailer share, as two torch models that read text."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
import transformers
from transformers.utils import logging as transformers_logging

from driftloop_server.core.errors import ModelLoadError
from driftloop_server.core.logs import adopt_hub_logs


@contextmanager
def loading(what: str) -> Iterator[None]:
    torch.set_num_threads(1)  # or its OpenMP workers would crowd llama.cpp's
    adopt_hub_logs()
    transformers_logging.disable_progress_bar()
    transformers_logging.set_verbosity_error()
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ModelLoadError(f"cannot load {what}: {cause}") from None


def require_known_architecture(model: torch.nn.Module) -> None:
    """Raises ValueError if the model needs code that transformers lacks.

    Otherwise transformers would build the nearest architecture that it knows, with random weights
    for the rest.
    """
    for part in model.modules():
        config = getattr(part, "config", None)
        known = (
            hasattr(transformers, name) for name in getattr(config, "architectures", None) or ()
        )
        if getattr(config, "auto_map", None) and not any(known):
            raise ValueError("it needs code of its own, which is not run here")


def weights_sha256(model: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()


def torch_thread(name: str) -> ThreadPoolExecutor:
    """Returns one thread, which leaves the cores to llama.cpp and sums in one order anywhere."""
    return ThreadPoolExecutor(1, name, torch.set_num_threads, (1,))


def halves(text: str) -> tuple[str, str]:
    """Cuts the text in two near its middle, at a space if there is one."""
    middle = len(text) // 2
    space = text.rfind(" ", middle // 2, middle)
    cut = space + 1 if space >= 0 else middle
    return text[:cut], text[cut:]
