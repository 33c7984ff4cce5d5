"""The tokenizers of Qwen2, Llama 3 and Llama 2, which come with the source of llama.cpp."""

from functools import cache

import numpy as np
import pytest

from driftloop_server.core.backend import Sampling
from driftloop_server.models.llama import native
from driftloop_server.models.llama.endings import EndingFinder
from driftloop_server.models.llama.sequence import Sequence
from driftloop_server.models.llama.tokenizer import Tokenizer
from folders import ROOT

FOLDER = ROOT / "build/llama-source/vendor/llama.cpp/models"
finder_of = cache(EndingFinder)


@cache
def real_tokenizer(name):
    if not FOLDER.exists():
        pytest.skip("`make build/llama-source` has not fetched the vocabularies")
    return Tokenizer(native.load_weights(FOLDER / f"ggml-vocab-{name}.gguf", vocabulary_only=True))


def fed_and_written(tokenizer, begun, rest):
    """Plays a model that knows only the natural tokens of `begun + rest`, and is lost off them."""
    natural, prompt, told = tokenizer.tokens(begun + rest), tokenizer.tokens(begun), []
    endings = finder_of(tokenizer).find_endings(prompt)
    sequence = Sequence(
        prompt, (), Sampling(), tokenizer, told.append, endings=endings, streamed=True
    )
    while (
        len(sequence.tokens) < len(natural) and sequence.tokens == natural[: len(sequence.tokens)]
    ):
        logits = np.zeros(tokenizer.size, np.float32)
        logits[natural[len(sequence.tokens)]] = 50
        sequence.advance(logits)
    return sequence.tokens, "".join(told)
