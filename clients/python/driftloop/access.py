"""Holds a caller's credentials for a server that has TLS or a token, and opens channels."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import grpc

_OPTIONS = [
    ("grpc.max_reconnect_backoff_ms", 2000),  # or a try would fail on a server that is back
    ("grpc.keepalive_time_ms", 30_000),  # or a connection that is lost in silence would hang
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True, kw_only=True)
class Access:
    """Holds a caller's credentials. Calls use TLS if any of the three PEM files is given.

    Attributes:
        token: The server's bearer token.
        ca: The CA that signed the server's certificate.
        client_cert: Your own certificate, for mutual TLS.
        client_key: Its private key.
    """

    token: str = field(default="", repr=False)
    ca: str | Path | None = None
    client_cert: str | Path | None = None
    client_key: str | Path | None = None

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("the token must be printable ASCII")
        if bool(self.client_cert) != bool(self.client_key):
            raise ValueError("mutual TLS needs both a client certificate and its key")

    @classmethod
    def from_environment(cls) -> Self:
        """Reads DRIFTLOOP_TOKEN, DRIFTLOOP_CA, DRIFTLOOP_CLIENT_CERT and DRIFTLOOP_CLIENT_KEY."""
        return cls(
            token=os.environ.get("DRIFTLOOP_TOKEN", "").strip(),
            ca=os.environ.get("DRIFTLOOP_CA"),
            client_cert=os.environ.get("DRIFTLOOP_CLIENT_CERT"),
            client_key=os.environ.get("DRIFTLOOP_CLIENT_KEY"),
        )


def open_channel(address: str, access: Access, api: Any = grpc) -> Any:
    """Opens a channel to the address. `api` is `grpc` or `grpc.aio`."""
    # gRPC would send even these through `https_proxy`, which is often set just to reach the hub.
    is_local = address.startswith(("127.", "localhost:", "[::1]", "0.0.0.0:", "[::]"))
    options = [*_OPTIONS, ("grpc.enable_http_proxy", not is_local)]
    files = access.ca, access.client_key, access.client_cert
    if not any(files):
        return api.insecure_channel(address, options)
    pems = [Path(file).read_bytes() if file else None for file in files]
    return api.secure_channel(address, grpc.ssl_channel_credentials(*pems), options)
