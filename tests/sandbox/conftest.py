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


def _sandbox_for_languages(limits):
    if sys.platform != "linux":
        pytest.skip("JavaScript and C++ need the kernel's sandbox")
    return Sandbox(limits, kind="kernel")


@pytest.fixture(scope="session")
def kernel():
    with _sandbox_for_languages(Limits()) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def impatient_kernel():
    limits = Limits(cpu_seconds=0.3, memory_bytes=128 << 20, value_bytes=1 << 20)
    with _sandbox_for_languages(limits) as sandbox:
        yield sandbox
