"""Makes tasks from a user's own code for a command, and gives them as a task file."""

import json
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click
from rich.progress import Progress

from driftloop import messages
from driftloop_server.core import shell
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import DEFAULT_TOLERANCE, Task
from driftloop_server.own_code.linking import Linker
from driftloop_server.own_code.making import Coverage, Making, Skipped
from driftloop_server.own_code.recording import Recorded, record
from driftloop_server.own_code.sources import find_project
from driftloop_server.workspace.destinations import Seal

SEAL = Seal("tasks")
_SANDBOX = "sandbox", "unsafe_sandbox", "cache_dir"


@dataclass(frozen=True)
class MadeTasks(Coverage):
    """With `since`, only the functions that differ from that revision were tried."""

    warnings: list[str]
    since: str | None

    @property
    def is_unchanged(self) -> bool:
        return self.since is not None and not self.line_counts

    def list_records(self) -> list[dict[str, Any]]:
        return list(map(_to_record, self.tasks))

    def task_file(self) -> bytes:
        if not self.tasks:
            return b""
        *records, last = self.list_records()
        lines = (json.dumps(each) + "\n" for each in [*records, last | {"checksum": SEAL.blank}])
        return SEAL.applied("".join(lines).encode())

    def require_a_task(self) -> None:
        if not self.tasks:
            raise click.ClickException(
                "no function became a task" if self.skipped else "no public function was found"
            )


def make(
    paths: Sequence[str], seed: int, choices: Mapping[str, Any], progress: Progress
) -> MadeTasks:
    """`choices` has the flags for own code that have a value, and any that choose a sandbox."""
    settings = Settings(**{name: choices[name] for name in _SANDBOX if name in choices})
    python = choices.get("python") or sys.executable
    made = MadeTasks([], [], {}, [], choices.get("since"))
    try:
        arguments = shell.split(choices.get("pytest_args") or "")
    except ValueError as error:
        raise click.UsageError(f"--pytest-args: {error}") from None
    if arguments and not choices["pytest"]:
        raise click.UsageError("--pytest-args goes with --pytest")
    python = str(Path(python).absolute()) if Path(python).exists() else python
    try:
        bar = progress.add_task("Reading the code", total=None)
        project = find_project(paths, python)
        making = Making(project, made.since)
        calls: Recorded = {}
        made.line_counts.update({each.id: each.line_count for each in making.functions})
        made.warnings.extend(making.problems)
        if choices["pytest"] and making.functions:
            progress.update(bar, description="Running its tests")
            seconds = choices["pytest_seconds"]
            recording = record(project, making.functions, python, arguments, seconds)
            made.warnings.extend(recording.problems)
            calls = recording.calls
        progress.update(bar, description="Making tasks", total=len(making.functions))
        for outcome in making.outcomes(calls, seed, settings):
            if isinstance(outcome, Skipped):
                made.skipped.append(outcome)
            else:
                made.tasks.append(outcome.task)
                made.warnings.extend(f"{outcome.task.id}: {note}" for note in outcome.notes)
            progress.advance(bar)
    except ServiceError as error:
        raise click.ClickException(str(error)) from None
    return made


def read_with_imports(path: Path) -> messages.MeasureRequest:
    """Returns a Python file as a request has it, with the project's modules that it imports."""
    if not path.is_file():
        raise click.BadParameter(f"File {str(path)!r} does not exist.")
    try:
        project = find_project([str(path)])
        [file] = project.wanted
        request = messages.MeasureRequest(code=file.read(), path=file.import_path)
        with warnings.catch_warnings(action="ignore"):  # about the code that is parsed
            imported = Linker(project).bodies.keys() - {file.name}
    except ServiceError as error:
        raise click.ClickException(str(error)) from None
    for module in (project.files[name] for name in sorted(imported)):
        request.modules.add(name=module.import_path, content=module.path.read_bytes())
    return request


def _to_record(task: Task) -> dict[str, Any]:
    """Leaves out the fields that have their defaults."""
    record = {
        name: value for name, value in asdict(task).items() if value and value != DEFAULT_TOLERANCE
    }
    record["text"] = task.text
    record["tests"] = [
        {
            name: value
            for name, value in test.items()
            if value or (name == "input" and not test["expression"])
        }
        for test in record["tests"]
    ]
    return record
