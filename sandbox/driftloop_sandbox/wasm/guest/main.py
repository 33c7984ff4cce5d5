"""Serves one program or one judge. This is the component's entry point."""

import binascii
import gc
import io
import os
import random
from typing import Any

import wit_world

from driftloop_sandbox import wire
from driftloop_sandbox.inside import judge, program
from driftloop_sandbox.inside.channel import Channel
from driftloop_sandbox.wasm.guest import modules, system


class _Printed(io.BytesIO):
    """This is standard output and standard error."""

    most_bytes = 0

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > self.most_bytes:
            system.stop("output_limit", "")
        return super().write(data)

    def close(self) -> None:
        """Does nothing, so that a program cannot make its replies fail."""


class _HostChannel(Channel):
    def __init__(self) -> None:
        self._requests = io.BytesIO()
        self.value_bytes = 0

    def _read(self, size: int) -> bytes:
        return self._requests.read(size)

    def _write(self, frame: bytes) -> None:
        # The header of a value that is too large says so, and the rest need not cross.
        frame = frame[: wire.REPLY.size + self.value_bytes + wire.MAX_PRINTED]
        queued = wit_world.exchange(binascii.b2a_base64(frame).decode())
        self._requests = io.BytesIO(self._requests.read() + binascii.a2b_base64(queued))

    def _take_printed(self) -> bytes:
        printed = _printed.getvalue()[: wire.MAX_PRINTED]
        _printed.seek(0)
        _printed.truncate()
        return printed


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    def serve(self) -> None:
        random.seed = _seed
        os.environ.update(HOME="/nonexistent", USER="nobody")  # each instance begins with none
        channel = _HostChannel()
        channel.reply(wire.READY)
        channel.value_bytes, _printed.most_bytes, entropy = channel.request()
        random.seed(entropy)
        role, *job = channel.request()
        if role == "judge":
            modules.lend_numpy_comparisons()
        (judge.serve if role == "judge" else program.serve)(channel, *job)


_printed = _Printed()
_output = io.TextIOWrapper(_printed, "utf-8", "backslashreplace", write_through=True)
modules.install()
program.warm_up()
system.install(_output)
# componentize-py seeds `random` in each instance, which would take longer than most programs.
_seed, random.seed = random.seed, lambda *_, **__: None
gc.collect()
gc.freeze()  # or each instance's collector would copy the pages of every object
