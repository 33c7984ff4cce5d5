"""Serves the gRPC handlers over the Connect protocol, for every call without a client's stream."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import anyio
from connectrpc.code import Code
from connectrpc.compat import google_protobuf_binary_codec
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.message import Message
from protobuf import wkt

from driftloop.run_file import message_to_dict
from driftloop_server.core.errors import BadRequestError, ServiceError
from driftloop_server.core.limits import LIMITS, past_the_limit
from driftloop_server.rpc.admission import Admission, CallerLeftError, choose_request_id
from driftloop_server.rpc.statuses import find_code, to_status

_Handler = Callable[[Any, Any], Awaitable[Any]]
_Call = RequestContext[Any, Any]


class ConnectApplication(ConnectASGIApplication[None]):
    """Its routes are those that the proto defines."""

    def __init__(self, servicers: Mapping[str, object], admission: Admission) -> None:
        self._admission = admission
        pool: Any = descriptor_pool.Default()
        endpoints = {
            f"/{service}/{method.name}": self._serve(method, servicer)
            for service, servicer in servicers.items()
            for method in pool.FindServiceByName(service).methods
            if not method.client_streaming
        }
        super().__init__(
            service=None,
            endpoints=lambda _: endpoints,
            interceptors=[_Admitting(admission)],
            read_max_bytes=LIMITS["request_bytes"],
            codecs=[_JsonCodec(), google_protobuf_binary_codec()],
        )

    @property
    def path(self) -> str:
        return "/"

    def _serve(self, method: Any, servicer: object) -> Any:
        handler: _Handler = getattr(servicer, method.name)

        async def answer(request: Message, context: object) -> Any:
            async with self._admission.until_drained():
                return await handler(request, context)

        info = MethodInfo(
            name=method.name,
            service_name=method.containing_service.full_name,
            input=message_factory.GetMessageClass(method.input_type),
            output=message_factory.GetMessageClass(method.output_type),
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=StreamType.SERVER_STREAM if method.server_streaming else StreamType.UNARY,
        )
        if method.server_streaming:
            return Endpoint.server_stream(info, lambda request, _: _stream(answer, request))
        return Endpoint.unary(info, answer)


async def _stream(handler: _Handler, request: Message) -> AsyncIterator[Any]:
    """Yields what the handler writes. A write waits until the caller has taken the one before."""
    sending, receiving = anyio.create_memory_object_stream[Any]()

    async def produce() -> None:
        with sending:
            await handler(request, SimpleNamespace(write=sending.send))

    producing = asyncio.create_task(produce())
    with receiving:
        try:
            async for message in receiving:
                yield message
            await producing
        finally:
            producing.cancel()
            await asyncio.gather(producing, return_exceptions=True)


class _JsonCodec:
    """It writes fields as run files and `--json` do, and refuses a name that is misspelt."""

    def name(self) -> str:
        return "json"

    def encode(self, message: Message) -> bytes:
        return json.dumps(message_to_dict(message)).encode() + b"\n"

    def decode(self, data: bytes | bytearray, message_class: type[Message]) -> Message:
        return json_format.Parse(data.decode("utf-8-sig") or "{}", message_class())


class _Admitting:
    """Connect calls this before it reads a request, and again when the call has ended."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission

    async def on_start(self, ctx: _Call) -> ExitStack:
        headers, held = ctx.request_headers, ExitStack()
        request_id = choose_request_id(headers.get("x-request-id", ""))
        ctx.response_headers["x-request-id"] = request_id
        admitted = self._admission.of_a_call(
            ctx.method.name,
            authorization=headers.get("authorization", ""),
            request_id=request_id,
            peer=ctx.client_address or "",
        )
        try:
            held.enter_context(admitted)
        except ServiceError as error:
            raise _to_connect_error(error, ctx) from None
        return held

    async def on_end(self, held: ExitStack, ctx: _Call, error: Exception | None, /) -> None:
        try:
            with held:
                if error:
                    raise _from_connect_error(error) if isinstance(error, ConnectError) else error
        except CallerLeftError:
            return
        except ServiceError as failure:
            raise _to_connect_error(failure, ctx) from None


def _from_connect_error(error: ConnectError) -> Exception:
    if error.code in (Code.CANCELED, Code.DEADLINE_EXCEEDED):
        return CallerLeftError()
    if error.code is Code.RESOURCE_EXHAUSTED:
        return past_the_limit("request_bytes", "the request")
    return BadRequestError(f"the request is not this call's message: {error.message}")


def _to_connect_error(error: ServiceError, ctx: _Call) -> ConnectError:
    # A stream has sent its headers by the time that it fails.
    is_stream = ctx.method.stream_type is StreamType.SERVER_STREAM
    metadata = ctx.response_trailers if is_stream else ctx.response_headers
    metadata["driftloop-reason"] = error.reason
    status = to_status(error)
    details = [wkt.Any(type_url=each.type_url, value=each.value) for each in status.details]
    return ConnectError(Code[find_code(error).name], status.message, details)
