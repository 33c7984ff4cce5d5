"""Reads the sampling that a model's makers recommend, which a GGUF has from generation_config."""

from contextlib import suppress

import llama_cpp as llama

from driftloop_server.models.llama import native

# Each key under `general.sampling` has its field in Sampling, and the range that makes sense.
_KEYS = {
    "temp": ("temperature", 0, 10),
    "top_p": ("top_p", 1e-6, 1),
    "top_k": ("top_k", 1, 2**31 - 1),
    "min_p": ("min_p", 0, 1),
    "penalty_repeat": ("repeat_penalty", 0.1, 10),
}


def read_recommended_sampling(weights: llama.llama_model_p) -> tuple[tuple[str, float], ...]:
    found: dict[str, float] = {}
    for key, (name, lowest, highest) in _KEYS.items():
        with suppress(ValueError):  # the file lacks it
            value = float(native.metadata(weights, f"general.sampling.{key}"))
            if lowest <= value <= highest:
                found[name] = int(value) if name == "top_k" else value
    if found.keys() & {"top_p", "top_k", "min_p"}:
        found.setdefault("temperature", 1.0)  # transformers saves no value that is its default
    return tuple(found.items())
