"""Many clients, mixed calls, cancellations and killed workers, against the real model.

Each call that ends must give just the messages that it gave on the idle server. It uses the bare
stubs, since our client would hide a repeated step.
"""

import argparse
import asyncio
import gc
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from statistics import median
from typing import Any

import grpc
import psutil
from grpc_health.v1 import health_pb2, health_pb2_grpc

from driftloop import messages as m
from driftloop.v1 import cycle_pb2_grpc, inversion_pb2_grpc, metric_pb2_grpc, sandbox_pb2_grpc
from processes import SANDBOX, WORKER, children_of, serving

CANCELLED_SHARE, SECONDS_BETWEEN_KILLS = 0.2, 45
KILLING_SHARE = 0.7  # of the time. The rest shows whether one worker grows
SAMPLED = {"max_tokens": 32, "temperature": 0.7}


def calls() -> list[tuple[Any, str, Any]]:
    cycle, inversion = cycle_pb2_grpc.CycleServiceStub, inversion_pb2_grpc.InversionServiceStub
    sandbox, metric = sandbox_pb2_grpc.SandboxServiceStub, metric_pb2_grpc.MetricServiceStub
    mixed = []
    for seed in range(8):
        options = {"cycles": 1, "sampling": SAMPLED | {"seed": seed}, "no_cache": seed % 2}
        tasks = {"generate": {"count": 1, "seed": seed, "operations": 1}}
        study = m.RunStudyRequest(task_set=tasks, options=options | {"stream_tokens": seed < 4})
        items = {"codecs": ["rle"], "limit": 1, "length": 6, "seed": seed}
        rtce = m.RunInversionRequest(
            item_set=items, tasks=["output"], direct=True, sampling=SAMPLED
        )
        program = m.ExecuteRequest(code=f"def f(): return {seed}", entry_point="f", tests=[{}])
        mixed += [
            (cycle, "RunStudy", study),
            (inversion, "RunInversion", rtce),
            (sandbox, "Check", m.CheckRequest(task_set=tasks)),
            (sandbox, "Execute", program),
            (metric, "CompareText", m.CompareTextRequest(first="Sort it.", second=f"Add {seed}.")),
        ]
    return mixed


async def messages_of(channel: Any, stub: Any, method: str, request: Any) -> Counter[bytes]:
    """Makes a call and counts its messages.

    The pieces of each reply are joined, since where they are cut may vary.
    """
    call = getattr(stub(channel), method)(request)
    found, streamed = Counter[bytes](), dict[str, str]()
    for message in [part async for part in call] if hasattr(call, "read") else [await call]:
        if isinstance(message, m.Event) and message.HasField("token"):
            place = f"{message.token.start} {message.token.index} "
            streamed[place] = streamed.get(place, place) + message.token.text
            continue
        if isinstance(message, m.Event):
            for part in (message.step, message.attempt):
                if part.HasField("generation"):
                    part.generation.cached = False
        found[message.SerializeToString(deterministic=True)] += 1
    return found + Counter(text.encode() for text in streamed.values())


class Soak:
    def __init__(self, server: Any, seconds: float) -> None:
        self.server, self.seconds, self.calls = server, seconds, calls()
        self.counts, self.health_seconds = Counter[str](), list[float]()
        self.samples = list[dict[str, float]]()

    async def run(self, clients: int) -> None:
        async with grpc.aio.insecure_channel(self.server.address) as channel:
            self.expected = [await messages_of(channel, *call) for call in self.calls]
            idle, self.began = self.sample(), time.monotonic()
            await asyncio.gather(
                self.kill(), self.watch(channel), *map(self.client, range(clients))
            )
        gc.collect()  # a closed channel keeps its socket for as long as one of its calls lives
        await asyncio.sleep(5)
        self.report(idle)

    def share_passed(self) -> float:
        return (time.monotonic() - self.began) / self.seconds

    async def client(self, number: int) -> None:
        chance = random.Random(number)
        while self.share_passed() < 1:
            index = chance.randrange(len(self.calls))
            cancel_after = chance.expovariate(1) if chance.random() < CANCELLED_SHARE else None
            unshared = [("grpc.use_local_subchannel_pool", 1)]
            async with grpc.aio.insecure_channel(self.server.address, unshared) as channel:
                try:
                    found = await asyncio.wait_for(
                        messages_of(channel, *self.calls[index]), cancel_after
                    )
                except TimeoutError:
                    self.counts["calls cancelled"] += 1
                except grpc.aio.AioRpcError as error:
                    self.counts[f"calls ended with {error.code().name}"] += 1
                    await asyncio.sleep(chance.uniform(1, 3))
                else:
                    self.counts[f"{self.calls[index][1]} finished"] += 1
                    self.counts["messages checked"] += found.total()
                    self.counts["messages lost"] += (self.expected[index] - found).total()
                    self.counts["messages repeated"] += (found - self.expected[index]).total()

    async def kill(self) -> None:
        while await asyncio.sleep(SECONDS_BETWEEN_KILLS, True):
            if self.share_passed() > KILLING_SHARE:
                return
            for name, mark in (("workers", WORKER), ("sandbox parents", SANDBOX)):
                for victim in children_of(self.server.process, mark)[:1]:
                    victim.kill()
                    self.counts[f"{name} killed"] += 1

    async def watch(self, channel: Any) -> None:
        while self.share_passed() < 1:
            began = time.monotonic()
            answer = await health_pb2_grpc.HealthStub(channel).Check(
                health_pb2.HealthCheckRequest()
            )
            self.health_seconds.append(time.monotonic() - began)
            self.counts["health checks failed"] += answer.status != answer.SERVING
            with suppress(psutil.NoSuchProcess):
                self.samples.append(self.sample())
            await asyncio.sleep(1)

    def sample(self) -> dict[str, float]:
        process, workers = (
            psutil.Process(self.server.process.pid),
            children_of(self.server.process, WORKER),
        )
        return {
            "server MiB": process.memory_info().rss >> 20,
            "worker MiB": sum(worker.memory_info().rss for worker in workers) >> 20,
            "descriptors": process.num_fds(),
            "threads": process.num_threads(),
            "processes": len(process.children(recursive=True)),
        }

    def report(self, idle: dict[str, float]) -> None:
        for name, count in sorted(self.counts.items()):
            print(f"{name:40}{count:8}")
        health = self.health_seconds
        print(f"health answered in {median(health):.3f} s, and at worst {max(health):.3f} s")
        print("\nIdle before, the median of each tenth of the time, and idle after:")
        after, size = self.sample(), len(self.samples) // 10
        for name in idle:
            tenths = (self.samples[n * size :][:size] for n in range(10))
            row = [
                idle[name],
                *(median(sample[name] for sample in part) for part in tenths),
                after[name],
            ]
            print(f"{name:12}" + "".join(f"{value:6.0f}" for value in row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=600)
    options = parser.parse_args()
    # Fewer calls than clients, so that some are refused. One thread leaves a core for the clients.
    flags = "--max-calls", options.clients * 7 // 8, "--threads", 1
    with tempfile.TemporaryDirectory() as cache, serving("--cache-dir", cache, *flags) as server:
        soak = Soak(server, options.seconds)
        asyncio.run(soak.run(options.clients))
    raise SystemExit(bool(soak.counts["messages lost"] or soak.counts["messages repeated"]))


if __name__ == "__main__":
    main()
