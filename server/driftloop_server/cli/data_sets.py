"""Finds the task files in a data set's folder, as the hub's tools download or save it."""

import re
from collections import defaultdict
from pathlib import Path

import click

_DATA = re.compile(r"(?i).*\.(parquet|arrow|jsonl?|[ct]sv)(\.gz)?")
_NOT_DATA = re.compile(r"dataset_(infos?|dict)\.json|state\.json|cache-.*")
_SHARD = re.compile(r"-\d+-of-\d+(-\w+)?|^\d+(?=\.)")
_TEST_SPLIT = re.compile(r"(?<![a-z])test(?![a-z])")


def is_a_project(folder: Path) -> bool:
    """Tells a folder of code from that of a data set, which may have a script or two as well."""
    if any((folder / name).exists() for name in ("__init__.py", "pyproject.toml", "setup.py")):
        return True
    names = [path.name for path in folder.rglob("*")]
    is_code = any(name.endswith(".py") for name in names)
    return is_code and ("__init__.py" in names or not any(map(_DATA.fullmatch, names)))


def files_of(folder: Path) -> list[Path]:
    """Returns the shards of the only split, or else of the only test split."""
    splits = defaultdict[str, list[Path]](list)
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in inner.parts)
        if _DATA.fullmatch(path.name) and not (is_hidden or _NOT_DATA.fullmatch(path.name)):
            splits[inner.with_name(_SHARD.sub("*", path.name)).as_posix()].append(path)
    if not splits:
        raise click.ClickException(f"{folder} holds no Parquet, Arrow, JSON or CSV file")
    chosen = list(splits) if len(splits) == 1 else list(filter(_TEST_SPLIT.search, splits))
    if len(chosen) != 1:
        listed = ", ".join((chosen or list(splits))[:12])
        raise click.ClickException(f"{folder} holds several data sets. Name one of: {listed}")
    if len(splits) > 1:
        click.echo(f"Using the test split, {folder / chosen[0]}", err=True)
    shards = splits[chosen[0]]
    if (total := re.search(r"-of-(\d+)", shards[0].name)) and int(total[1]) != len(shards):
        raise click.ClickException(f"{folder} has {len(shards)} of {int(total[1])} shards")
    return shards
