"""Holds the run file of a command, and says how to finish the run if it is cut short."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from driftloop_server.cli.destinations import Destination, claiming, locking
from driftloop_server.cli.resume_command import how_to_continue
from driftloop_server.cli.run_writer import RunWriter

EXIT_STOPPED = 3


@contextmanager
def opened(
    out: Path | None,
    *,
    force: bool,
    resume: Path | None = None,
    inputs: Iterable[Path | str | None] = (),
    is_new_run: bool = True,
) -> Iterator[RunWriter]:
    """Claims the run file and locks the one to `resume`, before it reads either."""
    path = out or resume
    continues = bool(resume and path and path.resolve() == resume.resolve())
    with ExitStack() as held:
        held.enter_context(claiming([Destination(path)], force=force or continues, inputs=inputs))
        if resume and not continues:
            held.enter_context(locking(resume))
        writer = held.enter_context(RunWriter(path, resume, replaces=force, is_new_run=is_new_run))
        try:
            yield writer
        except BaseException as error:
            is_touched = writer.has_written or (continues and isinstance(error, KeyboardInterrupt))
            if writer.is_finished or not is_touched or not (advice := how_to_resume(writer)):
                raise
            partial = f"\n{writer.path} holds a partial run. {advice}"
            if isinstance(error, click.ClickException):
                raise click.ClickException(error.message + partial) from None
            click.echo(partial, err=True)
            raise


def how_to_resume(writer: RunWriter) -> str:
    """Returns "" if the running command could not resume this file."""
    context = click.get_current_context(silent=True)
    if not (context and "resume" in context.params and writer.path and writer.path.is_file()):
        return ""
    return how_to_continue(writer.path)
