"""Puts the service together, and runs it until it is told to stop."""

import asyncio
import os
import signal
import sys
import warnings
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from driftloop.v1 import (
    cycle_pb2_grpc,
    info_pb2_grpc,
    inversion_pb2_grpc,
    metric_pb2_grpc,
    probe_pb2_grpc,
    runs_pb2_grpc,
    sandbox_pb2_grpc,
    sweep_pb2_grpc,
    verdict_pb2_grpc,
)
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.limits import LIMITS
from driftloop_server.core.logs import configure_logs
from driftloop_server.core.settings import Listener, Settings
from driftloop_server.execution.sandbox_pool import SandboxPool
from driftloop_server.experiments.session import Lab
from driftloop_server.models.catalog import Catalog
from driftloop_server.own_code.measuring import Measurer
from driftloop_server.rpc import ports
from driftloop_server.rpc.admission import Admission
from driftloop_server.rpc.experiment_services import (
    CycleService,
    InversionService,
    ProbeService,
    SweepService,
    VerdictService,
)
from driftloop_server.rpc.info_service import InfoService
from driftloop_server.rpc.interceptor import CallInterceptor
from driftloop_server.rpc.metric_service import MetricService
from driftloop_server.rpc.run_service import RunService
from driftloop_server.rpc.sandbox_service import SandboxService
from driftloop_server.store.run_store import RunStore, opened_store

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server on the port would get half of the calls
    ("grpc.max_receive_message_length", LIMITS["request_bytes"]),
    ("grpc.max_send_message_length", 4 << 20),  # what a client takes unless it is told otherwise
    ("grpc.http2.max_ping_strikes", 0),  # a client's keepalives are never too frequent
    # Or the calls of a client that vanished would stay admitted for hours.
    ("grpc.keepalive_time_ms", 300_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_HEALTHY_SECONDS, _UNHEALTHY_SECONDS = 1, 5  # between checks, which may load a model again
_FLUSH_SECONDS = 1  # for the last messages of the calls that have ended
_TERMINATE = getattr(signal, "SIGBREAK", signal.SIGTERM)  # Windows never delivers SIGTERM

log = structlog.get_logger()


@dataclass(frozen=True)
class Listening:
    address: str
    http_address: str | None
    catalog: Catalog
    measurer: Measurer
    store: RunStore | None
    admission: Admission
    set_health: Callable[[Any], Coroutine[Any, Any, None]]


@asynccontextmanager
async def listening(settings: Settings, listener: Listener) -> AsyncIterator[Listening]:
    catalog, sandbox, admission = Catalog(settings), SandboxPool(settings), Admission(listener)
    lab = Lab(catalog, sandbox)
    measurer = Measurer(lab, settings)
    server = grpc.aio.server(interceptors=[CallInterceptor(admission)], options=_OPTIONS)
    async with AsyncExitStack() as held:
        held.push_async_callback(catalog.close)
        held.callback(sandbox.close)
        store = await held.enter_async_context(opened_store(listener, lab))
        runs = RunService(store)
        servicers = _add_services(server, lab, measurer, runs)
        health_pb2_grpc.add_HealthServicer_to_server(status := health.aio.HealthServicer(), server)
        reflected = [*servicers, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(reflected, server)

        async def set_health(state: Any) -> None:
            for name in ("", *servicers):
                await status.set(name, state)

        held.push_async_callback(server.stop, _FLUSH_SECONDS)
        held.push_async_callback(status.enter_graceful_shutdown)
        await set_health(health_pb2.HealthCheckResponse.NOT_SERVING)
        address, http_address = ports.bind(server, listener), None
        if listener.http_listen:
            # Only now, since every command's own server would wait for these imports.
            from driftloop_server.rpc.http_listener import listening_on_http

            on_http = listening_on_http(listener, servicers, runs, admission)
            http_address = await held.enter_async_context(on_http)
        await server.start()
        yield Listening(address, http_address, catalog, measurer, store, admission, set_health)


def _add_services(
    server: grpc.aio.Server, lab: Lab, measurer: Measurer, runs: RunService
) -> dict[str, object]:
    """Returns each servicer by the name of its service, which its class has."""
    # The generated types only allow a stream to be a generator, and ours write to the context.
    servicers: dict[Any, object] = {
        cycle_pb2_grpc.add_CycleServiceServicer_to_server: CycleService(lab, measurer),
        sweep_pb2_grpc.add_SweepServiceServicer_to_server: SweepService(lab),
        verdict_pb2_grpc.add_VerdictServiceServicer_to_server: VerdictService(lab),
        metric_pb2_grpc.add_MetricServiceServicer_to_server: MetricService(lab),
        sandbox_pb2_grpc.add_SandboxServiceServicer_to_server: SandboxService(lab.sandbox),
        inversion_pb2_grpc.add_InversionServiceServicer_to_server: InversionService(lab),
        probe_pb2_grpc.add_ProbeServiceServicer_to_server: ProbeService(lab),
        runs_pb2_grpc.add_RunServiceServicer_to_server: runs,
        info_pb2_grpc.add_InfoServiceServicer_to_server: InfoService(lab),
    }
    for add, servicer in servicers.items():
        add(servicer, server)
    return {f"driftloop.v1.{type(each).__name__}": each for each in servicers.values()}


def serve(settings: Settings, listener: Listener) -> NoReturn:
    """Loads the first models, then reports itself healthy. SIGTERM drains, and SIGINT stops."""

    async def main() -> None:
        terminated = asyncio.Event()
        _on_signal(asyncio.get_running_loop(), _TERMINATE, terminated.set)
        async with listening(settings, listener) as server, asyncio.TaskGroup() as group:
            metrics = listener.metrics_listen and ports.serve_metrics(listener.metrics_listen)
            log.info("listening", address=server.address, metrics=metrics)
            loading = group.create_task(load(server))
            await terminated.wait()
            loading.cancel()
            await server.set_health(health_pb2.HealthCheckResponse.NOT_SERVING)
            log.info("draining")
            group.create_task(server.admission.drain(listener.drain_seconds))
            if server.store:
                await server.store.suspend(listener.drain_seconds)
        log.info("stopped")

    async def load(server: Listening) -> None:
        await asyncio.gather(
            server.catalog.warm_up(most=settings.max_loaded), server.measurer.warm_up()
        )
        if server.store:
            server.store.go_on()
        await server.set_health(health_pb2.HealthCheckResponse.SERVING)
        log.info("serving", address=server.address, http_address=server.http_address)
        await _keep_health_true(server)

    run_to_exit(main(), settings)


async def _keep_health_true(server: Listening) -> None:
    """Asks the workers again and again. That also restarts a lost one before a call needs it."""
    states, fault = health_pb2.HealthCheckResponse, ""
    while True:
        await asyncio.sleep(_UNHEALTHY_SECONDS if fault else _HEALTHY_SECONDS)
        earlier, fault = fault, await server.catalog.fault()
        if fault and fault != earlier:
            log.error("not serving", cause=fault)
        elif earlier and not fault:
            log.info("serving again")
        await server.set_health(states.NOT_SERVING if fault else states.SERVING)


def fetch(settings: Settings) -> NoReturn:
    async def main() -> None:
        await Catalog(settings).warm_up(most=0)

    run_to_exit(main(), settings)


def run_to_exit(main: Coroutine[Any, Any, None], settings: Settings) -> NoReturn:
    configure_logs(settings.log_level)
    # Or a worker would import a user's random.py from the current folder, outside the sandbox.
    os.environ["PYTHONSAFEPATH"] = "1"
    sys.set_int_max_str_digits(LIMITS["integer_digits"])
    warnings.filterwarnings("ignore", module="<unknown>|program")  # about the code we parse
    loop, code = asyncio.new_event_loop(), 0
    running = loop.create_task(main)
    for number in (signal.SIGINT, _TERMINATE):  # PID 1 ignores a signal that has no handler
        _on_signal(loop, number, running.cancel)
    try:
        loop.run_until_complete(running)
    except* asyncio.CancelledError:
        code = 128 + signal.SIGINT
    except* ServiceError as failed:
        print(f"Error: {failed.exceptions[0]}", file=sys.stderr, flush=True)
        code = 1
    os._exit(code)  # a download or an import may still be running, and nobody wants it


def _on_signal(loop: asyncio.AbstractEventLoop, number: int, act: Callable[[], object]) -> None:
    try:
        loop.add_signal_handler(number, act)
    except NotImplementedError:  # on Windows
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(act))
