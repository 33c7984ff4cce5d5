"""Connects a command to the server that it was given, or to a private one that it starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from driftloop import Client, DriftloopError, UnavailableError
from driftloop.local import server_process
from driftloop_server.workspace.given_flags import was_typed


@contextmanager
def connected(server: str | None, settings: dict[str, Any]) -> Iterator[Client]:
    """Yields a client, and turns a failed call into one line of error.

    `settings` are for a private server.
    """
    if server:
        _refuse_typed(settings)
    with _client(server) if server else _private_server(settings) as client:
        try:
            yield client
        except UnavailableError as error:
            if error.reason:
                raise click.ClickException(str(error)) from None
            lost = (
                f"no answer from the server at {server}" if server else "the private server ended"
            )
            raise click.ClickException(f"{lost}: {error}") from None
        except DriftloopError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.FileError(error.filename, error.strerror) from None


@contextmanager
def reading_access() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot use the DRIFTLOOP_ access variables: {error}") from None


def _client(address: str) -> Client:
    with reading_access():
        return Client(address)


def _refuse_typed(settings: dict[str, Any]) -> None:
    for option in click.get_current_context().command.params:
        if option.name in settings and was_typed(option.name):
            flag = option.opts[0]
            raise click.UsageError(f"{flag} is set where the server starts, not with --server")


@contextmanager
def _private_server(settings: dict[str, Any]) -> Iterator[Client]:
    with server_process(settings) as client:
        if not client:
            raise click.exceptions.Exit(1)  # it has said why
        yield client
