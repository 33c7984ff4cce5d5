"""Detached runs and HTTP calls against the real model, while the server itself is killed.

Each run must have just the events that its study gave on the idle server, and each key one run.
"""

import argparse
import json
import logging
import random
import signal
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from statistics import median
from typing import Any

import psutil

from driftloop import Client, UnavailableError
from driftloop import messages as m
from driftloop.run_file import message_to_dict
from processes import serving
from stores import fetch

KILLS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM) * 2
KILLING_SHARE = 0.5  # of the time. The rest shows whether one server grows
MEASURED = {"code": "def add(a: int, b: int):\n    return a + b"}
STUDIES = [
    m.RunStudyRequest(
        task_set={"generate": {"count": 2, "seed": seed, "operations": 1}},
        options={"cycles": 1, "sampling": {"max_tokens": 32}, "no_cache": seed % 2},
    )
    for seed in range(8)
]


def count_content(events: Iterable[m.Event]) -> Counter[bytes]:
    found = Counter[bytes]()
    for event in events:
        event.ClearField("number")
        if event.HasField("started"):
            event.started.time = ""
        if event.step.HasField("generation"):
            event.step.generation.cached = False
        if not event.HasField("run_info"):
            found[event.SerializeToString(deterministic=True)] += 1
    return found


def pick_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


class Soak:
    def __init__(self, folder: str) -> None:
        self.address, http = pick_address(), pick_address()
        self.url, self.is_over = f"http://{http}", False
        self.flags = [
            *("--listen", self.address, "--http-listen", http, "--threads", 1),
            *("--runs-dir", f"{folder}/runs", "--max-runs", 10**6, "--cache-dir", folder),
        ]

    def run(self, clients: int, seconds: float) -> Counter[str]:
        with serving(*self.flags), Client(self.address) as client:
            self.expected = [count_content(client.run_study(study)) for study in STUDIES]
            self.program = client.measure(MEASURED["code"]).program
        with ThreadPoolExecutor(clients) as threads:
            calling = [threads.submit(self.call, number) for number in range(clients)]
            for number in KILLS:
                with serving(*self.flags) as server:
                    time.sleep(KILLING_SHARE * seconds / len(KILLS))
                    server.process.send_signal(number)
                    server.process.wait()
            with serving(*self.flags) as server, Client(self.address) as client:
                self.watch(psutil.Process(server.process.pid), (1 - KILLING_SHARE) * seconds)
                self.is_over = True
                counts = Counter[str]()
                for each in calling:
                    counts.update(each.result())
                runs = client.list_runs().runs
        keys = {info.key for info in runs if info.state == m.STATE_FINISHED}
        counts["runs lost"] = counts["runs started"] - len(keys)
        counts["runs doubled"] = len(runs) - len({info.key for info in runs})
        return counts

    def call(self, number: int) -> Counter[str]:
        chance, counts = random.Random(number), Counter[str]()
        with Client(self.address, retries=1000) as client:
            while not self.is_over:
                index, key = chance.randrange(len(STUDIES)), f"{number} {counts['runs started']}"
                start = {"key": key, "study": message_to_dict(STUDIES[index])}
                run_id = self.post("RunService/StartRun", start, counts)["run_id"]
                counts["runs started"] += 1
                if chance.random() < 0.1:
                    self.ask(f"/runs/{run_id}", None, counts)
                if chance.random() < 0.2:
                    program = self.post("CycleService/Measure", MEASURED, counts)["program"]
                    counts["answers changed"] += program != self.program
                self.post("RunService/GetRun", {"run_id": run_id}, counts)
                found = count_content(self.follow(client, run_id))
                counts["events checked"] += found.total()
                counts["events lost"] += (self.expected[index] - found).total()
                counts["events repeated"] += (found - self.expected[index]).total()
                counts["keys changed"] += (
                    self.post("RunService/StartRun", start, counts)["run_id"] != run_id
                )
        return counts

    def follow(self, client: Client, run_id: str) -> list[m.Event]:
        while True:
            try:
                return list(client.watch_run(run_id))
            except UnavailableError as error:
                if error.reason:
                    raise
                time.sleep(1)  # a client asks again only of a server that it has reached

    def post(self, method: str, fields: dict[str, Any], counts: Counter[str]) -> Any:
        return json.loads(self.ask(f"/driftloop.v1.{method}", fields, counts))

    def ask(self, path: str, fields: dict[str, Any] | None, counts: Counter[str]) -> bytes:
        """Asks again for as long as the server is away."""
        while True:
            try:
                answer = fetch(self.url + path, fields)
            except (OSError, HTTPException):
                counts["HTTP tries without a server"] += 1
            else:
                counts[f"HTTP answers with {answer.status}"] += 1
                if answer.status == 200:
                    return answer.body
                counts["HTTP failures"] += answer.headers["driftloop-reason"] != "DRAINING"
                if self.is_over:
                    raise SystemExit(answer.body.decode())
            time.sleep(1)

    def watch(self, process: psutil.Process, seconds: float) -> None:
        print("The last server, in the median of each tenth of its time:")
        for _ in range(10):
            samples = []
            for _ in range(5):
                time.sleep(seconds / 50)
                samples.append(
                    (process.memory_info().rss >> 20, process.num_fds(), tree_mib(process))
                )
            own, descriptors, workers = map(median, zip(*samples, strict=True))
            print(f"{own:6} MiB{descriptors:6} descriptors{workers:8} MiB in its workers")


def tree_mib(process: psutil.Process) -> int:
    size = 0
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            size += child.memory_info().rss
    return size >> 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=600)
    options = parser.parse_args()
    logging.getLogger("driftloop").setLevel(logging.ERROR)  # or it tells of each new try
    with tempfile.TemporaryDirectory() as folder:
        counts = Soak(folder).run(options.clients, options.seconds)
    for name, count in sorted(counts.items()):
        print(f"{name:40}{count:8}")
    faults = "lost", "doubled", "repeated", "changed", "failures"
    raise SystemExit(any(count for name, count in counts.items() if name.endswith(faults)))


if __name__ == "__main__":
    main()
