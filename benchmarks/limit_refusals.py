"""Sends ten times each limit to a real server under a memory cap, and times the refusals."""

import json
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import psutil

from driftloop import Client, InvalidRequestError
from driftloop.errors import typed_errors
from driftloop_server.core.limits import LIMITS
from oversize import CALLS, first_answer
from processes import eventually, serving

HEADROOM = 1 << 30


def resident_mib(pid: int, field: str) -> float:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status[field].split()[0]) / 1024


def compressed_by_grpc(address: str, size: int) -> None:
    with (
        grpc.insecure_channel(address, compression=grpc.Compression.Gzip) as channel,
        typed_errors(),
    ):
        channel.unary_unary("/driftloop.v1.SandboxService/Execute")(bytes(size))


def measure(server: Any, case: str, send: Callable[[], object]) -> None:
    """Times one refusal and prints its row.

    The caller's time includes making the request, and the server's includes reading it.
    """
    pid, logged = server.process.pid, len(server.logs)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before, began = resident_mib(pid, "VmRSS"), time.perf_counter()
    try:
        send()
        raise SystemExit(f"{case} was not refused")
    except InvalidRequestError as error:
        seconds, answer = time.perf_counter() - began, str(error)[-60:]
    server_seconds = json.loads(eventually(lambda: server.logs[logged:])[0])["seconds"]
    print(
        f"{case:24}{seconds:9.2f}{server_seconds:9.2f}"
        f"{resident_mib(pid, 'VmHWM') - before:10.0f}  {answer}"
    )


def main() -> None:
    with serving() as server, Client(server.address) as client:
        process = psutil.Process(server.process.pid)
        cap = process.memory_info().data + HEADROOM
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        print(f"{'limit':24} caller s server s MiB added  answer")
        for case, call_with in CALLS.items():
            call = call_with(10 * LIMITS[case.split()[0]])
            measure(server, case, partial(first_answer, client, *call))
        bomb = partial(compressed_by_grpc, server.address, 10 * LIMITS["request_bytes"])
        measure(server, "request_bytes, gzipped", bomb)


if __name__ == "__main__":
    main()
