"""Turns the flags that choose tasks into a request's task set."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from driftloop import messages
from driftloop_server.cli.connection import names_of, upload
from driftloop_server.cli.data_sets import files_of, is_a_project
from driftloop_server.core.errors import BadRequestError
from driftloop_server.core.files import File

_OWN_CODE = "pytest", "pytest_args", "pytest_seconds", "python"
_MODULE = re.compile(r"[A-Za-z_][\w-]*(\.\w+)*")
_SUFFIXES = (
    *(".jsonl", ".json", ".gz", ".csv", ".tsv", ".parquet", ".arrow", ".txt"),
    *(".py", ".js", ".ts", ".cpp"),
)
_STEP_LINE = re.compile(r'^\{"(step|chain_finished|prediction)":.*', re.MULTILINE)


def task_set(choices: dict[str, Any]) -> messages.TaskSet:
    """Builds a task set from the values of `task_options`, which it removes from `choices`."""
    tasks, suite, limit = (choices.pop(name) for name in ("tasks", "suite", "limit"))
    generate = _generate(choices)
    if sum(map(bool, (tasks, suite, generate))) > 1:
        raise click.UsageError("give only one of TASKS, --suite and --generate")
    own_code = {name: choices.pop(name) for name in _OWN_CODE}
    if _is_own_code(tasks) or (tasks and own_code["pytest"]):
        files = [_made_from(tasks, own_code | choices)]
    elif own_code["pytest"]:
        raise click.UsageError("--pytest goes with the path of your own code")
    else:
        paths = [
            file
            for path in map(Path, tasks)
            for file in (files_of(path) if path.is_dir() else [path])
        ]
        files = list(map(_task_file, paths, names_of(paths)))
    return messages.TaskSet(
        file=files[0] if files else None,
        more_files=files[1:],
        suite=suite,
        limit=limit,
        generate=generate,
        skip_weak=choices.pop("skip_weak"),
        language=choices.pop("language"),
    )


def _is_own_code(names: Sequence[str]) -> bool:
    """Says whether tasks are to be made. A lone script is read by the server, for its doctests."""
    for name, path in zip(names, map(Path, names), strict=True):
        if not path.exists() and (path.suffix.lower() in _SUFFIXES or not _MODULE.fullmatch(name)):
            raise click.BadParameter(f"Path {name!r} does not exist.", param_hint="'[TASKS]'")
        is_package = path.with_name("__init__.py").exists() if path.is_file() else False
        if not path.exists() or (path.suffix == ".py" and (names[1:] or is_package)):
            return True
        if path.is_dir() and is_a_project(path):
            return True
    return False


def _made_from(names: Sequence[str], choices: dict[str, Any]) -> messages.File:
    from driftloop_server.cli import own_tasks
    from driftloop_server.present.results.own_tasks import headline

    made = own_tasks.make(names, 0, choices)
    totals = headline(made.tasks, made.skipped)
    click.echo(f"{totals} `driftloop tasks` says more, and saves them.", err=True)
    made.require_a_task()
    return messages.File(name="the tasks of your code", content=made.task_file())


def _generate(choices: dict[str, Any]) -> messages.Generate | None:
    count, seed = choices.pop("generate"), choices.pop("task_seed")
    names = "operations", "difficulty", "form", "register", "split"
    operations, difficulty, form, register, split = given = [choices.pop(name) for name in names]
    if not count and (seed is not None or any(given)):
        raise click.UsageError(
            f"--task-seed, --{', --'.join(names[:-1])} and --split go with --generate"
        )
    if difficulty and operations:
        raise click.UsageError("give only one of --difficulty and --operations")
    if (form or register) and not difficulty:
        raise click.UsageError("--form and --register go with --difficulty")
    wanted = messages.Generate(
        count=count,
        seed=seed,
        operations=operations,
        difficulty=None if difficulty in (None, "auto") else int(difficulty),
        pilot=difficulty == "auto",
        form=form,
        register=register,
        split=split and split.replace("-", "_"),
    )
    return wanted if count else None


def _task_file(path: Path, name: str) -> messages.File:
    """Leaves out the steps of a run file, which may be far too many for a request."""
    file = File(name, path, is_run_file=True)
    try:
        if not file.starts_with(b'{"starte'):
            return upload(path, name)
        kept = (_STEP_LINE.sub("", chunk) for chunk in file.chunks())
        return messages.File(name=name, content="".join(kept).encode())
    except OSError as error:
        raise click.FileError(name, error.strerror) from None
    except BadRequestError as error:
        raise click.ClickException(str(error)) from None
