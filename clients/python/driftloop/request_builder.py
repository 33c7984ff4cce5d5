"""Builds a request from flags, for the commands and for `study`.

A flag sets the field of its name, however deep in the request that lies, so a new one needs no line
here. Only the flags that choose tasks and starts are spelled differently from their fields.
"""

import difflib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from driftloop import messages
from driftloop.errors import FlagError
from driftloop.file_parts import FilePath, read_files
from driftloop.own_code import has_the_full_package, tasks_from
from driftloop.prompt_file import read_prompts
from driftloop.task_files import is_a_script, is_own_code, read_task_files

M = TypeVar("M", bound=Message)
TaskRecord = Mapping[str, Any]
Tasks = FilePath | TaskRecord | Iterable[FilePath] | Iterable[TaskRecord] | None
TaskMaker = Callable[..., Iterable[TaskRecord]]

# `seed` alone is that of sampling.
_FLAGS_BY_FIELD = {
    "driftloop.v1.Generate.seed": "task_seed",
    "driftloop.v1.ItemSet.seed": "input_seed",
    "driftloop.v1.RunProbeRequest.seed": "task_seed",
}
_READ_FROM_A_PATH = messages.File.DESCRIPTOR, messages.Prompts.DESCRIPTOR
_OWN_CODE_FLAGS = "pytest", "pytest_args", "pytest_seconds", "python", "since"


def build_request(kind: type[M], flags: Mapping[str, Any], make_tasks: TaskMaker = tasks_from) -> M:
    """Returns a request of that kind. A flag whose value is None counts as not given.

    `make_tasks` is called as `tasks_from` is, if the flag `tasks` names the caller's own code.
    It raises TypeError for an unknown flag, FlagError for flags that do not go together, and
    ValueError or OSError for a bad value or file.
    """
    request = kind()
    given = {name: value for name, value in flags.items() if value is not None}
    if takes_flag(kind, "starts") and (start := given.pop("start", "both")) != "both":
        given["starts"] = start
    if takes_flag(kind, "stream_pilot"):
        given.setdefault("stream_pilot", True)  # so that a run file can be resumed in its pilot
    if takes_flag(kind, "recommended"):
        # The field `temperature` cannot tell a 0 that was given from none.
        given.setdefault("recommended", "temperature" not in given)
    if not takes_flag(kind, "task_set"):
        set_flags(request, given)
        return request
    if len(given.keys() & {"tasks", "suite", "generate"}) > 1:
        raise FlagError("give only one of TASKS, --suite and --generate")
    tasks = list_tasks(given.pop("tasks", None))
    own_code = {name: given.pop(name) for name in _OWN_CODE_FLAGS if name in given}
    set_flags(request, _spell_generator_flags(given))
    # Last, since making tasks may take minutes, and a slip in a flag should not wait for that.
    is_a_study = takes_flag(kind, "starts")
    if files := _gather_task_files(tasks, own_code, make_tasks, grows_a_script=is_a_study):
        set_flags(request, {"file": files[0], "more_files": files[1:]})
    return request


def set_flags(request: Message, flags: Mapping[str, Any]) -> None:
    """Sets the field of each flag whose value is not None."""
    routes = _find_routes(request.DESCRIPTOR)
    for name, value in flags.items():
        if value is None:
            continue
        if name not in routes:
            close = difflib.get_close_matches(name, routes, 1)
            hint = f". Is it {close[0]!r}?" if close else ""
            raise TypeError(f"there is no option {name!r}{hint}")
        *parents, field = routes[name]
        message = request
        for parent in parents:
            message = getattr(message, parent.name)
        loaded = _read_named_files(field, value)
        try:
            message.MergeFrom(type(message)(**{field.name: _convert(field, loaded)}))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be {value!r}: {error}") from None


def takes_flag(kind: type[Message], name: str) -> bool:
    return name in _find_routes(kind.DESCRIPTOR)


def list_tasks(tasks: Tasks) -> list[Any] | None:
    """Returns paths or records as a list, even if there is only one."""
    if tasks is None:
        return None
    return [tasks] if isinstance(tasks, str | os.PathLike | Mapping) else list(tasks)


@cache
def _find_routes(descriptor: Any) -> dict[str, list[Any]]:
    """Returns, for each flag, the fields that lead from a message to the one that it sets."""
    routes: dict[str, list[Any]] = {}
    for field in descriptor.fields:
        found = {_FLAGS_BY_FIELD.get(field.full_name, field.name): [field]}
        inner = field.message_type
        if inner and not field.is_repeated and inner not in _READ_FROM_A_PATH:
            found |= {name: [field, *route] for name, route in _find_routes(inner).items()}
        if shared := sorted(found.keys() & routes.keys()):
            raise TypeError(f"two fields of {descriptor.name} would have the flag {shared[0]!r}")
        routes |= found
    return routes


def _read_named_files(field: Any, value: Any) -> Any:
    if field.message_type is messages.Prompts.DESCRIPTOR and _is_path(value):
        return read_prompts(Path(value))
    if field.message_type is messages.File.DESCRIPTOR:
        if _is_path(value):
            return read_files([value]) if field.is_repeated else read_files([value])[0]
        if isinstance(value, list | tuple) and all(map(_is_path, value)):
            return read_files(value)
    return value


def _convert(field: Any, value: Any) -> Any:
    if field.is_repeated and isinstance(value, str):
        value = [value]
    if not field.enum_type:
        return value
    if field.is_repeated:
        return [_find_enum_value(field.enum_type, word) for word in value]
    return _find_enum_value(field.enum_type, value)


def _find_enum_value(enum: Any, word: object) -> int:
    unspecified, *values = enum.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    numbers = {value.name.removeprefix(prefix).lower(): value.number for value in values}
    name = str(word).lower().replace("-", "_")
    if name not in numbers:
        raise ValueError(f"choose {', '.join(numbers)}")
    return int(numbers[name])


def _spell_generator_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the flags with those of `--generate` as the fields of Generate have them."""
    spelled = dict(flags)
    if "generate" not in spelled:
        for name in _find_routes(messages.Generate.DESCRIPTOR):
            if name in spelled:
                raise FlagError(f"--{name.replace('_', '-')} goes with --generate")
    elif isinstance(spelled["generate"], int):
        spelled["count"] = spelled.pop("generate")
    if "difficulty" in spelled and "operations" in spelled:
        raise FlagError("give only one of --difficulty and --operations")
    if "difficulty" not in spelled and spelled.keys() & {"form", "register"}:
        raise FlagError("--form and --register go with --difficulty")
    difficulty = spelled.get("difficulty")
    if difficulty == "auto":
        spelled |= {"difficulty": None, "pilot": True}
    elif isinstance(difficulty, str) and difficulty.isdecimal():
        spelled["difficulty"] = int(difficulty)
    if spelled.get("split") == "held-out":
        spelled["split"] = "held_out"
    return spelled


def _gather_task_files(
    tasks: list[Any] | None,
    own_code: Mapping[str, Any],
    make_tasks: TaskMaker,
    *,
    grows_a_script: bool,
) -> list[messages.File]:
    asked = [flag for flag in ("pytest", "since") if own_code.get(flag, False) is not False]
    if tasks and all(map(_is_path, tasks)):
        if is_own_code(tasks) or asked:
            return [_pack_records("the tasks of your code", make_tasks(*tasks, **own_code))]
        if grows_a_script and is_a_script(tasks) and has_the_full_package():
            made = make_tasks(*tasks, **own_code)
            # A script's tasks are named for their functions alone.
            module = f"{Path(tasks[0]).stem}."
            named = ({**task, "id": task["id"].removeprefix(module)} for task in made)
            return [_pack_records("the tasks of your code", named)]
        return read_task_files(tasks)
    if asked:
        raise FlagError(f"--{asked[0]} goes with the path of your own code")
    # An empty list is sent too, for the server to refuse. It must not become the built-in suite.
    return [] if tasks is None else [_pack_records("tasks", tasks)]


def _pack_records(name: str, records: Iterable[TaskRecord]) -> messages.File:
    lines = "".join(json.dumps(dict(record)) + "\n" for record in records)
    return messages.File(name=name, content=lines.encode())


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
