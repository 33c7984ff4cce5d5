"""Runs untrusted code, in a child that is sent inputs and never an expected value."""

import collections
import math
import sys
import time
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

from driftloop_sandbox import codec, wire
from driftloop_sandbox.inside import functions
from driftloop_sandbox.inside.channel import Channel, described

# What an input or an output may name without importing it, since reprs do.
_NAMES = {
    "math": math,
    "inf": math.inf,
    "nan": math.nan,
    "Counter": collections.Counter,
    "OrderedDict": collections.OrderedDict,
    "defaultdict": collections.defaultdict,
    "deque": collections.deque,
}
_COSTLY_NAMES = {
    "Decimal": "from decimal import Decimal",
    "Fraction": "from fractions import Fraction",
    "datetime": "import datetime",
    "np": "import numpy as np",
    "array": "from numpy import array",
}


def serve(channel: Channel, code: str, entry_point: str, calls: list[tuple[str, ...]]) -> None:
    """Loads the code, answers each of `calls`, then answers a judge's calls as they come."""
    module = sys.modules["program"] = ModuleType("program")
    namespace = vars(module)
    try:
        compiled = compile(code, "program.py", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return channel.reply(wire.SYNTAX_ERROR, described(error))
    try:
        exec(compiled, namespace)
    except BaseException as error:
        return channel.reply(_reply_kind(error), described(error))
    function = namespace.get(entry_point)
    if not callable(function):
        return channel.reply(wire.NO_CODE, f"no function named {entry_point}".encode())
    channel.reply(wire.READY)

    for call in calls:
        _answer(channel, _call_on_source, function, namespace, *call)
    while True:
        _answer(channel, _call_for_judge, function, channel.request())


def warm_up() -> None:
    """Fills the interpreter's caches in the warm parent, or each child would fill its own."""
    code = "from typing import List\ndef f(a: List[int], b: List[str], c: List[float]): return a"
    for _ in range(50):
        namespace: dict[str, Any] = {}
        exec(compile(code, "program.py", "exec"), namespace)
        _call_on_source(namespace["f"], namespace, "[1], ['b'], [0.5]", "")
        _call_for_judge(namespace["f"], codec.encode([{0: [1], 1: ["b"], 2: [0.5]}, {}]))


def _answer(channel: Channel, call: Callable[..., bytes], *arguments: Any) -> None:
    started = time.process_time()
    try:
        kind, body = wire.RETURNED, call(*arguments)
    except BaseException as error:
        kind, body = _reply_kind(error), described(error)
    channel.reply(kind, body, time.process_time() - started)


def _call_on_source(
    function: Callable[..., Any],
    namespace: dict[str, Any],
    source: str,
    setup: str,
    expression: str = "",
) -> bytes:
    """Calls the function on the arguments in `source`, or evaluates `expression` if given."""
    statements, _, last = expression.strip().rpartition("\n")
    compiled = compile(last or f"_collect({source}\n)", "input", "eval")
    scope = {**_NAMES, "candidate": function, **namespace, "_collect": _collect}
    for name in compiled.co_names:
        if name in _COSTLY_NAMES and name not in scope:
            exec(_COSTLY_NAMES[name], scope)
    if expression:
        scope["candidate"] = function
    if setup:
        exec(_compiled(setup), scope)
    if expression:
        exec(statements, scope)
        return codec.encode(eval(compiled, scope))
    positional, named = eval(compiled, scope)
    return codec.encode(function(*positional, **named))


@lru_cache(maxsize=1)
def _compiled(setup: str) -> CodeType:
    return compile(setup, "<string>", "exec")


def _collect(*positional: Any, **named: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return positional, named


def _call_for_judge(function: Callable[..., Any], encoded: bytes) -> bytes:
    """Calls the function for a test script, and returns the outcome, encoded.

    The outcome is [value, arguments if the call changed them, the built-in class it raised].
    """
    (data, sent), _ = codec.decode(encoded)
    before = codec.encode(data)
    arguments = data | {key: functions.unpacked(found) for key, found in sent.items()}
    positional = [value for key, value in arguments.items() if isinstance(key, int)]
    named = {key: value for key, value in arguments.items() if isinstance(key, str)}
    try:
        value, raised = function(*positional, **named), None
    except Exception as error:
        if _reply_kind(error) != wire.RAISED:
            raise
        value = [described(error).decode(), str(error)]
        raised = next(c.__name__ for c in type(error).__mro__ if c.__module__ == "builtins")
    changed = data if codec.encode(data) != before else None
    return codec.encode([value, changed, raised])


def _reply_kind(error: BaseException) -> int:
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == 12):
        return wire.OUT_OF_MEMORY
    if isinstance(error, PermissionError) and error.errno is not None:
        return wire.FORBIDDEN
    return wire.UNSUPPORTED if isinstance(error, codec.TooDeepError) else wire.RAISED
