"""Connects a command to the server that it was given, or to a private one that it starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from driftloop import Client, DriftloopError, UnavailableError, messages
from driftloop.local import server_process
from driftloop_server.cli.options import was_typed
from driftloop_server.core.errors import LimitError
from driftloop_server.core.limits import require_within
from driftloop_server.core.settings import QUICK_START_MODEL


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
            lost = (
                f"no answer from the server at {server}" if server else "the private server ended"
            )
            raise click.ClickException(str(error) if error.reason else f"{lost}: {error}") from None
        except DriftloopError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.FileError(error.filename, error.strerror) from None


def choose_model(
    server: str | None, model: str | None, settings: dict[str, Any]
) -> tuple[str, int | None]:
    """Returns a request's alias and `parallel`. A private server gets them in `settings`."""
    if not server:
        settings["models"] = [QUICK_START_MODEL if model is None else model]
        return "", None
    parallel = settings.pop("parallel")
    return model or "", parallel if was_typed("parallel") else None


def sampling(choices: dict[str, Any]) -> messages.Sampling:
    """Builds the sampling settings from their flags' values, which it removes from `choices`."""
    names = "temperature", "top_p", "seed", "max_tokens", "max_thinking_tokens"
    thinking = messages.Thinking.Value(f"THINKING_{choices.pop('thinking').upper()}")
    return messages.Sampling(thinking=thinking, **{name: choices.pop(name) for name in names})


def upload(path: Path, name: str = "") -> messages.File:
    name = name or click.format_filename(path, shorten=True)
    try:
        require_within("request_bytes", path.stat().st_size, name)
        return messages.File(name=name, content=path.read_bytes())
    except OSError as error:
        raise click.FileError(name, error.strerror) from None
    except LimitError as error:
        raise click.ClickException(f"{error}. Compress it with gzip, or split it") from None


def uploads(paths: Sequence[Path]) -> list[messages.File]:
    return [upload(path, name) for path, name in zip(paths, names_of(paths), strict=True)]


def names_of(paths: Sequence[Path]) -> list[str]:
    """Names files by their whole paths only where that is what tells them apart."""
    distinct = len({path.name for path in paths}) == len(paths)
    return [click.format_filename(path, shorten=distinct) for path in paths]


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
