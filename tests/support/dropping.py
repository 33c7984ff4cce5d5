"""A relay on loopback that can cut its connections, and clients that follow a run through it."""

import asyncio
import json
import socket
import threading
from contextlib import suppress

from driftloop import AsyncClient, Client
from driftloop import messages as m
from typescript import result_of


class Relay:
    def __init__(self, target):
        host, port = target.split(":")
        self._target, self._open = (host, int(port)), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def drop(self):
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self._open.append(self._listener)
        self.drop()

    def _accept(self):
        with suppress(OSError), self._listener:
            while True:
                ends = self._listener.accept()[0], socket.create_connection(self._target)
                self._open += ends
                for way in (ends, ends[::-1]):
                    threading.Thread(target=_copy, args=way, daemon=True).start()


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


def blocking(address, wanted, marker):
    """Each client returns the events of the request's call, and notes its latest step's index."""
    with Client(address) as client:
        return [e for e in _stream(client, wanted) if marker.write_text(str(e.step.index))]


def asynchronous(address, wanted, marker):
    async def events():
        async with AsyncClient(address) as client:
            stream = _stream(client, wanted)
            return [e async for e in stream if marker.write_text(str(e.step.index))]

    return asyncio.run(events())


def typescript(address, wanted, marker):
    method = f"run{_name_call(wanted)}"
    body = f"""
        const {{ writeFileSync }} = await import("node:fs"), all = [];
        for await (const e of client.{method}(request)) {{
            writeFileSync({json.dumps(str(marker))}, String(e.event.value.index));
            all.push(hex(e));
        }}
        return all;
    """
    return [m.Event.FromString(bytes.fromhex(e)) for e in result_of(address, body, wanted)]


def _stream(client, wanted):
    return getattr(client, f"run_{_name_call(wanted).lower()}")(wanted)


def _name_call(wanted):
    return type(wanted).__name__.removeprefix("Run").removesuffix("Request")
