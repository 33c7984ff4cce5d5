"""Makes tasks from a user's own code for a command, and shows what came of each function."""

import json
import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import output, shell
from driftloop_server.cli.destinations import Seal
from driftloop_server.cli.output import console, printable
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.settings import Settings
from driftloop_server.core.task import DEFAULT_TOLERANCE, Task
from driftloop_server.experiments.wording import counted
from driftloop_server.own_code.making import Making, Skipped
from driftloop_server.own_code.recording import record
from driftloop_server.own_code.sources import project_of

SEAL = Seal("tasks")
_SANDBOX = "sandbox", "unsafe_sandbox", "cache_dir"


@dataclass(frozen=True)
class MadeTasks:
    tasks: list[Task]
    skipped: list[Skipped]
    warnings: list[str]

    def task_file(self) -> bytes:
        *records, last = map(_record_of, self.tasks)
        lines = (json.dumps(each) + "\n" for each in [*records, last | {"checksum": SEAL.blank}])
        return SEAL.applied("".join(lines).encode())

    def require_a_task(self) -> None:
        if not self.tasks:
            raise click.ClickException(
                "no function became a task" if self.skipped else "no public function was found"
            )

    def totals(self) -> dict[str, float]:
        strengths = [task.test_strength for task in self.tasks if task.test_strength]
        totals = {"functions": len(self.tasks) + len(self.skipped), "task_count": len(self.tasks)}
        if not strengths:
            return dict(totals)
        caught = sum(each.mutation_score * each.mutants for each in strengths)
        return {
            **totals,
            "weak_count": sum(each.weak for each in strengths),
            "median_tests": statistics.median(len(task.tests) for task in self.tasks),
            "branch_coverage": statistics.fmean(each.branch_coverage for each in strengths),
            "mutation_score": caught / max(1, sum(each.mutants for each in strengths)),
        }

    def headline(self) -> str:
        totals = self.totals()
        functions = counted(int(totals["functions"]), "public function")
        line = f"{len(self.tasks)} of {functions} became tasks"
        if not self.tasks:
            return f"{line}."
        return (
            f"{line}, with a median of {totals['median_tests']:g} tests. Those take "
            f"{totals['branch_coverage']:.0%} of branches and catch {totals['mutation_score']:.0%} "
            f"of mutants. Weak tasks: {totals['weak_count']}."
        )


def make(paths: Sequence[str], seed: int, choices: Mapping[str, Any]) -> MadeTasks:
    """`choices` has the values of `own_code_options`, and any that choose a sandbox."""
    settings = Settings(**{name: choices[name] for name in _SANDBOX if name in choices})
    python, made = choices["python"] or sys.executable, MadeTasks([], [], [])
    try:
        arguments = shell.split(choices["pytest_args"] or "")
    except ValueError as error:
        raise click.UsageError(f"--pytest-args: {error}") from None
    if arguments and not choices["pytest"]:
        raise click.UsageError("--pytest-args goes with --pytest")
    python = str(Path(python).absolute()) if Path(python).exists() else python
    try:
        with output.progress() as progress:
            bar = progress.add_task("Reading the code", total=None)
            making, calls = Making(project := project_of(paths, python)), {}
            made.warnings.extend(making.problems)
            if choices["pytest"] and making.functions:
                progress.update(bar, description="Running its tests")
                recording = record(
                    project, making.functions, python, arguments, choices["pytest_seconds"]
                )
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
    for warning in made.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    return made


def show(made: MadeTasks, *, as_json: bool) -> None:
    if as_json:
        records = [_record_of(task) | {"test_count": len(task.tests)} for task in made.tasks]
        shown = "id", "defined_at", "test_count", "test_strength"
        tasks = [{name: record[name] for name in shown} for record in records]
        skipped = list(map(asdict, made.skipped))
        return output.print_json(
            {**made.totals(), "tasks": tasks, "skipped": skipped, "warnings": made.warnings}
        )
    if made.skipped:
        console.print("Skipped", style="bold")
    for each in made.skipped:
        place = f"{each.defined_at.file}:{each.defined_at.line}"
        console.print(printable(f"  {each.id} ({place}): {each.reason}."))
    weak = output.table("weak task", "tests", "branches taken", "mutants caught")
    for task in made.tasks:
        if (strength := task.test_strength) and strength.weak:
            shares = f"{strength.branch_coverage:.0%}", f"{strength.mutation_score:.0%}"
            weak.add_row(printable(task.id), str(len(task.tests)), *shares)
    if weak.row_count:
        console.print(
            "", weak, "More examples would help these. --skip-weak leaves them out of a study."
        )
    return console.print(f"\n{made.headline()}", style="bold")


def _record_of(task: Task) -> dict[str, Any]:
    """Leaves out the fields that have their defaults."""
    record = {
        name: value for name, value in asdict(task).items() if value and value != DEFAULT_TOLERANCE
    }
    record["tests"] = [
        {
            name: value
            for name, value in test.items()
            if value or (name == "input" and not test["expression"])
        }
        for test in record["tests"]
    ]
    return record
