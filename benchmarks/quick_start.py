"""Runs the quick start on one model, and prints its time, its peak memory and its figures.

With --llama-server, that program serves the same GGUF as an endpoint. Memory is the resident
size of all the processes together, as sampled once a second.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext, suppress
from urllib.request import urlopen

import psutil

from driftloop_server.core.settings import QUICK_START_MODEL, Settings

COMMAND = [sys.executable, "-m", "driftloop_server"]
SHOWN = "pass_at_1", "round_trip_correctness", "drift_code"
# Another process converts the model, so that torch is not in this one.
GGUF_OF = """
import sys, pathlib
from driftloop_server.models.weights.source import LocalSource
print(LocalSource.parse(sys.argv[1]).gguf(pathlib.Path(sys.argv[2])))
"""


def mebibytes_of(process):
    total = 0
    with suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                total += each.memory_info().rss
    return total >> 20


def measured(command, others=()):
    """Returns what the command printed, its seconds, and the peaks of it and of the others."""
    began, peaks = time.monotonic(), [0] * (1 + len(others))
    with tempfile.TemporaryFile("w+") as printed:
        process = psutil.Popen(command, stdout=printed)
        while process.poll() is None:
            peaks = list(map(max, peaks, map(mebibytes_of, (process, *others))))
            time.sleep(1)
        if process.returncode:
            sys.exit(f"{command[:4]} failed")
        printed.seek(0)
        return printed.read(), time.monotonic() - began, peaks


@contextmanager
def serving(program, gguf):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--port {port} --parallel 16 --ctx-size 16384 --kv-unified --cache-ram 0".split()
    with psutil.Popen([program, "--model", gguf, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            while not is_healthy(port):
                if server.poll() is not None:
                    sys.exit("llama-server ended before it was ready")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1#served", server
        finally:
            server.kill()


def is_healthy(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=QUICK_START_MODEL)
    parser.add_argument("--llama-server", metavar="PROGRAM")
    options, run_flags = parser.parse_known_args()
    fetch = [sys.executable, "-c", GGUF_OF, options.model, str(Settings().cache_folder)]
    printed, seconds, peaks = measured(fetch)
    print(f"Finding or converting {options.model}: {seconds:.0f} s, {peaks[0]:,} MiB", flush=True)
    gguf = printed.splitlines()[-1]
    local = nullcontext((options.model,))
    with serving(options.llama_server, gguf) if options.llama_server else local as (model, *others):
        run = [*COMMAND, "run", "--model", model, "--no-cache", "--json", *run_flags]
        printed, seconds, peaks = measured(run, others)
    summary = json.loads(printed)
    print(f"{seconds:.0f} s. Peak MiB of driftloop, and of any endpoint: {peaks}")
    print(summary["usage"], {name: summary["metrics"][name] for name in SHOWN}, sep="\n")


if __name__ == "__main__":
    main()
