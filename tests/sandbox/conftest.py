import pytest

from driftloop_sandbox import Limits, Sandbox


@pytest.fixture(scope="session")
def impatient():
    with Sandbox(Limits(cpu_seconds=0.2, timeouts=3, value_bytes=1 << 20)) as sandbox:
        yield sandbox
