"""Reads a TOML file of prompts, which has a table for each one that it replaces."""

import tomllib
from pathlib import Path
from typing import Any

from driftloop import messages


def read_prompts(path: Path) -> messages.Prompts:
    """Raises a ValueError that names the file, and the key that is at fault."""
    known = [field.name for field in messages.Prompts.DESCRIPTOR.fields]
    try:
        tables = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
        if not tables or not tables.keys() <= set(known):
            raise ValueError(f"its tables must be among [{'], ['.join(known)}]")
        return messages.Prompts(**{name: _parse_prompt(name, tables[name]) for name in tables})
    except UnicodeDecodeError:
        raise ValueError(f"{path.name}: not UTF-8. Save the file as UTF-8") from None
    except RecursionError:
        raise ValueError(f"{path.name}: it nests too deeply") from None
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _parse_prompt(name: str, table: Any) -> messages.Prompt:
    if not isinstance(table, dict) or "message" not in table:
        raise ValueError(f"`{name}.message` is missing")
    fields = messages.Prompt.DESCRIPTOR.fields_by_name
    for key, value in table.items():
        if key not in fields:
            raise ValueError(f"`{name}.{key}` is not among {', '.join(fields)}")
        if fields[key].is_repeated:
            if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
                raise ValueError(f"`{name}.{key}` must be a list of strings")
        elif not isinstance(value, str):
            raise ValueError(f"`{name}.{key}` must be a string")
    return messages.Prompt(**table)
