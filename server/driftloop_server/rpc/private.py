"""Runs the server that a command starts for itself. It loads on demand, and ends with its input."""

import asyncio
import json
import os
import sys
import tempfile

from driftloop_server.core.settings import Listener, Settings
from driftloop_server.rpc.server import listening, run_to_exit


async def main(settings: Settings) -> None:
    # A socket in a folder of our own, which no other user of the machine can reach.
    with tempfile.TemporaryDirectory(prefix="driftloop-") as folder:
        async with listening(settings, Listener(listen=f"unix:{folder}/socket")) as server:
            print(server.address, flush=True)
            os.dup2(2, 1)  # nobody reads the pipe after this
            await asyncio.to_thread(sys.stdin.buffer.read)


if __name__ == "__main__":
    chosen = Settings(**json.loads(sys.stdin.buffer.readline()))
    run_to_exit(main(chosen), chosen)
