"""Follows each call that a rewritten function announces, and writes it down when it ends."""

from __future__ import annotations

import ast
import builtins
import importlib.machinery
import json
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from .histories import History, find_history, gather, take_fingerprint, tick, write_script
from .rewriting import NOTE, RETURNED, rewrite
from .writing import Writer, is_of_the_project, name_variable, note_attributes, project_files

_MOST_CALLS = 300
_MOST_TRIES = 40
_MOST_NEW_OBJECTS = 300
_LONGEST_ARGUMENTS = 400
_LONGEST_SCRIPT = 1500
_SPELLINGS = {
    "get": "{0}.{name}",
    "set": "{0}.{name} = {1}",
    "delete": "del {0}.{name}",
    "__getitem__": "{0}[{1}]",
    "__setitem__": "{0}[{1}] = {2}",
    "__delitem__": "del {0}[{1}]",
    "__len__": "len({0})",
    "__call__": "{0}({rest})",
    "__new__": "{0}({rest})",
}
_usual_get_code = importlib.machinery.SourceFileLoader.get_code

_wanted: dict[str, dict[str, str]] = {}  # the functions' ids, by file and line
_written: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
_tries: Counter[object] = Counter()


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self.is_noting = False


_thread = _Thread()


def pytest_runtest_setup() -> None:
    """Gives each test its own tries, so that one long loop does not use up all."""
    _tries.clear()


def pytest_collectstart() -> None:
    _tries.clear()


def _quietly(work: Callable[..., None], *arguments: Any) -> None:
    """Noting must never fail the user's test, nor note the calls that it causes itself."""
    if not _thread.is_noting:
        _thread.is_noting = True
        try:
            work(*arguments)
        except Exception:  # a value cannot be written as source
            return
        finally:
            _thread.is_noting = False


class _Call:
    """This surrounds the body of a function. `role` is one of those in `rewriting.py`."""

    def __init__(self, id_: str, role: str, name: str, arguments: Callable[[], list[Any]]) -> None:
        self._id, self._role, self._name, self._arguments = id_, role, name, arguments
        self._began = tick()
        self._script: tuple[str, str] | None = None
        self._source = ""  # of the call itself, if a history may take it
        self._needs: list[History] = []
        self._held: list[History] = []
        self._receiver: History | None = None
        self._given: list[tuple[History, object]] = []  # each with its fingerprint
        self._changing: tuple[History, object] | None = None

    def __enter__(self) -> None:
        _thread.calls.append(self)
        _quietly(self._begin)

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        _thread.calls.pop()
        if self._script or self._held:
            _quietly(self._end, error)

    def note_result(self, value: Any) -> None:
        """Starts the history of a new object that a constructor alone would not give, as a copy."""
        if self._source and is_of_the_project(type(value)):
            known = find_history(value)
            if not known or (
                known.born > self._began and known.fingerprint != take_fingerprint(value)
            ):
                _start_history(value, self._source, self._needs).fingerprint = take_fingerprint(
                    value
                )

    def _begin(self) -> None:
        key = self._arguments.__code__
        _tries[key] += 1
        is_making = self._name in ("__init__", "__new__")
        is_tried = _tries[key] <= (_MOST_NEW_OBJECTS if is_making else _MOST_TRIES)
        if self._role in ("function", "class"):
            if is_tried:
                self._write(self._arguments(), is_wanted=_tries[key] <= _MOST_TRIES)
        elif self._name != "__init__":
            self._begin_method(self._arguments(), is_tried)
        elif is_tried:
            self._begin_constructor(self._arguments())

    def _begin_constructor(self, arguments: list[Any]) -> None:
        (_, receiver, _), *others = arguments
        writer, history = Writer(), find_history(receiver)
        try:
            kind, written = writer.write(type(receiver)), writer.write_arguments(others)
            note_attributes(writer.needs)
            blank = History(receiver, name_variable(type(receiver).__name__))
            blank.add(f"{blank.variable} = {kind}.__new__({kind})", writer.needs)
            self._write_script([blank.variable, *written], [blank])
            if history is None:
                history = _start_history(receiver, f"{kind}({', '.join(written)})", writer.needs)
                self._watch(history, writer.needs)
        finally:
            self._hold([history] if history else [])

    def _begin_method(self, arguments: list[Any], is_tried: bool) -> None:
        receiver = arguments[0][1]
        history = find_history(receiver)
        is_a_step = history is not None and not (history.calls or history.is_full)
        try:
            if is_tried or is_a_step:
                self._write(arguments, is_wanted=is_tried)
                history = find_history(receiver)
                if history and not (history.calls or history.is_full):
                    history.looks += 1
                    self._changing = history, take_fingerprint(receiver)
                    self._watch(history, self._needs)
        finally:
            if history and not history.calls:
                self._hold([history, *self._needs])

    def _write(self, arguments: list[Any], *, is_wanted: bool) -> None:
        writer = Writer()
        written = writer.write_arguments(arguments)
        self._needs = writer.needs
        note_attributes(writer.needs)
        if self._role != "function":
            spelling = _SPELLINGS.get(self._role) or _SPELLINGS.get(
                self._name, "{0}.{name}({rest})"
            )
            self._source = spelling.format(*written, name=self._name, rest=", ".join(written[1:]))
        elif self._id:
            self._source = f"{self._id}({', '.join(written)})"
        if is_wanted:
            self._write_script(written, writer.needs)

    def _write_script(self, written: list[str], needs: list[History]) -> None:
        if self._id and len(_written[self._id]) < _MOST_CALLS:
            before, arguments = write_script(needs, ", ".join(written))
            if len(arguments) <= _LONGEST_ARGUMENTS and len(before) <= _LONGEST_SCRIPT:
                self._script = arguments, before

    def _watch(self, receiver: History, needs: list[History]) -> None:
        self._receiver = receiver
        others = (each for each in needs if each is not receiver and not each.calls)
        self._given = [(each, take_fingerprint(each.find_value())) for each in others]

    def _hold(self, histories: list[History]) -> None:
        self._held = gather(histories)
        for history in self._held:
            history.calls += 1

    def _end(self, error: type[BaseException] | None) -> None:
        for history in self._held:
            history.calls -= 1
        for history in self._held:
            if not (history.calls or history.is_full):
                history.attributes = history.read_attributes()
        if self._name == "__init__" and self._receiver:
            self._receiver.fingerprint = take_fingerprint(self._receiver.find_value())
        if self._changing and not error:
            history, fingerprint = self._changing
            if take_fingerprint(history.find_value()) != fingerprint:
                history.add(self._source, self._needs)
        for given, fingerprint in self._given:
            if self._receiver and not error and take_fingerprint(given.find_value()) != fingerprint:
                self._receiver.follow(given)
        if self._script and self._script not in _written[self._id]:
            _written[self._id].add(self._script)
            _append([self._id, *self._script, error.__name__ if error else ""])


def _start_history(value: Any, making: str, needs: list[History]) -> History:
    history = History(value, name_variable(type(value).__name__))
    history.add(f"{history.variable} = {making}", needs)
    history.attributes = history.read_attributes()
    history.keep()
    return history


def _returned(value: Any) -> Any:
    _quietly(_thread.calls[-1].note_result, value)
    return value


def _append(record: list[str]) -> None:
    path = os.path.join(_folder, f"{os.getpid()}.jsonl")
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)  # tests patch `open`
    os.write(descriptor, json.dumps(record).encode() + b"\n")
    os.close(descriptor)


def _get_code(loader: Any, name: str) -> Any:
    """Compiles a file of the project with its functions rewritten, and caches nothing."""
    ids = _wanted.get(os.path.realpath(loader.path))
    if ids is None:
        return _usual_get_code(loader, name)
    tree = ast.parse(loader.get_data(loader.path), loader.path)  # noqa: TID251
    rewrite(tree.body, ids)
    return compile(tree, loader.path, "exec", dont_inherit=True)


if _folder := os.environ.get("DRIFTLOOP_RECORDING", ""):
    with open(os.path.join(_folder, "wanted.json")) as _file:
        _wanted.update(json.load(_file))
    project_files.update(_wanted)
    vars(builtins).update({NOTE: _Call, RETURNED: _returned})
    importlib.machinery.SourceFileLoader.get_code = _get_code  # type: ignore[assignment,method-assign]
