"""Measures `score`, `compare` and `report` on a run of MBPP+ with controls, and on ten times that.

A scripted model writes a new wrong program at every step, so that every test has its detail. It
runs on a ninth of the tasks, and their lines are then repeated under new ids.
"""

import os
import re
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

from limit_refusals import resident_mib
from sandbox_peers import reference_file

from driftloop import Client
from driftloop import messages as m
from driftloop_server.cli.output import json_of
from processes import COMMAND, serving

TASKS, COPIES = 42, (9, 90)


def reply_to(request):
    number = zlib.crc32(request.SerializeToString())
    is_code = "def " in request.prefill
    return m.Completion(text=f"\n    return {number}" if is_code else f" returns {number}.")


def recorded_lines():
    file = {"content": reference_file("MbppPlus.jsonl.gz").read_bytes()}
    request = m.RunStudyRequest(task_set={"file": file, "limit": TASKS}, controls=True)
    with serving("--no-model", real_encoder=False) as server, Client(server.address) as client:
        return [json_of(event) + "\n" for event in client.drive_study(request, reply_to)]


def write_copies(path, lines, copies):
    started, *events, _ = lines
    with path.open("w") as file:
        file.write(re.sub(r'("task_count": ?)\d+', rf"\g<1>{TASKS * copies}", started))
        for copy in range(copies):
            file.writelines(line.replace('"Mbpp/', f'"Copy{copy}/') for line in events)


def measure(name, *arguments):
    with serving("--no-model", real_encoder=False) as server:
        flags = ["--server", server.address] * (name != "report")
        began = time.perf_counter()
        command = subprocess.Popen([*COMMAND, name, *arguments, *flags], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(command.pid, 0)
        if status:
            raise SystemExit(f"{name} failed")
        served = f"{resident_mib(server.process.pid, 'VmHWM'):.0f} MiB" if flags else "none"
    seconds, peak = time.perf_counter() - began, usage.ru_maxrss / 1024
    print(f"  {name:8}{seconds:6.0f} s   command {peak:.0f} MiB   server {served}", flush=True)


def main():
    lines = recorded_lines()
    for copies in COPIES:
        with tempfile.TemporaryDirectory() as folder:
            run, scored = Path(folder, "run.jsonl"), Path(folder, "scored.jsonl")
            write_copies(run, lines, copies)
            print(f"{TASKS * copies} tasks, {run.stat().st_size >> 20} MiB", flush=True)
            measure("score", run, "--out", scored)
            measure("compare", scored, scored)
            measure("report", scored)


if __name__ == "__main__":
    main()
