import socket

import pytest


@pytest.fixture(scope="session")
def loopback_only():
    """Ray listens on every interface, and it and promptfoo would call out."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these with `make test-slow`"
