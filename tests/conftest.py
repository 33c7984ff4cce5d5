import logging
import os
import sys
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings

from driftloop_sandbox import Sandbox
from driftloop_server.core.limits import LIMITS

pytest_plugins = ["scripted_service"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

_USING_TORCH = {
    "test_transplant.py",
    "test_conversion.py",
    "test_engine.py",
    "test_probes.py",
    "test_tuning.py",
}


def pytest_configure(config):
    # As a server does. Its log goes to pytest, and not into the output of a command under test.
    structlog.configure(
        processors=[structlog.processors.format_exc_info, structlog.processors.JSONRenderer()],
        logger_factory=lambda *_: logging.getLogger("driftloop_server"),
    )
    sys.set_int_max_str_digits(LIMITS["integer_digits"])
    # Each worker gets cores of its own, as llama.cpp slows many times over on one that is shared.
    if (worker := getattr(config, "workerinput", None)) and sys.platform == "linux":
        cores, number = sorted(os.sched_getaffinity(0)), int(worker["workerid"].removeprefix("gw"))
        os.sched_setaffinity(0, cores[number :: worker["workercount"]] or cores)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all the tests that share a server or a model which is slow to load."""
    for item in items:
        is_real = item.path.parent.name == "real_model"
        if is_real and {"server", "llama_server"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("served"))
        elif item.path.name in _USING_TORCH and is_real:
            item.add_marker(pytest.mark.xdist_group("torch"))


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("DRIFTLOOP_REFERENCE_DATA")
    if not folder:
        pytest.skip("DRIFTLOOP_REFERENCE_DATA does not name a folder of public benchmarks")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox
