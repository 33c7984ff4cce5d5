"""Decides whether a file may be written, by one rule for `study` and for every command.

A file that holds something is replaced only by force, unless it is the writer's own earlier output.
An input is never replaced, and no two programs write one file at once.
"""

import errno
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from driftloop.errors import FlagError
from driftloop.file_parts import FilePath

_LONGEST_LOCK_NAME = 60  # characters, so that the name fits any file system


class OtherWorkError(FileExistsError):
    """A file that was to be written holds something else."""


class LockedError(OSError):
    """Another program is writing the file."""


@contextmanager
def claiming(
    path: Path,
    *,
    force: bool,
    inputs: Iterable[FilePath] = (),
    is_own: Callable[[Path], bool] = lambda _: False,
) -> Iterator[None]:
    """Locks the path, and only then refuses it if it must not be replaced.

    It changes no file, so a caller claims its outputs before it does any work.
    """
    if path.resolve() in {Path(each).resolve() for each in inputs}:
        raise FlagError(f"{path} is named twice, and writing it would lose what it holds")
    with locking(path):
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        if not force:
            require_replaceable(path, is_own)
        yield


def require_replaceable(path: Path, is_own: Callable[[Path], bool] = lambda _: False) -> None:
    """Raises OtherWorkError unless the file or folder is absent, or empty, or `is_own`."""
    if path.is_dir():
        holds_something = any(path.iterdir())
    else:
        holds_something = path.is_file() and path.stat().st_size > 0
    if holds_something and not is_own(path):
        advice = "This holds other work. Name another file, or give `resume` or `force`"
        raise OtherWorkError(errno.EEXIST, advice, str(path))


@contextmanager
def locking(path: Path, *, is_folder: bool = False) -> Iterator[None]:
    """Keeps other programs from a file or a folder. It leaves behind nothing that it made.

    The lock lies beside the file or in the folder, where every user and container sees it.
    """
    lock = path.resolve() / ".lock" if is_folder else _lock_beside(path.resolve())
    with ExitStack() as held:
        is_free = True
        if is_folder or not path.exists():
            is_free = _take(lock, held)
        elif path.is_file():
            with suppress(OSError):  # a file may be mounted into a folder that is read-only
                is_free = _take(lock, held)
        if not is_free:
            raise LockedError(f"another command is writing {path}, and holds {lock.name}")
        yield


def _lock_beside(file: Path) -> Path:
    name = file.name
    if len(name) > _LONGEST_LOCK_NAME:
        name = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return file.parent / f".{name}.lock"


def _take(lock: Path, held: ExitStack) -> bool:
    """Holds the lock file until `held` closes, or returns False if another program holds it."""
    for folder in reversed([each for each in lock.parents if not each.exists()]):
        folder.mkdir(exist_ok=True)
        held.callback(_quietly, folder.rmdir)  # which fails once the folder holds an output
    while True:
        try:
            descriptor, is_new = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
        except FileExistsError:
            descriptor, is_new = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666), False
        try:
            _lock_exclusively(descriptor)
            is_ours = True
        except (BlockingIOError, PermissionError):
            is_ours = False
        except (ImportError, OSError):
            is_ours = is_new  # Where the system has no locks, whoever made the file holds it.
        if is_ours and _is_still_there(lock, descriptor):
            held.callback(_release, lock, descriptor)
            return True
        os.close(descriptor)
        if not is_ours:
            return False


def _lock_exclusively(descriptor: int) -> None:
    """Takes a lock that the system releases however this process ends. It does not wait."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _is_still_there(lock: Path, descriptor: int) -> bool:
    """Says False if the last holder deleted the file after we opened it, so that it locks none."""
    try:
        return os.path.samestat(lock.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def _release(lock: Path, descriptor: int) -> None:
    if sys.platform == "win32":  # it deletes no file that anyone has open
        os.close(descriptor)
        _quietly(lock.unlink)
    else:
        _quietly(lock.unlink)  # while it is held, so that nobody else's is deleted
        os.close(descriptor)


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
