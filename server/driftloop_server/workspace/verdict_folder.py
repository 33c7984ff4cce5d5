"""Keeps a verdict's folder, which has a run file for each prediction and the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from driftloop import messages, resume_file
from driftloop.run_file import RunFileError
from driftloop.run_writer import read_start
from driftloop_server.runs.file_names import name_verdict_file
from driftloop_server.runs.run import PREDICTIONS, Kind
from driftloop_server.workspace import destinations
from driftloop_server.workspace.destinations import Destination
from driftloop_server.workspace.run_folder import RunFolder, read_started


class VerdictFolder(RunFolder):
    _noun = "verdict"

    def locate(self, prediction: str) -> Path:
        return self.path / name_verdict_file(prediction)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Claims the run files. If the verdict then fails, it says what to do."""
        claimed = [Destination(self.locate(each), _is_a_verdicts_run) for each in PREDICTIONS]
        with destinations.claiming(claimed, force=self._force), self._advising():
            yield

    def pack_earlier_runs(self) -> list[messages.File]:
        paths = map(self.locate, PREDICTIONS)
        return [resume_file(path) if self._continues(path) else messages.File() for path in paths]

    def _continues(self, path: Path) -> bool:
        return not self._force and path.is_file() and read_start(path) is not None

    def _arrange(self) -> None:
        for path in map(self.locate, PREDICTIONS):
            if not self._continues(path):
                path.unlink(missing_ok=True)

    def _place(self, first: messages.Event) -> tuple[str, Path]:
        prediction = _name_prediction(read_started(first))
        return prediction.capitalize(), self.locate(prediction)


def _name_prediction(started: messages.Started) -> str:
    """Returns "" for a run that no verdict makes."""
    behaviour, representation, cycle = PREDICTIONS
    if started.experiment == Kind.TRANSPLANT:
        return representation
    if started.looks and started.only_questions:
        return behaviour
    return cycle if started.looks and started.only_losses else ""


def _is_a_verdicts_run(path: Path) -> bool:
    """Says whether the file holds the run that it is named for, or lacks its first line."""
    try:
        first = read_start(path)
    except (RunFileError, OSError):
        return False
    return first is None or _name_prediction(read_started(first)) == path.stem
