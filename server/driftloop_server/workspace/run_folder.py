"""Holds what the folders of a sweep and of a verdict share: run files that grow look by look."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import click

from driftloop import DriftloopError, messages
from driftloop_server.core.errors import NotTheSameRunError
from driftloop_server.workspace import destinations
from driftloop_server.workspace.resume_command import how_to_continue
from driftloop_server.workspace.run_file import CommandWriter

PAGE = "report.html"


@contextmanager
def locking_folder(out: Path | None) -> Iterator[Path]:
    """Yields the folder, or else a new one, which is removed again if it stays empty."""
    folder = out or destinations.make_new_path("")
    try:
        with destinations.locking(folder, is_folder=True):
            yield folder
    finally:
        if not out:
            with suppress(OSError):
                os.removedirs(folder)


class RunFolder(ABC):
    """A subclass says which file a run goes to. `_noun` is what its messages call the whole."""

    _noun: str

    def __init__(self, path: Path, *, force: bool) -> None:
        """Its caller has locked the folder."""
        self.path, self._force = path, force
        self._has_begun = False

    def split_looks(
        self, events: Iterator[messages.Event]
    ) -> Iterator[tuple[str, Iterator[messages.Event]]]:
        """Yields the title and the events of one run's look after another.

        The events go to that run's file as the caller reads them.
        """
        for first in events:
            if not self._has_begun:  # only now, so that a refused request changes nothing
                with destinations.writing(self.path):
                    (self.path / PAGE).unlink(missing_ok=True)  # its answer may no longer hold
                    self._arrange()
                self._has_begun = True
            name, path = self._place(first)
            yield f"{name}: ", _recording(chain([first], events), path)

    @contextmanager
    def _advising(self) -> Iterator[None]:
        """Says what to do if the command fails."""
        try:
            yield
        except BaseException as error:
            if self._has_begun:
                advice = how_to_continue(self.path)
                click.echo(f"\n{self.path} holds a partial {self._noun}. {advice}", err=True)
            elif isinstance(error, DriftloopError) and error.reason == NotTheSameRunError.reason:
                raise click.ClickException(
                    f"{self.path} holds a {self._noun} with other settings: {error}. Give those "
                    "settings, name another folder, or add --force to start again"
                ) from None
            raise

    @abstractmethod
    def _arrange(self) -> None:
        """Leaves only the files that are to be continued where the runs will be written."""

    @abstractmethod
    def _place(self, first: messages.Event) -> tuple[str, Path]:
        """Returns the name and the file of the run that begins with this event."""


def read_started(first: messages.Event) -> messages.Started:
    return first.started if first.HasField("started") else first.pilot_started


def _recording(events: Iterator[messages.Event], path: Path) -> Iterator[messages.Event]:
    """Yields the events up to the next summary as they are written."""
    with CommandWriter(path, path if path.is_file() else None) as writer:
        for event in writer.recording(events):
            yield event
            if event.HasField("summary"):
                return
