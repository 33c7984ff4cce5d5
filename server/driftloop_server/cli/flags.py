"""Sorts a command's flags into the settings of its private server and the fields of its request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from google.protobuf.message import Message

from driftloop import request_builder
from driftloop.errors import FlagError
from driftloop.request_builder import M, takes_flag
from driftloop_server.core.settings import Settings
from driftloop_server.workspace.given_flags import was_typed


class NothingChanged(click.exceptions.Exit):
    """`--since` has left no function to measure, which ends a command as a success."""


def take_settings(kind: type[Message], flags: dict[str, Any], server: str | None) -> dict[str, Any]:
    """Removes from `flags` those that configure a server, and returns them."""
    settings = {
        field.name: flags.pop(field.name) for field in fields(Settings) if field.name in flags
    }
    if server and "parallel" in settings:
        # A running server has its own limit, so the flag then limits only this request.
        parallel = settings.pop("parallel")
        if was_typed("parallel") and takes_flag(kind, "parallel"):
            flags["parallel"] = parallel
    return settings


def list_inputs(kind: type[Message], flags: Mapping[str, Any]) -> list[Path]:
    """Returns the files that a request's flags name, which no output may replace."""
    inputs: list[Path] = []
    if takes_flag(kind, "task_set"):
        inputs += map(Path, flags["tasks"])  # these are strings, as one may name a package
    for value in flags.values():
        values = value if isinstance(value, tuple) else [value]
        inputs += [each for each in values if isinstance(each, Path)]
    return inputs


def build_request(kind: type[M], flags: Mapping[str, Any], settings: Mapping[str, Any]) -> M:
    """`settings` choose the sandbox in which tasks are made from the user's own code."""

    def make_tasks(*paths: str, **own_code: Any) -> Sequence[Mapping[str, Any]]:
        from driftloop_server.cli.tasks import make_with_progress
        from driftloop_server.present.results.own_tasks import headline

        made = make_with_progress(paths, 0, {**own_code, **settings})
        click.echo(headline(made, made.since), err=True)
        if made.is_unchanged:
            raise NothingChanged
        click.echo("`driftloop tasks` says more, and saves them.", err=True)
        made.require_a_task()
        return made.list_records()

    given = {name: value for name, value in flags.items() if value != ()}
    with reading_inputs():
        return request_builder.build_request(kind, given, make_tasks)


@contextmanager
def reading_inputs() -> Iterator[None]:
    """Turns a bad flag, or a bad file that one names, into one line of error."""
    try:
        yield
    except FlagError as error:
        raise click.UsageError(str(error)) from None
    except FileNotFoundError as error:
        raise click.BadParameter(f"Path {error.filename!r} does not exist.") from None
    except OSError as error:
        raise click.FileError(str(error.filename), error.strerror) from None
    except ValueError as error:
        raise click.ClickException(str(error)) from None
