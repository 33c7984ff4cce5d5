"""Builds a study's request from keyword arguments and plain dictionaries."""

import difflib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from driftloop import messages
from driftloop.file_parts import FilePath

Tasks = FilePath | Iterable[Mapping[str, Any]] | None

_GENERATOR = "difficulty", "operations", "split", "form", "register"


def study_request(tasks: Tasks, options: Mapping[str, Any]) -> messages.RunStudyRequest:
    """Each option is a field of RunStudyRequest, TaskSet, Options or Sampling."""
    request = messages.RunStudyRequest()
    parts: list[Any] = [request, request.task_set, request.options, request.options.sampling]
    homes = {field.name: (part, field) for part in parts for field in part.DESCRIPTOR.fields}
    for name, value in _as_fields(options).items():
        if name not in homes:
            close = difflib.get_close_matches(name, [*homes, *_GENERATOR], 1)
            raise TypeError(
                f"a study has no option {name!r}" + "".join(f". Is it {each!r}?" for each in close)
            )
        part, field = homes[name]
        try:
            if field.enum_type:
                words = value if field.is_repeated else [value]
                names = [f"{field.enum_type.name}_{word}".upper() for word in words]
                value = names if field.is_repeated else names[0]
            part.MergeFrom(type(part)(**{name: value}))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} cannot be {value!r}: {error}") from None
    if tasks is not None:
        request.task_set.file.CopyFrom(_task_file(tasks))
    return request


def _as_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Also takes the spellings of the command line, such as `start="code"` and `generate=50`."""
    given = {name: value for name, value in options.items() if value is not None}
    if (start := given.pop("start", "both")) != "both":
        given["starts"] = [start]
    if isinstance(given.get("generate"), int):
        wanted = {name: given.pop(name) for name in _GENERATOR if name in given}
        if wanted.get("difficulty") == "auto":
            wanted |= {"difficulty": None, "pilot": True}
        given["generate"] = {
            "count": given["generate"],
            "seed": given.pop("task_seed", 0),
            **wanted,
        }
    return given


def _task_file(tasks: FilePath | Iterable[Mapping[str, Any]]) -> messages.File:
    if isinstance(tasks, str | os.PathLike):
        if (path := Path(tasks)).is_dir():
            raise ValueError(f"{path} is a folder. For a package, give `tasks_from({str(path)!r})`")
        return messages.File(name=path.name, content=path.read_bytes())
    records = [tasks] if isinstance(tasks, Mapping) else tasks
    lines = "".join(json.dumps(dict(record)) + "\n" for record in records)
    return messages.File(name="tasks", content=lines.encode())
