"""Runs one instance of the component, and gives it the only things that it can call.

It has no files, sockets, environment or real clock. Every other import of WASI is a trap.
"""

import binascii
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import wasmtime
from wasmtime.component import Component, Linker

from driftloop_sandbox.cases import Limits, Status
from driftloop_sandbox.child import NOT_A_REPLY, SLEEP_FACTOR, StoppedError

# Fuel counts instructions. This is about what the work of one native second takes.
FUEL_A_SECOND = 25_000_000_000
STACK_BYTES = 16 << 20
# A call to the host takes time but no fuel, so a loop of them would otherwise run for hours.
_FUEL_A_CALL, _FUEL_A_RANDOM_BYTE = 500_000, 20_000
_START_SECONDS = 10
_OWN_STATUSES = Status.FORBIDDEN_CALL, Status.CRASHED, Status.OUT_OF_MEMORY, Status.UNAVAILABLE


class Turn(NamedTuple):
    """A turn lets the guest run until its next reply. `cpu_seconds` restarts its clock if set."""

    requests: bytes
    cpu_seconds: float | None


# It gets a frame and the CPU time that went into it, and returns None to end the instance.
OnReply = Callable[[bytes, float], Turn | None]


class _EndedError(Exception):
    pass


def new_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.consume_fuel = True
    config.max_wasm_stack = STACK_BYTES
    # wasmtime checks the stack against this size too, for which its bindings have no setter.
    wasmtime._ffi.wasmtime_config_async_stack_size_set(config.ptr(), STACK_BYTES)
    return wasmtime.Engine(config)


class Instances:
    """This runs instances one after another, on a thread with more than `STACK_BYTES` of stack."""

    def __init__(self, path: str, limits: Limits, on_reply: OnReply) -> None:
        self._engine, self._limits, self._on_reply = new_engine(), limits, on_reply
        # Not mapped from the file, which may be replaced, or on a disk that forbids running code.
        self._component = Component.deserialize(self._engine, Path(path).read_bytes())
        self._linker = self._linked()

    def run_next(self) -> StoppedError | None:
        """Runs a fresh instance, and returns why it stopped unless it was told to end."""
        with wasmtime.Store(self._engine) as self._store:
            self._store.set_limits(memory_size=self._limits.memory_bytes)
            self._began, self._earlier_seconds = time.time(), 0.0
            self._start_clock(_START_SECONDS)
            try:
                instance = self._linker.instantiate(self._store, self._component)
                serve: Any = instance.get_func(self._store, "serve")
                serve(self._store)
            except _EndedError:
                return None
            except StoppedError as stopped:
                return stopped.with_traceback(None)
            except wasmtime.WasmtimeError as trap:
                return self._explain_trap(str(trap).rpartition("Caused by:")[2].strip())
            return StoppedError(Status.CRASHED, "the process ended: exit code 1")

    def _linked(self) -> Linker:
        wasi: dict[str, dict[str, Callable[..., Any]]] = {
            "cli/environment": {"get-environment": list, "get-arguments": list},
            "clocks/monotonic-clock": {"now": self._nanoseconds, "resolution": lambda: 1},
            "clocks/wall-clock": {"now": self._wall_clock},
            "filesystem/preopens": {"get-directories": list},
            "random/random": {"get-random-bytes": self._random_bytes},
        }
        linker = Linker(self._engine)
        linker.allow_shadowing = True
        with linker.root() as root:
            own = {"exchange": self._exchange, "sleep": self._sleep, "stop": self._stop}
            for name, function in own.items():
                root.add_func(name, self._charged(function))  # type: ignore[arg-type]
            for imported in self._component.type.imports(self._engine):
                if functions := wasi.get(imported.removeprefix("wasi:").partition("@")[0]):
                    with root.add_instance(imported) as interface:
                        for name, function in functions.items():
                            interface.add_func(name, self._charged(function))
        linker.define_unknown_imports_as_traps(self._component)
        return linker

    def _charged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(_store: object, *arguments: object) -> Any:
            self._charge(_FUEL_A_CALL)
            return function(*arguments)

        return call

    def _charge(self, fuel: int) -> None:
        if (left := self._store.get_fuel() - fuel) < 0:
            raise StoppedError.out_of_time(self._allowance)
        self._store.set_fuel(left)

    def _start_clock(self, cpu_seconds: float) -> None:
        self._allowance, self._slept = cpu_seconds, 0.0
        self._fuel_at_turn = int(min(cpu_seconds, 1e6) * FUEL_A_SECOND)
        self._store.set_fuel(self._fuel_at_turn)

    def _turn_seconds(self) -> float:
        return int(self._fuel_at_turn - self._store.get_fuel()) / FUEL_A_SECOND

    def _seconds(self) -> float:
        """Returns the time since the instance began, by its fuel and its sleep."""
        return self._earlier_seconds + self._turn_seconds()

    def _nanoseconds(self) -> int:
        return int(self._seconds() * 1e9)

    def _wall_clock(self) -> SimpleNamespace:
        seconds, part = divmod(self._began + self._seconds(), 1)
        return SimpleNamespace(seconds=int(seconds), nanoseconds=int(part * 1e9))

    def _random_bytes(self, count: int) -> bytes:
        self._charge(count * _FUEL_A_RANDOM_BYTE)
        return os.urandom(count)

    def _sleep(self, seconds: float) -> None:
        if not 0 <= seconds <= SLEEP_FACTOR * self._allowance - self._slept:
            raise StoppedError.asleep(self._allowance)
        self._slept += seconds
        self._earlier_seconds += seconds

    def _stop(self, status: str, detail: str) -> NoReturn:
        if status == Status.OUTPUT_LIMIT:
            raise StoppedError.printed_too_much(self._limits)
        if status not in _OWN_STATUSES:  # a program must not be able to claim a pass
            raise StoppedError(Status.CRASHED, NOT_A_REPLY)
        raise StoppedError(Status(status), detail[:500])

    def _exchange(self, reply: str) -> str:
        try:
            frame = binascii.a2b_base64(reply)
        except ValueError:
            raise StoppedError(Status.CRASHED, NOT_A_REPLY) from None
        if (turn := self._on_reply(frame, self._turn_seconds())) is None:
            raise _EndedError
        self._earlier_seconds, self._fuel_at_turn = self._seconds(), self._store.get_fuel()
        if turn.cpu_seconds is not None:
            self._start_clock(turn.cpu_seconds)
        return binascii.b2a_base64(turn.requests).decode()

    def _explain_trap(self, trap: str) -> StoppedError:
        if "all fuel consumed" in trap:
            return StoppedError.out_of_time(self._allowance)
        if "call stack exhausted" in trap:
            detail = "it recurses deeper than WebAssembly's stack allows"
            return StoppedError(Status.UNAVAILABLE, detail)
        if call := re.search(r"unknown import: `wasi:(\w+)/.*#(.+)`", trap):
            if call[1] in ("filesystem", "sockets"):
                return StoppedError(Status.FORBIDDEN_CALL, f"the call {call[2]} is not allowed")
            # The kernel would let it write to a descriptor, or wait on one.
            return StoppedError(Status.UNAVAILABLE, f"the WebAssembly sandbox lacks {call[2]}")
        return StoppedError(Status.CRASHED, f"the process ended: {trap[:200]}")
