from contextlib import ExitStack, closing

import pytest

from driftloop_server.core.settings import Settings
from driftloop_server.models.llama import kernels
from driftloop_server.models.llama.model import LlamaModel
from random_models import random_model

# The first model of a process would decide, and so the order of the tests.
kernels._process_tiles(wanted=True, inexact=False)


@pytest.fixture
def make(tmp_path):
    def make(*description, **options):
        return random_model(
            tmp_path / f"{len(list(tmp_path.iterdir()))}.gguf", *description, **options
        )

    return make


@pytest.fixture
def load():
    """On one thread, since these tests share the cores."""
    with ExitStack() as models:

        def load(path, adapter=None, other_rounding=False, **settings):
            chosen = Settings(**{"threads": 1, "context": 384, **settings})
            model = LlamaModel(path, chosen, adapter, other_rounding=other_rounding)
            return models.enter_context(closing(model))

        yield load
