from contextlib import ExitStack, closing

import pytest

from driftloop_server.core.settings import Settings
from driftloop_server.models.llama.model import LlamaModel
from random_models import random_model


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

        def load(path, adapter=None, **settings):
            chosen = Settings(**{"threads": 1, "context": 384, **settings})
            return models.enter_context(closing(LlamaModel(path, chosen, adapter)))

        yield load
