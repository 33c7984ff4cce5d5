"""This is the Python client of driftloop.

    from driftloop import Client, messages

    with Client() as client:
        for event in client.run_study(messages.RunStudyRequest()):
            print(event)

The names exported here are public, and so are the generated code in `driftloop.v1` and the Inspect
AI tasks.
"""

from driftloop import messages
from driftloop.access import Access
from driftloop.async_client import AsyncClient
from driftloop.client import Client
from driftloop.errors import (
    DeadlineExceededError,
    DivergedError,
    DriftloopError,
    InvalidRequestError,
    NotFoundError,
    NotReadyError,
    UnauthenticatedError,
    UnavailableError,
)
from driftloop.local import private_server
from driftloop.own_code import tasks_from
from driftloop.plain import plain
from driftloop.recording import resume_file
from driftloop.run import Figure, Run

__all__ = [
    "Access",
    "AsyncClient",
    "Client",
    "DeadlineExceededError",
    "DivergedError",
    "DriftloopError",
    "Figure",
    "InvalidRequestError",
    "NotFoundError",
    "NotReadyError",
    "Run",
    "UnauthenticatedError",
    "UnavailableError",
    "messages",
    "plain",
    "private_server",
    "resume_file",
    "tasks_from",
]
