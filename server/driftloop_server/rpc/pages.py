"""Serves the list of detached runs, and each one's report and files, to a browser."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import grpc
from anyio import to_process
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route, Router

from driftloop_server.core.errors import ServiceError, UnauthenticatedError, UnknownRunError
from driftloop_server.present.page import stored_runs
from driftloop_server.rpc.admission import Admission, choose_request_id
from driftloop_server.rpc.run_service import RunService, read_pieces
from driftloop_server.rpc.statuses import find_code
from driftloop_server.store.folder import measure_files

_Page = Callable[[Request], Awaitable[Response]]
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",  # each page has the rest of its policy
    "x-content-type-options": "nosniff",
}
_STATUSES = {
    grpc.StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    grpc.StatusCode.UNAUTHENTICATED: HTTPStatus.UNAUTHORIZED,
    grpc.StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    grpc.StatusCode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    grpc.StatusCode.INTERNAL: HTTPStatus.INTERNAL_SERVER_ERROR,
}


def route_pages(runs: RunService, admission: Admission) -> Router:
    one_report_at_a_time = asyncio.Lock()

    async def list_runs(_: Request) -> Response:
        return HTMLResponse(stored_runs.render_list(runs.store.list_runs()))

    async def show_report(request: Request) -> Response:
        run = runs.store.find(request.path_params["run_id"])
        # In a process, since drawing the charts would hold up every call for seconds.
        async with one_report_at_a_time:
            job = partial(stored_runs.render_report, run.path, await run.get())
            return HTMLResponse(await to_process.run_sync(job, cancellable=True))

    async def send_file(request: Request) -> Response:
        run, name = runs.store.find(request.path_params["run_id"]), request.path_params["name"]
        for path, size in measure_files(run.path, run.info.files).items():
            if path.name == name:
                return StreamingResponse(read_pieces(path, size), media_type="application/jsonl")
        raise UnknownRunError(f"the run has no file {name[:80]!r}")

    pages = {"/": list_runs, "/runs/{run_id}": show_report, "/runs/{run_id}/{name}": send_file}
    return Router([Route(path, partial(_admit, page, admission)) for path, page in pages.items()])


async def _admit(page: _Page, admission: Admission, request: Request) -> Response:
    request_id = choose_request_id(request.headers.get("x-request-id", ""))
    admitted = admission.of_a_call(
        "Page",
        authorization=_as_bearer(request.headers.get("authorization", "")),
        request_id=request_id,
        peer=str(request.client),
    )
    try:
        with admitted:
            async with admission.until_drained():
                response = await page(request)
    except ServiceError as error:
        status = _STATUSES.get(find_code(error), HTTPStatus.BAD_REQUEST)
        response = PlainTextResponse(f"{error}\n", status, {"driftloop-reason": error.reason})
        if isinstance(error, UnauthenticatedError):
            response.headers["www-authenticate"] = 'Basic realm="The password is the token"'
    response.headers.update({**_HEADERS, "x-request-id": request_id})
    return response


def _as_bearer(authorization: str) -> str:
    """A browser can ask its user only for a name and a password, so the password is the token."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return f"Bearer {base64.b64decode(credentials).decode().partition(':')[2]}"
    return authorization
