"""Finds out what TASKS names: task files, the folder of a data set, or the caller's own code."""

import errno
import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from driftloop import messages
from driftloop.file_parts import FilePath, name_files, read_file
from driftloop.run_file import read_lines

_MODULE = re.compile(r"[A-Za-z_][\w-]*(\.\w+)*")
_FILE_NAME = re.compile(r"(?i).*\.(jsonl?|gz|[ct]sv|parquet|arrow|txt|py|js|ts|cpp)")
_PROJECT_FILES = "__init__.py", "pyproject.toml", "setup.py"
# The hub's tools download or save a data set as files of these names.
_DATA = re.compile(r"(?i).*\.(parquet|arrow|jsonl?|[ct]sv)(\.gz)?")
_NOT_DATA = re.compile(r"dataset_(infos?|dict)\.json|state\.json|cache-.*")
_SHARD = re.compile(r"-\d+-of-\d+(-\w+)?|^\d+(?=\.)")
_TEST_SPLIT = re.compile(r"(?<![a-z])test(?![a-z])")
_RESULT_LINES = b'{"step":', b'{"chain_finished":', b'{"prediction":'


def is_own_code(names: Sequence[FilePath]) -> bool:
    """Says whether they name a project, a package or modules, and not task files or a script."""
    for each in names:
        name, path = os.fspath(each), Path(each)
        if not path.exists():
            if _FILE_NAME.fullmatch(name) or not _MODULE.fullmatch(name):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
            return True  # it may be an installed package
        if path.is_dir():
            if _is_a_project(path):
                return True
        elif path.suffix == ".py" and (len(names) > 1 or path.with_name("__init__.py").exists()):
            return True
    return False


def is_a_script(names: Sequence[FilePath]) -> bool:
    return len(names) == 1 and Path(names[0]).suffix == ".py" and Path(names[0]).is_file()


def read_task_files(names: Sequence[FilePath]) -> list[messages.File]:
    """Reads each file, and the shards in each folder."""
    paths: list[Path] = []
    for path in map(Path, names):
        paths += _find_shards(path) if path.is_dir() else [path]
    return list(map(_read_task_file, paths, name_files(paths)))


def _is_a_project(folder: Path) -> bool:
    """Tells a folder of code from that of a data set, which may have a script or two as well."""
    if any((folder / name).exists() for name in _PROJECT_FILES):
        return True
    names = [path.name for path in folder.rglob("*")]
    is_code = any(name.endswith(".py") for name in names)
    return is_code and ("__init__.py" in names or not any(map(_DATA.fullmatch, names)))


def _find_shards(folder: Path) -> list[Path]:
    """Returns the shards of the only split, or else of the only test split."""
    splits = defaultdict[str, list[Path]](list)
    for path in sorted(folder.rglob("*")):
        inner = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in inner.parts)
        if _DATA.fullmatch(path.name) and not (is_hidden or _NOT_DATA.fullmatch(path.name)):
            splits[inner.with_name(_SHARD.sub("*", path.name)).as_posix()].append(path)
    if not splits:
        raise ValueError(f"{folder} holds no Parquet, Arrow, JSON or CSV file")
    chosen = list(splits) if len(splits) == 1 else list(filter(_TEST_SPLIT.search, splits))
    if len(chosen) != 1:
        listed = ", ".join((chosen or list(splits))[:12])
        raise ValueError(f"{folder} holds several data sets. Name one of: {listed}")
    if len(splits) > 1:
        print(f"Using the test split, {folder / chosen[0]}", file=sys.stderr)
    shards = splits[chosen[0]]
    if (total := re.search(r"-of-(\d+)", shards[0].name)) and int(total[1]) != len(shards):
        raise ValueError(f"{folder} has {len(shards)} of {int(total[1])} shards")
    return shards


def _read_task_file(path: Path, name: str) -> messages.File:
    """Leaves out the results in a run file, which may be far too many for a request."""
    if not (path.is_file() and _is_a_run_file(path)):
        return read_file(path, name)
    # A blank stands in for each, so that an error still has the right line number.
    kept = (b"\n" if line.startswith(_RESULT_LINES) else line for line in read_lines(path))
    return messages.File(name=name, content=b"".join(kept))


def _is_a_run_file(path: Path) -> bool:
    with closing(read_lines(path)) as lines:
        return next(lines, b"").startswith(b'{"started"')
