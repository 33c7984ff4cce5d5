"""Reads a command's flags from a TOML file."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Any

import click

from driftloop_server.core.limits import LIMITS

# These name a file only sometimes, and otherwise a package, a repository or a URL.
MAY_BE_PATHS = "tasks", "model", "models", "describer", "writer", "adapters", "encoder", "entailer"


def read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Makes the file's values the command's defaults, so that a typed flag wins."""
    if path is None:
        return
    parameters = {
        flag.lstrip("-").replace("-", "_"): parameter
        for parameter in context.command.params
        for flag in parameter.opts
        if parameter.expose_value
    }
    defaults = {}
    for key, value in _load(path).items():
        parameter = parameters.get(key.replace("-", "_"))
        if parameter is None:
            close = difflib.get_close_matches(key, parameters, 1)
            hint = f". Is it {close[0]}?" if close else ""
            raise click.ClickException(f"{path}: there is no flag {key[:80]!r}{hint}")
        try:
            defaults[parameter.name or ""] = _convert(value, parameter, path.parent, context)
        except click.BadParameter as error:
            raise click.ClickException(f"{path}: {key}: {error.message}") from None
    context.default_map = defaults


def _load(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(LIMITS["text_bytes"] + 1)
        if len(content) > LIMITS["text_bytes"]:
            raise ValueError(f"it is longer than {LIMITS['text_bytes']:,} bytes")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise click.ClickException(f"{path}, line {line}: not UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise click.ClickException(f"{path}: {error}") from None


def _convert(value: Any, parameter: click.Parameter, folder: Path, context: click.Context) -> Any:
    """Checks the value as if it were typed, so that `cycles = 2.5` is refused and not rounded."""
    takes_several = parameter.multiple or parameter.nargs == -1
    if isinstance(value, list) and parameter.name == "quants":
        value = ",".join(map(str, value))
    values = value if isinstance(value, list) and takes_several else [value]
    if any(isinstance(each, list | dict) for each in values):
        raise click.BadParameter("give a string, a number, true or false")
    typed = []
    for each in values:
        text = str(each).lower() if isinstance(each, bool) else str(each)
        may_be_a_path = parameter.name in MAY_BE_PATHS and text and os.path.exists(folder / text)
        if isinstance(parameter.type, click.Path) or may_be_a_path:
            text = str(folder / Path(text).expanduser())
        parameter.type.convert(text, parameter, context)
        typed.append(text)
    return typed if takes_several else typed[0]
