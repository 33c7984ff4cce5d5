"""Opens the server's ports, after the checks that gRPC leaves out."""

import errno
import socket
import ssl
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import grpc
import prometheus_client
import structlog

from driftloop_server.core.errors import ListenError
from driftloop_server.core.settings import Listener

log = structlog.get_logger()


def bind(server: grpc.aio.Server, listener: Listener) -> str:
    """Binds the server and returns its address, with the port that was picked if it was 0."""
    address, credentials = listener.listen, _credentials(listener)
    is_socket = address.startswith("unix:")
    try:
        if is_socket:
            _require_unused_socket(address.removeprefix("unix:"))
        else:
            _require_unused_port(_find_places(address, listener))
        port = (
            server.add_secure_port(address, credentials)
            if credentials
            else server.add_insecure_port(address)
        )
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {address}: {error}") from None
    except RuntimeError:
        cause = "it needs a short path in a writable folder" if is_socket else "it is not available"
        raise ListenError(f"cannot listen on {address}: {cause} on this machine") from None
    return f"{address[:-2]}:{port}" if address.endswith(":0") else address


def bind_http(listener: Listener) -> tuple[str, list[socket.socket]]:
    """Returns the HTTP listener's address, as `bind` does, and a socket for each that it names."""
    address, sockets = str(listener.http_listen), list[socket.socket]()
    try:
        places = _find_places(address, listener)
        _require_unused_port(places)
        port = _host_and_port(address)[1]
        for family, *_, (host, *_) in places:
            with suppress(OSError):  # localhost names ::1 even where there is no IPv6
                sockets.append(socket.create_server((host, port), family=family))
                port = sockets[0].getsockname()[1]
        if not sockets:
            raise OSError("it is not available on this machine")
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {address}: {error}") from None
    return f"{address.rpartition(':')[0]}:{port}", sockets


def serve_metrics(address: str) -> str:
    host, port = _host_and_port(address)
    try:
        server, _ = prometheus_client.start_http_server(port, host)
    except (OSError, UnicodeError) as error:
        raise ListenError(f"cannot listen on {address}: {error}") from None
    return f"{address.rpartition(':')[0]}:{server.server_port}"


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _find_places(address: str, listener: Listener) -> list[Any]:
    places = socket.getaddrinfo(*_host_and_port(address), type=socket.SOCK_STREAM)
    if not all(ip_address(place[-1][0]).is_loopback for place in places):
        _require_protection(address, listener)
    return places


def _require_protection(address: str, listener: Listener) -> None:
    if not (listener.token or listener.tls_cert or listener.insecure):
        raise ListenError(
            f"anyone who reaches {address} could use this server. Set DRIFTLOOP_TOKEN, "
            "give --tls-cert and --tls-key, or add --insecure"
        )
    if not (listener.token or listener.tls_client_ca):
        log.warning("callers are not authenticated")
    if not listener.tls_cert:
        log.warning("calls are not encrypted")


def _require_unused_socket(path: str) -> None:
    """Raises OSError if a running server has the socket, which gRPC would replace."""
    if (family := getattr(socket, "AF_UNIX", None)) is None:
        raise OSError("this system has no Unix sockets. Write HOST:PORT")
    with socket.socket(family) as probe:
        if probe.connect_ex(path) == 0:
            raise OSError("another server has it")


def _require_unused_port(places: list[Any]) -> None:
    """Raises OSError if any of the addresses is in use.

    For a name such as localhost, gRPC would settle for any one address that is free.
    """
    for family, *_, place in places:
        try:
            socket.create_server(place, family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise OSError("it is in use") from None


def _credentials(listener: Listener) -> grpc.ServerCredentials | None:
    cert, key, ca = listener.tls_cert, listener.tls_key, listener.tls_client_ca
    if not (cert or key or ca):
        return None
    if not (cert and key):
        raise ListenError("TLS needs both --tls-cert and --tls-key")
    # gRPC would only say that it cannot bind.
    check = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        check.load_cert_chain(cert, key, password="")
    except OSError as error:
        wanted = "a PEM certificate and its key, with no passphrase"
        raise ListenError(f"{cert} and {key} must be {wanted}: {error}") from None
    try:
        if ca:
            check.load_verify_locations(ca)
    except OSError as error:
        raise ListenError(f"{ca} must hold PEM certificates: {error}") from None
    return grpc.ssl_server_credentials(
        [(Path(key).read_bytes(), Path(cert).read_bytes())],
        Path(ca).read_bytes() if ca else None,
        require_client_auth=bool(ca),
    )
