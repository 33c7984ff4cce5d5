"""A relay on loopback that can cut its connections, as a network does."""

import socket
import threading
from contextlib import suppress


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
