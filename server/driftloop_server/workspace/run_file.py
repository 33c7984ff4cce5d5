"""Holds the run file of a command, and says how to finish the run if it is cut short."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import click

from driftloop import messages
from driftloop.run_writer import RunWriter, claiming_run_file
from driftloop_server.workspace import destinations
from driftloop_server.workspace.resume_command import how_to_continue

EXIT_STOPPED = 3


class CommandWriter(RunWriter):
    """This writer fails with one line of error, and takes SIGTERM as it does Ctrl-C.

    A new run that has no path gets one under `runs` at its first event.
    """

    def __enter__(self) -> Self:
        self._held = ExitStack()
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._held.callback(signal.signal, signal.SIGTERM, handler)
        return self

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._held.close()

    def record(self, event: messages.Event) -> Iterable[messages.Event]:
        if not self.path and self._is_new_run:
            self.path = destinations.make_new_path(".jsonl")
            self._held.enter_context(destinations.locking(self.path))
        with destinations.writing(self.path):
            return super().record(event)


@contextmanager
def opened(
    out: Path | None,
    *,
    force: bool,
    resume: Path | None = None,
    inputs: Iterable[Path] = (),
    is_new_run: bool = True,
) -> Iterator[RunWriter]:
    """Claims the run file and locks the one to `resume`, before it reads either."""
    path = out or resume
    with ExitStack() as held:
        with destinations.writing(path):
            held.enter_context(claiming_run_file(out, resume, force=force, inputs=inputs))
            writer = CommandWriter(path, resume, replaces=force, is_new_run=is_new_run)
        held.enter_context(writer)
        try:
            yield writer
        except BaseException as error:
            is_finished = writer.summary is not None and not writer.summary.stopped
            is_interrupted_resume = writer.continues and isinstance(error, KeyboardInterrupt)
            is_partial = not is_finished and (writer.has_written or is_interrupted_resume)
            if not (is_partial and (advice := how_to_resume(writer))):
                raise
            note = f"\n{writer.path} holds a partial run. {advice}"
            if isinstance(error, click.ClickException):
                raise click.ClickException(error.message + note) from None
            click.echo(note, err=True)
            raise


def how_to_resume(writer: RunWriter) -> str:
    """Returns "" if the running command could not resume this file."""
    context = click.get_current_context(silent=True)
    if not (context and "resume" in context.params and writer.path and writer.path.is_file()):
        return ""
    return how_to_continue(writer.path)
