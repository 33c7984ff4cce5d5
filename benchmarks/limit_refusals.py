"""Sends ten times each limit to a real server under a memory cap, and times the refusals."""

import resource
import time
from pathlib import Path

import psutil

from driftloop import Client, InvalidRequestError
from driftloop_server.limits import LIMITS
from oversize import CALLS, first_answer
from processes import serving

HEADROOM = 1 << 30


def resident_mib(pid: int, field: str) -> float:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(status[field].split()[0]) / 1024


def main() -> None:
    with serving() as server, Client(server.address) as client:
        process = psutil.Process(pid := server.process.pid)
        cap = process.memory_info().data + HEADROOM
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        print(f"{'limit':22}{'seconds':>8}{'peak MiB added':>16}  answer")
        for case, call_with in CALLS.items():
            call = call_with(10 * LIMITS[case.split()[0]])
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
            before, began = resident_mib(pid, "VmRSS"), time.perf_counter()
            try:
                first_answer(client, *call)
                raise SystemExit(f"{case} was not refused")
            except InvalidRequestError as error:
                seconds, answer = time.perf_counter() - began, str(error)[-70:]
            print(f"{case:22}{seconds:8.3f}{resident_mib(pid, 'VmHWM') - before:16.0f}  {answer}")


if __name__ == "__main__":
    main()
