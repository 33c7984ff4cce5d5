"""Times each feature on a small input and on a large one, as a command and on a running server.

The tasks are drawn afresh for each run. A command starts a server of its own, and with `--server`
it only calls one over gRPC, so the difference is the cost of starting. The last column is the time
of the large input over that of the small one, which should not exceed the ratio of their sizes.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time

from processes import COMMAND, serving

# Each has its arguments and the small input's size. Later ones read what `run` wrote.
FEATURES = {
    "run": ("run {tasks} --cycles 1 --max-tokens 64 --no-cache --force --out {size}.jsonl", 4),
    "score": ("score {size}.jsonl", 4),
    "compare": ("compare {size}.jsonl {size}.jsonl", 4),
    "report": ("report {size}.jsonl --force --out {size}.html", 4),
    "rtce": ("rtce run --codec rle --length 8 --limit {size} --max-tokens 32 --no-cache", 1),
    "probe": ("probe --limit {size} --task-seed {seed}", 8),
    "check python": ("check {tasks}", 40),
    "check javascript": ("check {tasks} --language javascript", 20),
    "check typescript": ("check {tasks} --language typescript", 20),
    "check cpp": ("check {tasks} --language cpp", 2),
    "check wasm": ("check {tasks}", 20),
}


def time_command(arguments, folder):
    began = time.monotonic()
    done = subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True)
    if "Error:" in done.stderr or "Traceback" in done.stderr:  # `compare` exits with its finding
        sys.exit(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return time.monotonic() - began


def time_feature(name, scale, folder, extra, seed):
    template, small = FEATURES[name]
    seconds = []
    for size in (small, scale * small):
        tasks = f"--generate {size} --difficulty 3 --task-seed {seed}"
        arguments = template.format(tasks=tasks, size=size, seed=seed).split()
        seconds.append(time_command([*arguments, *extra], folder))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10, help="how much larger the large input is")
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES))
    options = parser.parse_args()
    print(f"{'Seconds':18}{'command':>16}{'on a server':>16}  large over small")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            sandbox = "wasm" if name.endswith("wasm") else "auto"
            own_flags = ["--sandbox", sandbox] if name.startswith("check") else []
            own = time_feature(name, options.scale, folder, own_flags, random.getrandbits(30))
            served = own
            if name != "report":  # it calls no server
                with serving("--sandbox", sandbox) as server:
                    flags = ["--server", server.address]
                    time_feature(name, 1, folder, flags, random.getrandbits(30))  # to warm it
                    served = time_feature(
                        name, options.scale, folder, flags, random.getrandbits(30)
                    )
            figures = "".join(f"{seconds:8.1f}" for seconds in (*own, *served))
            print(f"{name:18}{figures}{served[1] / served[0]:8.1f}", flush=True)


if __name__ == "__main__":
    main()
