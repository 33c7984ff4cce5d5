"""One whole study through driftloop, llama-server and a plain loop, one after the other."""

import argparse
import multiprocessing
import os
import random
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from platformdirs import user_cache_path
from study_sides import Driftloop, LlamaServer, PlainLoop

from driftloop_server.models.source import Source
from driftloop_server.settings import QUICK_START_MODEL

SIDES = {"driftloop": Driftloop, "llama-server": LlamaServer, "plain": PlainLoop}


def peak_mib(process):
    """The peak resident sets of a process and its children."""
    files = (Path(f"/proc/{own.pid}/status") for own in [process, *process.children(True)])
    peaks = (re.findall(r"VmHWM:\s+(\d+)", file.read_text()) for file in files)
    return sum(int(peak) for found in peaks for peak in found) / 1024


def measure(name, options):
    side = SIDES[name](options)
    began = time.perf_counter()
    side.start()
    try:
        ready = time.perf_counter()
        exchanges = side.study()
        figures = {
            "start-up s": ready - began,
            "study s": time.perf_counter() - ready,
            "replies": len(exchanges),
            "prompt tokens": sum(reply.prompt_tokens for _, reply in exchanges),
            "reply tokens": sum(reply.tokens for _, reply in exchanges),
            "peak MiB": peak_mib(psutil.Process(side.process and side.process.pid)),
        }
        if options.alone:
            exchanges.sort(key=repr)
            asked = random.Random(0).sample(exchanges, min(options.alone, len(exchanges)))
            again = side.alone([prompt for prompt, _ in asked])
            figures["% equal alone"] = 100 * statistics.mean(
                reply.text == alone.text for (_, reply), alone in zip(asked, again, strict=True)
            )
        return figures
    finally:
        if side.process:
            side.process.terminate()
            side.process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-server", required=True, help="the program")
    parser.add_argument("--model", default=QUICK_START_MODEL)
    parser.add_argument("--tasks", type=int, default=48)
    parser.add_argument("--cycles", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--alone", type=int, default=100, help="prompts to ask again, one by one")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--driftloop-flags", default="")
    parser.add_argument("--llama-server-flags", default="")
    options = parser.parse_args()
    options.gguf = Source.parse(options.model).gguf(user_cache_path("driftloop"))
    results = {}
    for name in options.sides:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = own = process.submit(measure, name, options).result()
        print(f"{name}:", ", ".join(f"{round(v, 1):,} {k}" for k, v in own.items()), flush=True)
    ours = results.pop("driftloop", None)
    for name, theirs in results.items() if ours else ():
        ratio = theirs["study s"] / ours["study s"]
        # Each side's replies lead its chains elsewhere, so the sides do not write equally much.
        by_token = ratio * ours["reply tokens"] / theirs["reply tokens"]
        print(f"{ratio:.2f} times as fast as {name}, and {by_token:.2f} times by reply token")


if __name__ == "__main__":
    main()
