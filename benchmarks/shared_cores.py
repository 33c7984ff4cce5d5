"""Times a short study on idle cores and beside a busy loop, against one thread in the same run.

Arguments go to `driftloop run`. The last row shows what OpenMP's own spin would give when idle.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

ROUNDS = int(os.environ.get("ROUNDS", "3"))
RUN = [Path(sys.executable).with_name("driftloop"), "run", "--limit", "8", "--no-cache", "--force"]


@contextmanager
def busy_loop():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        try:
            yield
        finally:
            loop.kill()


CASES = {
    "Idle, the default threads": (nullcontext, [], {}),
    "Idle, one thread": (nullcontext, ["--threads", "1"], {}),
    "Busy, the default threads": (busy_loop, [], {}),
    "Busy, one thread": (busy_loop, ["--threads", "1"], {}),
    "Idle, with the long spin": (nullcontext, [], {"GOMP_SPINCOUNT": "300000"}),
}


def time_study(neighbour, flags, environment):
    with tempfile.TemporaryDirectory() as folder, neighbour():
        command = [*RUN, "--out", Path(folder, "run.jsonl"), *flags, *sys.argv[1:]]
        began = time.monotonic()
        subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
        return time.monotonic() - began


if __name__ == "__main__":
    time_study(nullcontext, [], {})  # this fills the cache of embeddings
    rounds = [[time_study(*case) for case in CASES.values()] for _ in range(ROUNDS)]
    seconds = dict(zip(CASES, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for name, each in seconds.items():
        one_thread = seconds[f"{name.partition(',')[0]}, one thread"]
        print(f"{name}: {each:.1f} s, or {each / one_thread:.2f} of one thread's time")
