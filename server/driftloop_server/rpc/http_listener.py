"""Runs the HTTP listener, which has the calls and the pages, and keeps other sites from both."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from driftloop_server.core.errors import BadRequestError, CrossSiteError, ServiceError
from driftloop_server.core.settings import Listener
from driftloop_server.rpc import ports
from driftloop_server.rpc.admission import Admission
from driftloop_server.rpc.connect import ConnectApplication
from driftloop_server.rpc.pages import route_pages
from driftloop_server.rpc.run_service import RunService
from driftloop_server.rpc.statuses import find_code

# Connect answers these with an empty body, which curl shows as nothing at all.
_EXPLANATIONS = {
    HTTPStatus.NOT_FOUND: "there is no such call. One with a stream from the client needs gRPC",
    HTTPStatus.METHOD_NOT_ALLOWED: "a call is a POST",
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: "send `Content-Type: application/json`, or for a call that "
    "streams, `application/connect+json` and Connect's envelopes",
}


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # they are the whole service's


@asynccontextmanager
async def listening_on_http(
    listener: Listener, servicers: Mapping[str, object], runs: RunService, admission: Admission
) -> AsyncIterator[str]:
    """Yields the address, with the port that was picked if it was 0."""
    address, sockets = ports.bind_http(listener)
    is_loopback = all(ip_address(each.getsockname()[0]).is_loopback for each in sockets)
    own_host = urlsplit(f"//{address}").hostname
    site = _Site(
        ConnectApplication(servicers, admission),
        route_pages(runs, admission),
        only_host=own_host if is_loopback and not listener.token else None,
    )
    config = uvicorn.Config(
        site,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=listener.tls_cert,
        ssl_keyfile=listener.tls_key,
        ssl_ca_certs=listener.tls_client_ca,
        ssl_cert_reqs=ssl.CERT_REQUIRED if listener.tls_client_ca else ssl.CERT_NONE,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve(sockets))
    try:
        yield address
    finally:
        server.should_exit = True
        await serving


class _Site:
    """With `only_host`, a request must name that or this machine.

    Otherwise a site could point its own name at 127.0.0.1, and its pages would count as ours.
    """

    def __init__(self, calls: Any, pages: ASGIApp, only_host: str | None) -> None:
        self._calls, self._pages, self._only_host = calls, pages, only_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._require_own_site(scope["method"], Headers(scope=scope))
        except CrossSiteError as error:
            await _refusal(error, HTTPStatus.FORBIDDEN)(scope, receive, send)
            return
        if scope["method"] != "POST" and not scope["path"].startswith("/driftloop."):
            await self._pages(scope, receive, send)
            return
        is_explained = False

        async def send_explained(message: Message) -> None:
            nonlocal is_explained
            if message.get("status") in _EXPLANATIONS and not _has_a_body(message):
                is_explained = True
                error = BadRequestError(_EXPLANATIONS[message["status"]])
                await _refusal(error, message["status"])(scope, receive, send)
            elif not is_explained:
                await send(message)

        await self._calls(scope, receive, send_explained)

    def _require_own_site(self, method: str, headers: Headers) -> None:
        host = headers.get("host", "")
        if self._only_host and not _is_this_machine(host, self._only_host):
            raise CrossSiteError(
                f"this server has no token, so it answers only to localhost, not to {host[:80]!r}. "
                "Set DRIFTLOOP_TOKEN"
            )
        origin = headers.get("origin")
        is_from_elsewhere = (origin is not None and origin.partition("://")[2] != host) or (
            headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        )
        # The other site cannot read a page to which its link leads.
        follows_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        if is_from_elsewhere and not follows_a_link:
            raise CrossSiteError("this server takes no request from another site's page")


def _is_this_machine(host: str, own_name: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", own_name) or ip_address(name).is_loopback
    except ValueError:
        return False


def _has_a_body(start: Message) -> bool:
    return any(name == b"content-type" for name, _ in start["headers"])


def _refusal(error: ServiceError, status: int) -> JSONResponse:
    body = {"code": find_code(error).name.lower(), "message": str(error)}
    return JSONResponse(body, status, {"driftloop-reason": error.reason})
