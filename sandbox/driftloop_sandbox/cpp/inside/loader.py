"""Implements the warm parent whose children run a compiled program or compiled test scripts.

A child is under its filter before it loads the library, so not even an initializer runs free.
The library has one function, which runs the test of a given number and returns its reply.
"""

import contextlib
import ctypes
import json
import os
import time
from collections.abc import Callable
from itertools import chain

from driftloop_sandbox import wire
from driftloop_sandbox.inside import forking, landlock
from driftloop_sandbox.inside.socket_channel import SocketChannel

RunTest = Callable[[int, bytes | None], bytes]
_RunTest = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_long, ctypes.c_char_p)
_AskProgram = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


def main(settings_json: str) -> None:
    settings = json.loads(settings_json)
    for path in settings["preloaded"]:
        ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    loaded = ctypes.CDLL(None)
    readable = chain(landlock.shared_objects(), settings["optional"])
    parent = forking.ConfinedParent(settings, readable)

    def run_child(channel: SocketChannel) -> None:
        if parent.landlock_version:
            landlock.part_from_siblings()
        channel.reply(wire.READY)
        role, library, *job = channel.request()
        with open(os.memfd_create("library"), "wb") as file:
            file.write(library)
            file.flush()
            del library
            forking.limit_memory_and_files(settings["memory_bytes"], settings["printed_bytes"])
            parent.load_filter()
            try:
                run = _loaded(f"/proc/self/fd/{file.fileno()}", settings["optional"])
            except (OSError, AttributeError) as error:
                channel.reply(*_failure_to_load(str(error), loaded))
                return
        if role == "judge":
            _serve_judge(channel, run, loaded)
        _serve_program(channel, run, *job)

    parent.serve(run_child)


def _loaded(path: str, optional: list[str]) -> RunTest:
    try:
        library = ctypes.CDLL(path)
    except OSError:
        for other in optional:
            with contextlib.suppress(OSError):
                ctypes.CDLL(other, ctypes.RTLD_GLOBAL)
        library = ctypes.CDLL(path)
    return _RunTest(("driftloop_run", library))


def _failure_to_load(message: str, loaded: ctypes.CDLL) -> tuple[int, bytes]:
    """Returns a reply, in which SYNTAX_ERROR stands for a failure to link."""
    if "cannot map" in message or "failed to map" in message or "allocate memory" in message:
        return wire.OUT_OF_MEMORY, b"its static data does not fit in memory"
    _, found, symbol = message.encode(errors="replace").partition(b"undefined symbol: ")
    if not found:
        return wire.SYNTAX_ERROR, message.rpartition(": ")[2].encode(errors="replace")
    demangle = loaded["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = symbol.startswith(b"_Z") and demangle(symbol, None, None, None)
    return wire.SYNTAX_ERROR, b"undefined reference to " + (name or symbol)


def _serve_program(
    channel: SocketChannel, run: RunTest, calls: list[int], for_judge: tuple[int, int] | None
) -> None:
    """`for_judge` numbers the tests that describe the function and that answer a judge's call."""
    channel.reply(wire.READY, _outgoing(run(for_judge[0], None))[1:] if for_judge else b"")

    def answer(test: int, request: bytes | None) -> None:
        started = time.process_time()
        reply = _outgoing(run(test, request))
        channel.reply(reply[0], reply[1:], time.process_time() - started)

    for test in calls:
        answer(test, None)
    while request := channel.request():
        if for_judge:
            answer(for_judge[1], _incoming(request))


def _serve_judge(channel: SocketChannel, run: RunTest, loaded: ctypes.CDLL) -> None:
    answer = ctypes.create_string_buffer(0)

    def ask_program(request: bytes) -> int:
        nonlocal answer  # it must outlive this call
        try:
            channel.reply(wire.CALL, _outgoing(request))
            answer = ctypes.create_string_buffer(_incoming(channel.request()))
        except BaseException:
            os._exit(1)
        return ctypes.addressof(answer)

    callback = _AskProgram(ask_program)
    loaded.driftloop_connect(callback)
    channel.reply(wire.READY)
    while True:
        reply = _outgoing(run(channel.request(), None))
        channel.reply(reply[0], reply[1:])


def _outgoing(text: bytes) -> bytes:
    """Turns each byte that is not UTF-8 into a lone surrogate, which the codec carries."""
    return text.decode(errors="surrogateescape").encode(errors="surrogatepass")


def _incoming(text: bytes) -> bytes:
    return text.decode(errors="surrogatepass").encode(errors="surrogateescape")
