"""Every test here that takes a sandbox runs on each kind that this machine has."""

import sys

import pytest

from driftloop_sandbox import Limits, Sandbox

LINUX = pytest.mark.skipif(sys.platform != "linux", reason="the kernel's sandbox needs Linux")


@pytest.fixture(
    scope="session",
    params=[pytest.param("kernel", marks=LINUX), pytest.param("wasm", marks=pytest.mark.thorough)],
)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def sandbox(kind):
    with Sandbox(kind=kind) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def impatient(kind):
    with Sandbox(Limits(cpu_seconds=0.2, timeouts=3, value_bytes=1 << 20), kind=kind) as sandbox:
        yield sandbox
