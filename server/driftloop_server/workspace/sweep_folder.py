"""Keeps a sweep's folder, which has a run file for each model and the report."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import click

from driftloop import messages, resume_file
from driftloop.run_file import RunFileError
from driftloop.run_writer import read_start
from driftloop_server.present.document import printable
from driftloop_server.present.results.sweep import NOISE
from driftloop_server.runs.file_names import file_stem, list_judged_files, name_sweep_files
from driftloop_server.workspace import destinations
from driftloop_server.workspace.destinations import Destination
from driftloop_server.workspace.run_folder import RunFolder, read_started

_SHELF = "earlier"
_RUN_NAME = re.compile(r"(\d\d|rounding)-.*\.jsonl")


class _Model(NamedTuple):
    alias: str
    other_rounding: bool = False


class SweepFolder(RunFolder):
    """A folder knows each run by the model in its first line, whatever the file is called.

    The names of the present sweep's files sort in the order of its runs, so `DIR/*.jsonl` is that
    sweep, with its baseline first. Runs of other models wait in a folder within.
    """

    _noun = "sweep"

    def __init__(
        self, path: Path, aliases: Sequence[str], *, with_noise: bool, force: bool
    ) -> None:
        super().__init__(path, force=force)
        models = [*map(_Model, aliases), _Model(aliases[0], other_rounding=True)]
        names = name_sweep_files(aliases, with_noise=with_noise)
        self._runs = [(model, path / name) for model, name in zip(models, names, strict=False)]
        self._found: dict[Path, _Model | None] = {}

    @contextmanager
    def held(self, inputs: Iterable[Path | str | None]) -> Iterator[None]:
        """Claims and reads the run files. If the sweep then fails, it says what to do."""
        with ExitStack() as held:
            targets = [path for _, path in self._runs]
            for path in self._list_run_files():
                if path not in targets:
                    held.enter_context(destinations.locking(path))
            claimed = [Destination(path, _is_a_sweeps_run) for path in targets]
            held.enter_context(destinations.claiming(claimed, force=self._force, inputs=inputs))
            runs = filter(_is_a_sweeps_run, self._list_run_files())
            self._found = {path: _read_model(path) for path in runs}
            with self._advising():
                yield

    def pack_earlier_runs(self) -> list[messages.File]:
        paths = (self._find_earlier(model) for model, _ in self._runs)
        return [resume_file(path) if path else messages.File() for path in paths]

    def list_judged_runs(self, summary: messages.SweepSummary) -> dict[Path, str]:
        """Returns the baseline's file and those of the judged candidates, with their names."""
        judged = list_judged_files([path.name for _, path in self._runs], summary)
        return {self.path / file: name for file, name in judged.items()}

    def _place(self, first: messages.Event) -> tuple[str, Path]:
        model = _identify_model(first)
        return NOISE if model.other_rounding else printable(model.alias), dict(self._runs)[model]

    def _list_run_files(self) -> list[Path]:
        files = [*self.path.glob("*.jsonl"), *(self.path / _SHELF).glob("*.jsonl")]
        return sorted(path for path in files if _RUN_NAME.fullmatch(path.name) and path.is_file())

    def _find_earlier(self, model: _Model) -> Path | None:
        """Returns the file to continue for a model. Of several, it is the one that got furthest."""
        paths = [path for path, found in self._found.items() if found == model]
        if self._force or not paths:
            return None
        return max(paths, key=lambda path: path.stat().st_size)

    def _arrange(self) -> None:
        """Gives each earlier run its model's present number, and shelves those of other models.

        Each step is one rename, so an interruption loses no run.
        """
        targets = {self._find_earlier(model): path for model, path in self._runs}
        present = {model for model, _ in self._runs}
        returning = {}
        for path, model in self._found.items():
            if model is None or (self._force and model in present):
                path.unlink()
            elif targets.get(path) != path:
                shelved = self._shelve(path)
                if path in targets:
                    returning[shelved] = targets[path]
                elif shelved != path:
                    click.echo(f"Moved {path} to {shelved}, as it is not in this sweep.", err=True)
        for shelved, target in returning.items():
            shelved.replace(target)
        if self._force:
            for _, path in self._runs:
                path.unlink(missing_ok=True)
        with suppress(OSError):  # it fails if a run is left there
            (self.path / _SHELF).rmdir()

    def _shelve(self, path: Path) -> Path:
        shelf = self.path / _SHELF
        if path.parent == shelf:
            return path
        shelf.mkdir(exist_ok=True)
        names = chain([path.name], (f"{path.stem}.{n}.jsonl" for n in count(2)))
        return path.rename(next(shelf / name for name in names if not (shelf / name).exists()))


def _is_a_sweeps_run(path: Path) -> bool:
    """Says whether the file holds a run, and is named for its model as a sweep would name it."""
    try:
        model = _read_model(path)
    except (RunFileError, OSError):
        return False
    if model is None:
        return True
    stem = re.escape(file_stem(model.alias))
    return bool(re.fullmatch(rf"(\d\d|rounding)-{stem}(\.\d+)?\.jsonl", path.name))


def _read_model(path: Path) -> _Model | None:
    """Returns None for a run that was cut off inside its first line."""
    first = read_start(path)
    return _identify_model(first) if first else None


def _identify_model(first: messages.Event) -> _Model:
    model = read_started(first).model
    if model.other_rounding:
        return _Model(model.alias.rpartition(" (")[0], other_rounding=True)
    return _Model(model.alias)
