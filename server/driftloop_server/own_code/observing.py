"""Turns what a call does into plain data, which a test can compare.

This runs in the sandbox. A task's `input_setup` gets the definitions that its tests use, and then
sets the three constants. A function imports what it needs, since a project's names are in scope.
"""

from collections.abc import Callable, Iterable
from typing import Any

PRIVATE_STATE: Iterable[str] = ()  # the private attributes that the project's other code reads
UNSTEADY_STATE: Iterable[str] = ()  # those that differ from run to run, as a time or an id does
LAZY_PROPERTIES: Iterable[str] = ()  # those that store their value when they are first read


def first_items(items: Iterable[Any]) -> list[Any]:
    return [item for _, item in zip(range(40), items)]  # noqa: B905


def raised_by(call: Callable[[], Any]) -> str | None:
    try:
        result = call()
        if hasattr(result, "__next__"):
            first_items(result)
    except Exception as error:
        return next(c.__name__ for c in type(error).__mro__ if c.__module__ == "builtins")
    return None


def printed_by(call: Callable[[], Any]) -> Any:
    import contextlib
    import io

    with contextlib.redirect_stdout(io.StringIO()) as shown:
        value = call()
    return shown.getvalue() if value is None else (shown.getvalue(), value)


def state_of(value: Any) -> Any:
    return _Snapshot().take_result(value)


def effects_of(function: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """Makes the function give its result or its error, and its arguments' state afterwards."""

    def call(*given: Any, **named: Any) -> dict[str, Any]:
        try:
            result = function(*given, **named)
            is_an_argument = any(result is each for each in given)
            if hasattr(type(result), "__next__") and not is_an_argument:
                result = first_items(result)
        except Exception as error:
            kind = next(c for c in type(error).__mro__ if c.__module__ in ("builtins", "program"))
            state = _Snapshot().take_arguments(given, named)
            return {"raised": kind.__name__, "result": None, "state": state}
        snapshot = _Snapshot()
        state = snapshot.take_arguments(given, named)
        return {"raised": None, "result": snapshot.take_result(result), "state": state}

    return call


def habits_of(function: Callable[..., Any]) -> Callable[..., tuple[bool, bool, bool]]:
    """Makes the function say if it gives an iterator, gives nothing, and changes an argument."""

    def call(*given: Any, **named: Any) -> tuple[bool, bool, bool]:
        before = repr(_Snapshot().take_arguments(given, named))
        result = function(*given, **named)
        if is_lazy := hasattr(type(result), "__next__"):
            first_items(result)
        return is_lazy, result is None, before != repr(_Snapshot().take_arguments(given, named))

    return call


class _Snapshot:
    """An object becomes a dict of its class and its attributes. A second sight of it says so."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[str, Any]] = {}
        self._is_in_result = False

    def take_arguments(self, given: Iterable[Any], named: dict[str, Any]) -> Any:
        """Gives the state of the one argument that can change, or else a list."""
        import collections

        changeable = list, dict, set, bytearray, collections.deque
        arguments = [*given, *named.values()]
        states = [self._take(a) for a in arguments if isinstance(a, changeable) or self._is_own(a)]
        return states[0] if len(states) == 1 else states

    def take_result(self, value: Any) -> Any:
        self._is_in_result = True
        return self._take(value)

    def _is_own(self, value: Any) -> bool:
        import enum
        import sys

        package = type(value).__module__.partition(".")[0]
        is_foreign = package in sys.stdlib_module_names or package == "numpy"
        return not (is_foreign or isinstance(value, (type, enum.Enum)))

    def _take(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, float, str, bytes):
            return value
        return self._take_object(value) if self._is_own(value) else self._take_library_value(value)

    def _take_library_value(self, value: Any) -> Any:
        import collections.abc
        import re

        if isinstance(value, dict):
            pairs = [(self._take(key), self._take(item)) for key, item in dict.items(value)]
            if isinstance(value, collections.OrderedDict):
                return [
                    (self._take(k), self._take(v)) for k, v in collections.OrderedDict.items(value)
                ]
            return self._gather(dict, pairs)
        for kind in (list, tuple, collections.deque):
            if isinstance(value, kind):
                items = [self._take(item) for item in kind.__iter__(value)]  # type: ignore[arg-type]
                return tuple(items) if kind is tuple else items
        for group in (set, frozenset):
            if isinstance(value, group):
                return self._gather(set, [self._take(item) for item in group.__iter__(value)])  # type: ignore[arg-type]
        if isinstance(value, collections.abc.MappingView) and self._is_in_result:
            return [self._take(item) for item in value]  # type: ignore[attr-defined]
        if hasattr(type(value), "__next__") and self._is_in_result:
            return self._take(first_items(value))
        if isinstance(value, re.Match):
            return {"class": "Match", "span": value.span(), "groups": value.groups()}
        if isinstance(value, type):
            return f"<class {value.__name__}>"
        if type(value).__module__ in ("datetime", "decimal", "fractions", "numpy"):
            return value
        if not (callable(value) or " at 0x" in repr(value)):
            return repr(value)
        # As a result, it is left for the sandbox to refuse, or any function would pass for it.
        return value if self._is_in_result else "<function>" if callable(value) else "<object>"

    def _gather(self, kind: type, items: list[Any]) -> Any:
        try:
            return kind(items)
        except TypeError:  # an object has become a dict, which cannot be a key
            return sorted(items, key=repr)

    def _take_object(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = f"<the same {kind.__name__} as before>", value
        was_in_result, self._is_in_result = self._is_in_result, False
        # With a hash of its own it is a value, so that an equal copy is as good as itself.
        is_a_value = getattr(kind, "__hash__") not in (None, object.__hash__)  # noqa: B009
        state = {"class": kind.__name__}
        for name, item in sorted(self._read_attributes(value).items()):
            state[name] = self._take(item) if is_a_value else self._take_attribute(item, kind)
        for base in (int, float, str, bytes):
            if isinstance(value, base):
                state["as built-in"] = base.__repr__(value)
        if isinstance(value, (list, tuple, dict, set, frozenset)):
            state["as built-in"] = self._take_library_value(value)
        if isinstance(value, BaseException):
            state["args"] = self._take(value.args)
        if is_a_value:
            del self._seen[id(value)]
        self._is_in_result = was_in_result
        return state

    def _take_attribute(self, item: Any, owner: type) -> Any:
        if isinstance(item, (list, dict, set)) and not self._is_own(item):
            if id(item) in self._seen:  # as in a copy that shares its original's data
                return self._seen[id(item)][0]
            self._seen[id(item)] = f"<the same {type(item).__name__} as before>", item
            if isinstance(item, dict) and hasattr(owner, "__iter__"):  # its order may then show
                return self._take(list(item.items()))
        return self._take(item)

    def _read_attributes(self, value: Any) -> dict[str, Any]:
        import contextlib
        import re
        import types

        for name in LAZY_PROPERTIES:  # so that it does not matter whether a program read them
            if hasattr(type(value), name):
                with contextlib.suppress(Exception):
                    getattr(value, name)
        found = {}
        with contextlib.suppress(AttributeError):
            found.update(object.__getattribute__(value, "__dict__"))
        for kind in type(value).__mro__:
            for name, slot in vars(kind).items():
                if isinstance(slot, types.MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        found[name] = slot.__get__(value)
        return {
            name: "<unsteady>" if name in UNSTEADY_STATE else item
            for name, item in found.items()
            if not name.startswith("_") or re.sub(r"^_[^_]\w*?__", "__", name) in PRIVATE_STATE
        }
