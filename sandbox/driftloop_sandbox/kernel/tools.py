"""Asks the machine's own tools about themselves, and builds our own sources with them, once."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from driftloop_sandbox.errors import ToolchainError
from driftloop_sandbox.kernel.warm_parent import loader_path

_PATIENCE_SECONDS = 900
_SIZES = "sizes.txt"


def command_output(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    """Returns all that a trusted command prints. By default it gets no settings but the path."""
    if environment is None:
        environment = {"PATH": os.environ.get("PATH", os.defpath)}
        environment["TMPDIR"] = tempfile.gettempdir()
    try:
        finished = subprocess.run(
            command,
            env=environment | loader_path(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolchainError(f"{command[0]} does not run: {error}") from None
    printed = finished.stdout.decode(errors="replace").strip()
    if finished.returncode:
        cause = " ".join(printed[-300:].split()) or f"exit code {finished.returncode}"
        raise ToolchainError(f"{command[0]} failed: {cause}")
    return printed


def list_shared_objects(program: str) -> list[str]:
    """Returns the loader and the libraries that a program needs to start, as `ldd` does."""
    listing = command_output(program, "--version", environment={"LD_TRACE_LOADED_OBJECTS": "1"})
    return re.findall(r"^\t(?:.* => )?(/.*) \(0x[0-9a-f]+\)$", listing, re.MULTILINE)


def built(
    cache: Path | None, name: str, inputs: Iterable[bytes], build: Callable[[Path], object]
) -> Path:
    """Returns the cache's folder for these inputs. If there is none, `build` fills a new one."""
    digest = hashlib.sha256(repr([platform.machine(), platform.libc_ver(), *inputs]).encode())
    folder = (cache or _users_cache()).absolute() / name / digest.hexdigest()[:24]
    if _is_intact(folder):
        return folder
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_intact(folder):
                shutil.rmtree(folder, ignore_errors=True)
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    (unfinished := Path(scratch, "files")).mkdir()
                    build(unfinished)
                    (unfinished / _SIZES).write_text(_describe_sizes(unfinished))
                    unfinished.rename(folder)
    except OSError as error:
        raise ToolchainError(f"cannot build in the cache folder: {error}") from None
    return folder


def _describe_sizes(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != _SIZES)
    return "".join(f"{path.stat().st_size} {path.relative_to(folder)}\n" for path in files)


def _is_intact(folder: Path) -> bool:
    """Says whether no file is missing or cut short, which would look like a program's fault."""
    try:
        return (folder / _SIZES).read_text(errors="replace") == _describe_sizes(folder)
    except OSError:
        return False


def _users_cache() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("driftloop")
