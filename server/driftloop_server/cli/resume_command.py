"""Writes out the command that resumes the one which is running."""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from driftloop_server.cli import shell
from driftloop_server.cli.options import was_typed
from driftloop_server.core import secrets

_LEFT_OUT = "out", "force", "resume"


def resume_command(path: Path) -> str:
    """Repeats the flags that were typed, with `--resume` in place of `--out`."""
    context, names = click.get_current_context(), list[str]()
    inner: click.Context | None = context
    while inner and inner.parent:
        names.insert(0, inner.info_name or "")
        inner = inner.parent
    return shell.joined(["driftloop", *names, *_typed(context), "--resume", _plain(path)])


def _typed(context: click.Context) -> Iterator[str]:
    for parameter in context.command.params:
        if not parameter.name or parameter.name in _LEFT_OUT or not was_typed(parameter.name):
            continue
        value = context.params[parameter.name]
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(parameter, click.Option):
                yield parameter.opts[0]
            if each is not True:
                yield _without_secret(each) if "endpoint" in parameter.name else _plain(each)


def _plain(value: object) -> str:
    is_like_a_flag = isinstance(value, Path) and str(value).startswith("-")
    return os.path.join(os.curdir, str(value)) if is_like_a_flag else str(value)


def _without_secret(setting: object) -> str:
    name, _, value = str(setting).partition("=")
    is_shown = value in ("", "null") or value.startswith("env:")
    is_secret = secrets.is_secret(name) or (value.startswith("{") and secrets.is_secret(value))
    return f"{name}={secrets.HIDDEN}" if is_secret and not is_shown else str(setting)
