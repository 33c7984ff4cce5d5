"""Decides whether a command may write a file, by one rule for every output of every command.

A file that holds something is replaced only with --force, unless it is the command's own earlier
page or table. An input is never replaced, and no two commands write one file at once.
"""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click
from filelock import FileLock, Timeout

_UNSEALED = "0" * 16
_HEAD_BYTES = 4096
_LONGEST_LOCK_NAME = 60  # characters, so that the name fits any file system


class Destination(NamedTuple):
    """`is_own` says whether a file holds only what this command wrote, and can make again."""

    path: Path | None
    is_own: Callable[[Path], bool] = lambda _: False


@contextmanager
def claiming(
    destinations: Iterable[Destination], *, force: bool, inputs: Iterable[Path | str | None] = ()
) -> Iterator[None]:
    """Locks each destination, and only then refuses one that must not be replaced.

    It changes no file, so a command claims its destinations before it does any work.
    """
    taken = {Path(path).resolve() for path in inputs if path}
    with ExitStack() as held:
        for path, is_own in destinations:
            if path is None:
                continue
            if path.resolve() in taken:
                raise click.UsageError(
                    f"{path} is named twice, and writing it would lose what it holds"
                )
            taken.add(path.resolve())
            held.enter_context(locking(path))
            with writing(path):
                if path.exists() and not os.access(path, os.W_OK):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                if not force and holds_something(path) and not is_own(path):
                    raise not_replaced(path)
        yield


def claim(
    destinations: Iterable[Destination], *, force: bool, inputs: Iterable[Path | str | None] = ()
) -> None:
    """Does what `claiming` does, until the running command ends."""
    click.get_current_context().with_resource(claiming(destinations, force=force, inputs=inputs))


def holds_something(path: Path) -> bool:
    if path.is_dir():
        return any(path.iterdir())
    return path.is_file() and path.stat().st_size > 0


def not_replaced(path: Path) -> click.ClickException:
    """Returns the refusal, with the ways out that the running command has."""
    context = click.get_current_context(silent=True)
    flags = context.params if context else {}
    advice = "Move it, or name another"
    if "force" in flags:
        advice = "Move it, name another, or add --force to replace it"
    if "resume" in flags:
        advice += f". If it is a run to finish, give --resume {path}"
    return click.ClickException(f"{path} exists, and holds other work. {advice}")


@contextmanager
def locking(path: Path, *, is_folder: bool = False) -> Iterator[None]:
    """Keeps other commands from a file or a folder. It leaves behind nothing that it made.

    The lock lies beside the file or in the folder, where every user and container sees it.
    """
    with ExitStack() as held:
        with writing(path):
            real = path.resolve()
            if is_folder:
                _hold(real / ".lock", path, held)
            elif not path.exists():
                _hold(_lock_beside(real), path, held)
            elif path.is_file():
                with suppress(OSError):  # a file may be mounted into a folder that is read-only
                    _hold(_lock_beside(real), path, held)
        yield


def _lock_beside(file: Path) -> Path:
    name = file.name if len(file.name) <= _LONGEST_LOCK_NAME else _digest(os.fsencode(file.name))
    return file.with_name(f".{name}.lock")


def _hold(lock: Path, guarded: Path, held: ExitStack) -> None:
    for folder in reversed([each for each in lock.parents if not each.exists()]):
        folder.mkdir(exist_ok=True)
        held.callback(_quietly, folder.rmdir)  # which fails once the folder holds an output
    try:
        held.enter_context(FileLock(lock, timeout=0))
    except Timeout:
        raise click.ClickException(f"another command is writing {guarded}") from None
    held.callback(_quietly, lock.unlink)  # while it is held, so that nobody else's is deleted


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into one line of error."""
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None


def begins_with(pattern: str) -> Callable[[Path], bool]:
    """Returns a test for a kind of file that people do not edit, by how such a file begins."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")))

    return matches


class Seal(NamedTuple):
    """A seal is a checksum near a file's end, which shows that nobody has edited the file."""

    command: str

    @property
    def blank(self) -> str:
        """Gives the text that a file must hold for `applied` to fill in."""
        return f"driftloop {self.command} {_UNSEALED}"

    def applied(self, content: bytes) -> bytes:
        before, _, after = content.rpartition(_UNSEALED.encode())
        return before + _digest(content).encode() + after

    def is_intact(self, path: Path) -> bool:
        mark = f"driftloop {self.command} ".encode()
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _HEAD_BYTES))
            if mark not in file.read():
                return False
        content = path.read_bytes().replace(b"\r\n", b"\n")  # git may check it out either way
        before, _, after = content.rpartition(mark)
        blank = before + self.blank.encode() + after[len(_UNSEALED) :]
        return self.applied(blank) == content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[: len(_UNSEALED)]
