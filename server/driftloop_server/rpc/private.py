"""Runs the server that a command starts for itself. It loads on demand, and ends with its input.

It reads its settings as a line of JSON, and answers with a line that has its address and token.
"""

import asyncio
import json
import secrets
import socket
import tempfile
from typing import BinaryIO

from driftloop_server.core.pipes import take_standard_streams
from driftloop_server.core.settings import Listener, Settings
from driftloop_server.models.workers.process import start_early

_LONGEST_FOLDER = 90  # a socket's whole path may have about 100 bytes


async def main(settings: Settings, reader: BinaryIO, writer: BinaryIO) -> None:
    from driftloop_server.rpc.server import listening

    # No other user of the machine can reach a socket in a folder of ours, or guess the token.
    with tempfile.TemporaryDirectory(prefix="driftloop-") as folder:
        fits = hasattr(socket, "AF_UNIX") and folder.isascii() and len(folder) <= _LONGEST_FOLDER
        address = f"unix:{folder}/socket" if fits else "127.0.0.1:0"
        listener = Listener(listen=address, token=secrets.token_hex())
        async with listening(settings, listener) as server:
            writer.write(json.dumps([server.address, listener.token]).encode() + b"\n")
            writer.flush()
            await asyncio.to_thread(reader.read)


if __name__ == "__main__":
    streams = take_standard_streams()
    chosen = Settings(**(given := json.loads(streams[0].readline())), prints_progress=True)
    if any("://" not in model for model in given.get("models", ())):
        start_early("models")
    from driftloop_server.rpc.server import run_to_exit

    run_to_exit(main(chosen, *streams), chosen)
