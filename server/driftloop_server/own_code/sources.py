"""Finds and parses the modules that a user names. It imports none of them."""

import ast
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path

from driftloop_server.core.errors import BadFileError
from driftloop_server.core.limits import require_within
from driftloop_server.languages.python.syntax import parse

# A program can import these, and so could call the original of any function in them.
IN_THE_SANDBOX = sys.stdlib_module_names | {"numpy"}
_NOT_SOURCE = re.compile(
    r"\..*|tests?|test_.*|.*_test\.py|(conftest|setup|noxfile|__main__)\.py|__pycache__|node_modules"
)
_NOT_SOURCE_AT_THE_TOP = re.compile(r"docs?|build|dist|site-packages")


@dataclass(frozen=True)
class SourceFile:
    """A source file is one module. `root` is the folder from which its name would be imported.

    One that a caller sent has its `content`, and its path is never opened.
    """

    path: Path
    root: Path
    is_wanted: bool
    content: str | bytes | None = None

    @cached_property
    def name(self) -> str:
        parts = self.path.relative_to(self.root).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    @property
    def import_path(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @property
    def shown(self) -> str:
        """Gives the path as a run file may hold it, with nothing of this machine in it."""
        if self.content is not None:
            return self.import_path
        here = Path.cwd()
        is_here = self.path.is_relative_to(here) and "site-packages" not in self.path.parts
        return self.path.relative_to(here if is_here else self.root).as_posix()

    def read(self) -> str:
        """Raises a BadRequestError if the file is too large, or is not text."""
        if isinstance(self.content, str):
            return self.content
        try:
            size = self.path.stat().st_size if self.content is None else len(self.content)
            require_within("source_file_bytes", size, self.shown)
            content = self.path.read_bytes() if self.content is None else self.content
            return decode_source(content)
        except OSError as error:
            raise BadFileError(f"cannot read {self.shown}: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise BadFileError(f"{self.shown}, line {line}: not UTF-8") from None
        except SyntaxError as error:
            raise self._explain(error) from None

    def tree(self) -> ast.Module:
        """Raises a BadRequestError that names the line if the file is not Python."""
        try:
            return parse(self.read())
        except SyntaxError as error:
            raise self._explain(error) from None

    def _explain(self, error: SyntaxError) -> BadFileError:
        return BadFileError(f"{self.shown}, line {error.lineno or 1}: {error.msg}")


@dataclass
class Project:
    """A project has the modules that were asked for, and the others that those could import."""

    files: dict[str, SourceFile] = field(default_factory=dict)

    @property
    def wanted(self) -> list[SourceFile]:
        return [file for file in self.files.values() if file.is_wanted]

    def add(self, file: SourceFile) -> None:
        known = self.files.get(file.name)
        if known and known.is_wanted and file.is_wanted and known.path != file.path:
            raise BadFileError(
                f"{known.shown} and {file.shown} are both the module {file.name}. Make their "
                "tasks in separate commands"
            )
        if not (known and known.is_wanted):
            self.files[file.name] = file
        require_within("source_files", len(self.files), "the number of source files")


def find_project(names: Sequence[str], python: str = sys.executable) -> Project:
    """Each name is a file, a folder, or a module that the interpreter `python` could import."""
    project = Project()
    for name in names:
        place = Path(os.path.abspath(name)) if os.path.exists(name) else _installed(name, python)
        if place.is_file() and place.suffix != ".py":
            raise BadFileError(f"{name} is not a Python file")
        paths = [place] if place.is_file() else list(_find_sources(place))
        if not paths:
            raise BadFileError(f"{name} holds no Python source")
        for path in paths:
            project.add(SourceFile(path, _import_root(path), is_wanted=True))
    places = set[tuple[Path, str]]()
    for root, top in {(file.root, file.name.partition(".")[0]) for file in project.wanted}:
        # A script imports its neighbours. Among installed packages those are other people's.
        is_loose = not (root / top).is_dir() and "site-packages" not in root.parts
        places.add((root, "" if is_loose else top))
    for root, top in sorted(places):
        for path in _find_sources(root / top) if top else _beside(root):
            project.add(SourceFile(path, root, is_wanted=False))
    project.files = dict(sorted(project.files.items()))
    return project


def _beside(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*.py")
    for marker in sorted(folder.glob("*/__init__.py")):
        yield from _find_sources(marker.parent)


def _find_sources(place: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(place):
        in_a_package = "__init__.py" in files
        folders[:] = sorted(
            name
            for name in folders
            if not _NOT_SOURCE.fullmatch(name)
            and (in_a_package or not _NOT_SOURCE_AT_THE_TOP.fullmatch(name))
            and not Path(folder, name, "pyvenv.cfg").exists()
        )
        names = (name for name in sorted(files) if not _NOT_SOURCE.fullmatch(name))
        yield from (Path(folder, name) for name in names if name.endswith(".py"))


def _import_root(path: Path) -> Path:
    """Returns the folder above the outermost package, which may skip a folder with no marker."""
    root = path.parent
    while (root / "__init__.py").exists() or (root.parent / "__init__.py").exists():
        if root == root.parent:
            break
        root = root.parent
    return root


def _installed(name: str, python: str) -> Path:
    top, *inner = name.replace("-", "_").split(".")
    if not all(part.isidentifier() for part in (top, *inner)) or inner[-1:] == ["py"]:
        raise BadFileError(f"there is no file or folder {name}")
    if top in IN_THE_SANDBOX:
        raise BadFileError(f"a model's program could import {top}, and so call the originals")
    try:
        found = subprocess.run(
            [python, "-c", _FIND, top], capture_output=True, text=True, errors="replace", timeout=60
        )
        place = Path(json.loads(found.stdout.splitlines()[-1]), *inner)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BadFileError(f"cannot run {python}: {error}") from None
    except (IndexError, ValueError):
        raise BadFileError(
            f"there is no file, folder or installed package {name}. If it is installed in another "
            "environment, name that one's interpreter with --python"
        ) from None
    if not place.exists():
        place = place.with_suffix(".py")
    if not place.exists():
        raise BadFileError(f"{top} has no Python source for {name}")
    return place.absolute()


# Finding a top-level module does not import it.
_FIND = """
import importlib.util, json, sys
spec = importlib.util.find_spec(sys.argv[1])
folders = list(spec.submodule_search_locations or [])
print(json.dumps(folders[0] if folders else spec.origin))
"""
