"""Reads a TOML file of prompts, which has a table for each one that it replaces."""

import tomllib
from pathlib import Path

import click
from pydantic import BaseModel, ConfigDict, TypeAdapter

from driftloop import messages
from driftloop_server.core.errors import BadFileError, BadRequestError
from driftloop_server.core.files import File
from driftloop_server.core.records import located


class _Prompt(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: str
    prefill: str = ""
    stop: list[str] = []


def prompts_in(path: Path) -> messages.Prompts:
    known = [field.name for field in messages.Prompts.DESCRIPTOR.fields]
    try:
        text = File(path.name, path.read_bytes()).text()
        with located(path.name):
            tables = tomllib.loads(text)
            if not tables or not tables.keys() <= set(known):
                raise BadFileError(f"its tables must be among [{'], ['.join(known)}]")
            prompts = TypeAdapter(dict[str, _Prompt]).validate_python(tables)
    except (BadRequestError, OSError) as error:
        raise click.ClickException(str(error)) from None
    return messages.Prompts(
        **{name: messages.Prompt(**vars(prompt)) for name, prompt in prompts.items()}
    )
