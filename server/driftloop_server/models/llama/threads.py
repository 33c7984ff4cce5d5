"""Gives a pass only as many threads as there are cores that other work leaves free.

llama.cpp's threads meet after every operation, so one that waits for a core holds up all the rest.
The number of threads changes no bit of a result. Only Linux says how long a thread has waited, so
elsewhere a pass has all its threads.
"""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import llama_cpp as llama
import psutil

_TASKS = Path("/proc/self/task")
_SECONDS_BETWEEN_READINGS = 0.25
_NANOSECOND = 1e-9
_LEAST_WAITING = 0.15  # in threads. Less is the noise of any machine.
_LEAST_IDLE = 0.6  # in cores


class Usage(NamedTuple):
    """These are the seconds that our threads ran and waited for a core, and that cores idled."""

    ran: float
    waited: float
    idle: float


def choose_threads(threads: int, usage: Usage) -> int:
    """Returns how many threads should follow those that had this usage."""
    # Unlike the clock, this leaves out any time in which the process had no work or was stopped.
    seconds = (usage.ran + usage.waited) / threads
    if not seconds:
        return threads
    waiting = usage.waited / seconds
    if waiting > max(_LEAST_WAITING, 1 / threads):  # that costs more than one thread gives
        return max(1, threads - max(1, round(waiting)))
    if usage.idle / seconds > _LEAST_IDLE:
        return threads + round(usage.idle / seconds)
    return threads


class _Watch:
    def __init__(self) -> None:
        self._threads: int | None = None
        self._read_at = time.monotonic()
        self._times = _read_thread_times()
        self._idle = _read_idle_seconds()

    def count_threads(self, most: int) -> int:
        threads = min(most, self._threads or most)
        if self._times and time.monotonic() - self._read_at > _SECONDS_BETWEEN_READINGS:
            self._threads = choose_threads(threads, self._read_usage())
        return min(most, self._threads or most)

    def _read_usage(self) -> Usage:
        times = _read_thread_times()
        idle = _read_idle_seconds()
        ran = waited = 0.0
        for thread, (has_run, has_waited) in times.items():
            had_run, had_waited = self._times.get(thread, (0, 0))
            ran += (has_run - had_run) * _NANOSECOND
            waited += (has_waited - had_waited) * _NANOSECOND
        usage = Usage(ran, waited, idle - self._idle)
        self._read_at, self._times, self._idle = time.monotonic(), times, idle
        return usage


def _read_thread_times() -> Mapping[str, tuple[int, int]]:
    times = {}
    with suppress(OSError):  # there is no such folder, or a thread has just ended
        for file in _TASKS.glob("*/schedstat"):
            with suppress(OSError):
                ran, waited, _ = map(int, file.read_bytes().split())
                times[file.parent.name] = ran, waited
    return times


def _read_idle_seconds() -> float:
    if sys.platform != "linux":
        return 0.0
    allowed = psutil.Process().cpu_affinity()
    cores = psutil.cpu_times(percpu=True)
    if len(cores) > len(allowed):  # or else a container shows only its own, numbered from 0
        cores = [core for number, core in enumerate(cores) if number in allowed]
    return sum(core.idle + core.iowait for core in cores)


_watch = _Watch()


@contextmanager
def fitted(context: llama.llama_context_p) -> Iterator[None]:
    """Lowers the context's threads for one pass, if some of them would wait for a core."""
    most = llama.llama_n_threads(context)
    threads = _watch.count_threads(most)
    llama.llama_set_n_threads(context, threads, threads)
    try:
        yield
    finally:
        llama.llama_set_n_threads(context, most, most)
