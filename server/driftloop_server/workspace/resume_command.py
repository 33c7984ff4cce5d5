"""Writes out the command that resumes the one which is running."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from driftloop_server.core import secrets, shell
from driftloop_server.present.document import printable
from driftloop_server.workspace.given_flags import was_typed

_LEFT_OUT = "out", "force", "resume"
_URL = re.compile(r"(?i)https?://[^#]*")


def how_to_continue(path: Path) -> str:
    """Repeats the flags that were typed, with `--resume` in place of `--out`, and no secret."""
    context, names = click.get_current_context(), list[str]()
    inner: click.Context | None = context
    while inner and inner.parent:
        names.insert(0, inner.info_name or "")
        inner = inner.parent
    arguments = [*names, *_list_typed(context), "--resume", _format_argument(path)]
    command = shell.joined(["driftloop", *arguments])
    if hidden := [each for each in (secrets.HIDDEN_URL, secrets.HIDDEN) if each in command]:
        return f"To continue it, fill in {' and '.join(hidden)}:\n  {printable(command)}"
    return f"To continue it:\n  {printable(command)}"


def _list_typed(context: click.Context) -> Iterator[str]:
    for parameter in context.command.params:
        name = parameter.name or ""
        if name in _LEFT_OUT or not was_typed(name) or context.params.get(name, False) is False:
            continue
        value = context.params[name]
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(parameter, click.Option):
                yield parameter.opts[0]
            if each is not True:
                yield without_secret(name, _format_argument(each))


def _format_argument(value: object) -> str:
    is_like_a_flag = isinstance(value, Path) and str(value).startswith("-")
    return os.path.join(os.curdir, str(value)) if is_like_a_flag else str(value)


def without_secret(parameter: str, argument: str) -> str:
    name, _, text = argument.partition("=")
    if parameter == "endpoint_headers":
        is_secret = bool(text) and not text.startswith("env:")
    elif parameter == "endpoint_fields":
        value: object = text or None
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
        is_secret = any(secrets.hidden_values({name.rpartition(":")[2]: value}))
    else:
        return _URL.sub(secrets.HIDDEN_URL, argument)
    return f"{name}={secrets.HIDDEN}" if is_secret else argument
