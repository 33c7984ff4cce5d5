"""Times the quick start's first step and its replay, beside loading the encoder in the same run.

Each argument is a `driftloop` program to time, such as an older checkout's. The default is ours.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
ENCODER = "import sentence_transformers as s; s.SentenceTransformer('all-MiniLM-L6-v2')"


def seconds_until(command, is_done=lambda: False):
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not is_done():
            time.sleep(0.02)
        seconds = time.monotonic() - began
        assert not process.returncode, command
        process.terminate()
    return seconds


def one_round(program):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run.jsonl")
        run = [program, "run", "--force", "--out", out]

        def has(mark):
            out.unlink(missing_ok=True)
            return lambda: out.exists() and mark in out.read_bytes()

        return {
            "the first step": seconds_until([*run, "--no-cache"], has(b'{"step"')),
            "the model's first reply": seconds_until([*run, "--no-cache"], has(b'"generation"')),
            "a replay from the cache": seconds_until(run),
        }


if __name__ == "__main__":
    peer = min(seconds_until([sys.executable, "-c", ENCODER]) for _ in range(2))
    print(f"Importing and loading the encoder: {peer:.1f} s")
    for program in sys.argv[1:] or [Path(sys.executable).with_name("driftloop")]:
        rounds = [one_round(program) for _ in range(ROUNDS + 1)][1:]  # the first fills the caches
        for name in rounds[0]:
            seconds = statistics.median(each[name] for each in rounds)
            print(f"{program}, {name}: {seconds:.1f} s, or {seconds / peer:.2f} of that")
