"""The real server on a thread of the tests, with a scripted encoder and entailer."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from driftloop_server.core.settings import Listener, Settings
from driftloop_server.rpc.server import listening
from scripted import WordEncoder, WordEntailer


@contextmanager
def in_process(settings=None, prepare=None, **listener):
    """`prepare` is given the server before that goes on with any stored run."""
    started, stop = Future(), threading.Event()
    chosen = settings or Settings(models=()), Listener(**{"listen": "127.0.0.1:0", **listener})

    async def main():
        try:
            async with listening(*chosen) as server:
                server.catalog.encoder.loaded = WordEncoder()
                server.catalog.entailer.loaded = WordEntailer()
                if prepare:
                    prepare(server)
                if server.store:
                    server.store.go_on()
                started.set_result(server)
                await asyncio.to_thread(stop.wait)
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=[main()])
    thread.start()
    try:
        yield started.result(60)
    finally:
        stop.set()
        thread.join()
