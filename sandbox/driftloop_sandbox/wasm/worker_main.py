"""Runs the process that holds wasmtime, one instance at a time. It ends when its input closes.

It reads a `Turn`, or None to end the instance. It writes `(frame, CPU seconds)` for a reply, and
`(status, detail)` for an instance that stopped. The next instance then starts at once.
"""

import os
import pickle
import sys
import threading
from queue import SimpleQueue

from driftloop_sandbox.cases import Limits
from driftloop_sandbox.wasm.instance import STACK_BYTES, Instances, Turn

_turns = SimpleQueue[Turn | None]()


def _write(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _on_reply(frame: bytes, cpu_seconds: float) -> Turn | None:
    _write((frame, cpu_seconds))
    return _turns.get()


def _run(path: str, limits: Limits) -> None:
    try:
        instances = Instances(path, limits, _on_reply)
        while True:
            if stopped := instances.run_next():
                _write((stopped.status, stopped.detail))
    except Exception as error:
        _write(" ".join(f"{type(error).__name__}: {error}".split()))
    finally:
        os._exit(1)


def main() -> None:
    try:
        threading.stack_size(2 * STACK_BYTES)
        threading.Thread(target=_run, args=pickle.load(sys.stdin.buffer)).start()
        while True:
            turn = pickle.load(sys.stdin.buffer)
            _turns.put(turn and Turn(*turn))
    finally:
        os._exit(0)  # even if a program is still running
