"""Runs test scripts, in a child that gets the program's values and never its code."""

import builtins
import sys
from collections import deque
from typing import Any

from driftloop_sandbox import codec, wire
from driftloop_sandbox.inside import functions
from driftloop_sandbox.inside.channel import Channel, described


def serve(channel: Channel) -> None:
    candidate = _Candidate(channel)
    namespaces: dict[str, dict[str, Any]] = {}
    while True:
        source, setup, alias = channel.request()
        try:
            if "random" in setup or "random" in source:
                import random

                random.seed(0)  # so that every program meets the same inputs
            if setup not in namespaces:
                namespaces[setup] = _loaded(setup)
            namespaces[setup].update({"candidate": candidate, alias: candidate})
            exec(compile(source, "test.py", "exec"), namespaces[setup])
        except BaseException as error:
            if error is candidate.raised:
                channel.reply(wire.RAISED, candidate.raised_detail.encode(errors="replace"))
            else:
                kind = wire.OUT_OF_MEMORY if isinstance(error, MemoryError) else wire.FAILED
                channel.reply(kind, described(error))
        else:
            channel.reply(wire.PASSED)


def _loaded(setup: str) -> dict[str, Any]:
    module = sys.modules["test"] = type(sys)("test")
    exec(compile(setup, "setup.py", "exec"), vars(module))
    return vars(module)


class _Candidate:
    """Behaves as the program's function would: returns, raises, and changes its arguments."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.raised: Exception | None = None
        self.raised_detail = ""

    def __call__(self, *positional: Any, **named: Any) -> Any:
        arguments: dict[int | str, Any] = dict([*enumerate(positional), *named.items()])
        sent = {key: found for key in arguments if (found := functions.packed(arguments[key]))}
        data = {key: None if key in sent else value for key, value in arguments.items()}
        self._channel.reply(wire.CALL, codec.encode([data, sent]))
        (value, changed, raised), _ = codec.decode(self._channel.request())
        if changed:
            _write_back([*arguments.values()], [*changed.values()])
        if raised is None:
            return value
        self.raised_detail, message = value
        self.raised = _exception(raised, message)
        raise self.raised


def _write_back(arguments: list[Any], changed: list[Any]) -> None:
    for argument, new in zip(arguments, changed, strict=True):
        if isinstance(argument, list | bytearray | deque):
            argument.clear()
            argument.extend(new)
        elif isinstance(argument, dict | set):
            argument.clear()
            argument.update(new)
        elif type(argument).__name__ == "ndarray":
            argument[...] = new


def _exception(name: str, message: str) -> Exception:
    kind = getattr(builtins, name, None)
    # StopIteration would end a script's loop early, as if every case had passed.
    if isinstance(kind, type) and issubclass(kind, Exception) and kind is not StopIteration:
        return kind.__new__(kind, message)
    return RuntimeError(message)
