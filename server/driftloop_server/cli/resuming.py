"""Fills in the flags that a resumed run began with, from its file and from this machine's memo."""

import os
import re
from pathlib import Path
from typing import Any

import click

from driftloop import messages
from driftloop.run_file import read_events
from driftloop.run_writer import read_start
from driftloop.task_files import read_task_files
from driftloop_server.cli.config import MAY_BE_PATHS
from driftloop_server.core.settings import Settings
from driftloop_server.present.words import enum_words
from driftloop_server.workspace import destinations
from driftloop_server.workspace.given_flags import is_given
from driftloop_server.workspace.memo import Memo
from driftloop_server.workspace.resume_command import without_secret

# These are about one command, and not about its run.
_OF_A_COMMAND = {"out", "force", "resume", "dry_run", "max_total_tokens", "as_json", "all_metrics"}
_OF_A_COMMAND |= {"sarif", "detach", "key", "cache_dir"}
_SOURCES_OF_TASKS = {"tasks", "suite", "generate"}
_OF_TASKS = {"limit", "skip_weak", "language", "task_seed", "difficulty", "form", "register"}
_OF_TASKS |= {"split", "operations", "pytest", "pytest_args", "pytest_seconds", "python", "since"}
_OF_TASKS |= _SOURCES_OF_TASKS
_ROLES = "model", "describer", "writer"
# Any other path, a user's name or a query may be a secret.
_PLAIN_URL = re.compile(r"([\w.:+-]+=)?https?://[\w.:\[\]-]+(/(api|openai|v\d\w{0,6}))*/?(#.*)?")
_ON_THE_HUB = re.compile(r"[\w.-]+/[\w.@-]+(:[\w./-]+)?")


def find_memo(started: messages.Started, run_file: Path) -> Memo:
    cache_dir = click.get_current_context().params.get("cache_dir")
    return Memo(Settings(cache_dir=cache_dir).cache_folder, started, run_file)


def list_memorable(flags: dict[str, Any]) -> dict[str, Any]:
    """Returns those that were given, with absolute paths, and with None for each secret."""
    kept: dict[str, Any] = {}
    for name in flags.keys() - _OF_A_COMMAND - {"prompts"}:
        value = flags[name]
        if is_given(name):
            if isinstance(value, tuple):
                parts = [_write_value(name, each) for each in value]
                kept[name] = None if None in parts else parts
            else:
                kept[name] = _write_value(name, value)
    return kept


def recall_flags(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the flags with the run's own in place of the defaults.

    A flag that was given stays, and the server refuses it if it would make this another run.
    """
    with destinations.writing(path):
        if not (start := read_start(path)):
            return given
    started = start.pilot_started if start.HasField("pilot_started") else start.started
    is_a_study = "cycles" in given and started.experiment in ("", "cycle")
    memo = find_memo(started, path)
    remembered = memo.read_flags()
    recalled = _read_study(started) if is_a_study and remembered is None else {}
    recalled |= {name: _read_value(name, value) for name, value in (remembered or {}).items()}
    if is_a_study and started.HasField("prompts"):
        recalled["prompts"] = started.prompts
    if any(map(is_given, ("server", "model"))):
        recalled.pop("server", None)
    if is_given("server") and "server" not in (remembered or {}):
        recalled = {name: recalled[name] for name in recalled if not hasattr(Settings, name)}
        remembered = None
    if remembered is None and is_a_study:
        recalled |= _name_models(started, is_served=is_given("server"))
    if is_a_study and any(map(is_given, _SOURCES_OF_TASKS)):
        recalled = {name: recalled[name] for name in recalled.keys() - _OF_TASKS}
    elif is_a_study and (remembered is None or "tasks" in remembered):
        task_set = memo.read_tasks() or _read_task_set(started, path)
        if task_set or remembered is None:  # or else they are read again from their own files
            recalled = {name: recalled[name] for name in recalled.keys() - _OF_TASKS}
            recalled["task_set"] = task_set
    missing = [name for name, value in recalled.items() if value is None and not is_given(name)]
    if missing:
        raise click.ClickException(_explain_missing(path, missing))
    return given | {name: recalled[name] for name in recalled if not is_given(name)}


def _write_value(name: str, value: Any) -> Any:
    if isinstance(value, Path):
        return str(value.absolute())
    if not isinstance(value, str) or (name in _ROLES and _PLAIN_URL.fullmatch(value)):
        return value
    if name != "system" and without_secret(name, value) != value:
        return None
    if name in MAY_BE_PATHS:
        # A model may have an alias before its path, and a quantization after it.
        alias, place, tag = re.fullmatch(r"(?s)([\w.:+-]+=)?(.*?)(:\w[\w.-]*)?", value).groups("")  # type: ignore[union-attr]
        if os.path.exists(place):
            return f"{alias}{os.path.abspath(place)}{tag}"
    return value


def _read_value(name: str, value: Any) -> Any:
    context = click.get_current_context()
    parameter = next((each for each in context.command.params if each.name == name), None)
    if value is None or parameter is None or is_given(name):
        return value
    return parameter.type_cast_value(context, value)


def _read_study(started: messages.Started) -> dict[str, Any]:
    """Returns the flags that a study's first event shows, but for its models and its tasks."""
    names = "cycles", "repeats", "controls", "only_questions", "only_losses", "via"
    flags = {name: getattr(started, name) for name in names if getattr(started, name)}
    flags |= {"questions": started.questions and not started.controls}
    flags |= {"entailment": started.HasField("entailer")}
    flags |= {"masking": enum_words(messages.Masking, started.masking)}
    if len(started.starts) == 1:
        flags["start"] = enum_words(messages.Modality, started.starts[0])
    flags |= {field.name: value for field, value in started.sampling.ListFields()}
    flags |= {"temperature": started.sampling.temperature, "recommended": False}
    if started.sampling.thinking:
        flags["thinking"] = enum_words(messages.Thinking, started.sampling.thinking)
    flags |= {"cpu_seconds": started.sandbox.cpu_seconds, "memory_mib": started.sandbox.memory_mib}
    if started.model.kv_cache:
        flags["kv_cache"] = started.model.kv_cache
    return flags


def _name_models(started: messages.Started, *, is_served: bool) -> dict[str, str | None]:
    """A model is found again only under its alias on a server, or else on the hub."""
    names: dict[str, str | None] = {}
    for role in _ROLES:
        if (model := getattr(started, role)).ListFields():
            is_on_the_hub = _ON_THE_HUB.fullmatch(model.name) and not model.endpoint_model
            names[role] = model.alias if is_served else model.name if is_on_the_hub else None
    return names


def _read_task_set(started: messages.Started, path: Path) -> messages.TaskSet | None:
    """Returns None for tasks from a file, unless the run had reached them all."""
    recorded = started.task_set
    if recorded.suite or recorded.HasField("generate"):
        return recorded
    with destinations.writing(path):
        reached = sum(event.HasField("task") for event in read_events(path))
    if reached == started.task_count:
        return messages.TaskSet(file=read_task_files([path])[0])
    return recorded if started.HasField("task_set") and not recorded.HasField("file") else None


def _explain_missing(path: Path, names: list[str]) -> str:
    flags = {each.name: each.opts[0] for each in click.get_current_context().command.params}
    listed = " and ".join(sorted(flags.get(name, "TASKS") for name in names))
    return (
        f"to resume {path}, give {listed} again. A run file holds no path, address or secret, and "
        "this machine does not remember them"
    )
