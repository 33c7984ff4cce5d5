"""Writes a run file, which holds a study's events as JSON Lines, each flushed as it arrives."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, TextIO

import click

from driftloop import messages
from driftloop_server.cli.output import json_of
from driftloop_server.experiments.wording import FINISH_IT


class RunFile:
    """Records events. The file opens at the first, so a refused request leaves nothing behind."""

    def __init__(self, path: Path | None, force: bool) -> None:
        if path and not force and path.is_file() and path.stat().st_size:
            raise _exists(path)
        self.path, self._force = path, force
        self._file: TextIO | None = None

    def recording(self, events: Iterable[messages.Event]) -> Iterator[messages.Event]:
        for event in events:
            try:
                self._file = self._file or self._open()
                print(json_of(event), file=self._file, flush=True)
            except OSError as error:
                raise click.ClickException(f"cannot write {self.path}: {error.strerror}") from None
            yield event

    def _open(self) -> TextIO:
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            file = self.path.open("w" if self._force else "a", encoding="utf-8")
            if self.path.is_file() and file.tell():  # written while the model was loading
                file.close()
                raise _exists(self.path)
            return file
        while True:
            self.path = Path("runs", time.strftime("%Y%m%d-%H%M%S.jsonl"))
            self.path.parent.mkdir(exist_ok=True)
            try:
                return self.path.open("x", encoding="utf-8")
            except FileExistsError:
                time.sleep(1)  # another run started in the same second

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._file and kind is KeyboardInterrupt:
            click.echo(f"\n{self.path} holds a partial run. {FINISH_IT}.", err=True)
        if self._file:
            with contextlib.suppress(OSError):  # the write that failed has been reported
                self._file.close()


def _exists(path: Path) -> click.ClickException:
    return click.ClickException(f"{path} exists. Name another file, or add --force")
