"""Keeps, for each object, the lines of source that would build it as it is now."""

from __future__ import annotations

import gc
import itertools
import re
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

_MOST_OBJECTS = 10_000
_MOST_STEPS = 12
_MOST_HISTORIES = 12  # in one script
_MOST_LOOKS = 60
_MOST_PARTS = 400
_known: OrderedDict[int, History] = OrderedDict()
tick = itertools.count().__next__


class History:
    """A history need not be faithful, since each test's value comes from running it again.

    Attributes:
        variable: What stands for the object in source, until `write_script` names it.
        steps: Lines of source, each with its place in time.
        needs: The histories of the objects that those lines name.
        followers: Those of the objects whose steps change it, as a new child changes its parent.
        attributes: Its attributes after the last call, which show what a test has set since.
        is_plain: It is of a class that is not the project's, so all its attributes are noted.
        fingerprint: The object's, as the first step left it.
        calls: How many calls are under way that its own steps would repeat.
    """

    def __init__(self, value: Any, stem: str, *, is_plain: bool = False) -> None:
        self.born = tick()
        self.variable = f"\0{stem}\0{self.born}\0"
        self.fingerprint: object = None
        self.steps: list[tuple[int, str]] = []
        self.needs: list[History] = []
        self.followers: list[History] = []
        self.attributes: dict[str, Any] = {}
        self.is_plain = is_plain
        self.calls = self.looks = 0
        self.find_value: Callable[[], Any]
        try:
            self.find_value = weakref.ref(value)  # some tests check that an object is freed
        except TypeError:
            self.find_value = lambda: value

    @property
    def is_full(self) -> bool:
        return len(self.steps) >= _MOST_STEPS or self.looks >= _MOST_LOOKS

    def add(self, line: str, needs: Iterable[History]) -> None:
        self.steps.append((tick(), line))
        self.needs = list(dict.fromkeys([*self.needs, *needs]))

    def follow(self, other: History) -> None:
        if (
            self is not other
            and self not in other.followers
            and len(other.followers) < _MOST_HISTORIES
        ):
            other.followers.append(self)

    def keep(self) -> None:
        _known[id(self.find_value())] = self
        if len(_known) > _MOST_OBJECTS:
            _known.popitem(last=False)

    def read_attributes(self) -> dict[str, Any]:
        value = self.find_value()
        if isinstance(value, type):
            return {}
        try:
            found = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return {}
        return {n: each for n, each in found.items() if self.is_plain or not n.startswith("_")}


def find_history(value: Any) -> History | None:
    history = _known.get(id(value))
    return history if history and history.find_value() is value else None


def gather(histories: Iterable[History]) -> list[History]:
    """Lists them, all that they need, and as many of their followers as there is room for."""
    found = _with_needs(list(histories))
    if len(found) > _MOST_HISTORIES:
        raise ValueError("it takes too many objects")
    for history in found:
        for follower in history.followers:
            if (
                follower not in found
                and len(more := _with_needs([*found, follower])) <= _MOST_HISTORIES
            ):
                found[:] = more
    return found


def _with_needs(histories: list[History]) -> list[History]:
    found = list(dict.fromkeys(histories))
    for history in found:
        found += [each for each in history.needs if each not in found]
        if len(found) > _MOST_HISTORIES:
            break
    return found


def write_script(histories: Iterable[History], last: str) -> tuple[str, str]:
    """Returns the lines that build the objects, and `last`, both with names for the variables."""
    steps = sorted(step for history in gather(histories) for step in history.steps)
    names: dict[str, str] = {}

    def name(found: re.Match[str]) -> str:
        return names.setdefault(found[0], f"{found[1]}{len(names) + 1}")

    before = re.sub(r"\0(\w+)\0\d+\0", name, "\n".join(line for _, line in steps))
    return before, re.sub(r"\0(\w+)\0\d+\0", name, last)


def take_fingerprint(value: Any) -> object:
    """Returns something that is equal afterwards only if the value has not changed."""
    parts, seen = [value], set()
    fingerprint: list[object] = []
    for part in parts:
        kind = type(part)
        if kind in (int, float, str, bytes):
            fingerprint.append(part)
            continue
        fingerprint.append(id(part))
        if id(part) in seen or issubclass(kind, (type, types.ModuleType, types.FunctionType)):
            continue
        seen.add(id(part))
        parts += gc.get_referents(part)
        if issubclass(kind, dict):  # its keys are no referents if all are strings
            parts += dict.keys(part)
        if len(parts) > _MOST_PARTS:
            return object()
    return fingerprint
