"""Measures the time and memory of a study of generated tasks, and of one ten times as large."""

import os
import time
from types import SimpleNamespace

from platformdirs import user_cache_path
from study_sides import Driftloop, peak_mib

from driftloop_server.core.settings import QUICK_START_MODEL
from driftloop_server.models.weights.source import LocalSource

TASKS = 20
OPTIONS = SimpleNamespace(
    ggufs=[LocalSource.parse(QUICK_START_MODEL).gguf(user_cache_path("driftloop"))],
    cycles=1,
    questions=False,
    threads=len(os.sched_getaffinity(0)),
)


def measure(tasks):
    server = Driftloop(OPTIONS)
    server.start()
    try:
        began = time.perf_counter()
        tokens = sum(reply.tokens for _, reply in server.study({"generate": {"count": tasks}}))
        seconds, memory = time.perf_counter() - began, peak_mib(server.process)
    finally:
        server.process.terminate()
        server.process.wait()
    print(f"{tasks} tasks: {seconds:.0f} s, {tokens:,} reply tokens, {memory:,.0f} MiB", flush=True)
    return seconds, memory


if __name__ == "__main__":
    (seconds, memory), (more_seconds, more_memory) = measure(TASKS), measure(10 * TASKS)
    print(f"{more_seconds / seconds:.1f} times the time, {more_memory / memory - 1:+.1%} memory")
