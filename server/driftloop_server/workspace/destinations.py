"""Claims a command's outputs by the rule in `driftloop.claims`, and knows its own earlier ones."""

import hashlib
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from driftloop import claims
from driftloop.errors import FlagError
from driftloop.run_file import RunFileError

_UNSEALED = "0" * 16
_HEAD_BYTES = 4096


class Destination(NamedTuple):
    """`is_own` says whether a file holds only what this command wrote, and can make again."""

    path: Path | None
    is_own: Callable[[Path], bool] = lambda _: False


@contextmanager
def claiming(
    destinations: Iterable[Destination], *, force: bool, inputs: Iterable[Path | str | None] = ()
) -> Iterator[None]:
    """Locks each destination, and refuses one that must not be replaced. It changes no file."""
    taken = [path for path in inputs if path]
    with ExitStack() as held:
        for path, is_own in destinations:
            if path:
                with writing(path):
                    claimed = claims.claiming(path, force=force, inputs=taken, is_own=is_own)
                    held.enter_context(claimed)
                taken.append(path)
        yield


def claim(
    destinations: Iterable[Destination], *, force: bool, inputs: Iterable[Path | str | None] = ()
) -> None:
    """Does what `claiming` does, until the running command ends."""
    click.get_current_context().with_resource(claiming(destinations, force=force, inputs=inputs))


@contextmanager
def locking(path: Path, *, is_folder: bool = False) -> Iterator[None]:
    """Keeps other commands from a file or a folder."""
    with ExitStack() as held:
        with writing(path):
            held.enter_context(claims.locking(path, is_folder=is_folder))
        yield


@contextmanager
def writing(path: Path | None) -> Iterator[None]:
    """Turns a refusal or a failure to write into one line of error."""
    try:
        yield
    except FlagError as error:
        raise click.UsageError(str(error)) from None
    except claims.OtherWorkError as error:
        raise click.ClickException(_explain_refusal(error.filename)) from None
    except (claims.LockedError, RunFileError) as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None


def _explain_refusal(path: str) -> str:
    """Names the ways out that the running command has."""
    context = click.get_current_context(silent=True)
    flags = context.params if context else {}
    advice = "Move it, or name another"
    if "force" in flags:
        advice = "Move it, name another, or add --force to replace it"
    if "resume" in flags:
        advice += f". If it is a run to finish, give --resume {path}"
    return f"{path} exists, and holds other work. {advice}"


def make_new_path(suffix: str) -> Path:
    """Makes an empty file under `runs` that is named for the time, or without a suffix a folder."""
    folder = Path("runs")
    with writing(folder):
        folder.mkdir(exist_ok=True)
        while True:
            path = folder / (time.strftime("%Y%m%d-%H%M%S") + suffix)
            try:
                if suffix:
                    path.touch(exist_ok=False)
                else:
                    path.mkdir()
            except FileExistsError:
                time.sleep(1)  # another command started in the same second
            else:
                return path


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
