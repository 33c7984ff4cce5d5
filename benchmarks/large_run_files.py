"""Measures `score`, `compare` and `report` on a run of MBPP+ with controls, and on ten times that.

A scripted model runs one cycle on seven of the tasks, and their lines are repeated under new ids.
Its program fails to load, which is quick to score. A long comment brings the file to the size of a
run of three cycles.
"""

import json
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from limit_refusals import resident_mib
from sandbox_peers import records, reference_file

from driftloop import Client
from driftloop import messages as m
from processes import COMMAND, serving, to_json

NUMBERS = 4, 6, 8, 9, 11, 12, 14  # their references are quick
TASKS, COPIES = len(NUMBERS), (54, 540)
BODY = f"\n    # {'so ' * 15_000}\n    return missing.f()\n\nimport missing"


def reply_to(question):
    return m.Completion(reply=BODY if "def " in question.prompt.prefill else " is wrong.")


def recorded_lines():
    by_id = {task["task_id"]: task for task in records(reference_file("MbppPlus.jsonl.gz"))}
    file = {"content": json.dumps([by_id[f"Mbpp/{number}"] for number in NUMBERS]).encode()}
    request = m.RunStudyRequest(task_set={"file": file}, controls=True, options={"cycles": 1})
    with serving("--no-model", real_encoder=False) as server, Client(server.address) as client:
        events = client.drive_study(request, reply_to, model=m.OwnModel(prefills=True))
        return [to_json(event) + "\n" for event in events]


def write_copies(path, lines, copies):
    def recounted(line):
        return re.sub(r'("task_count": )\d+', rf"\g<1>{TASKS * copies}", line)

    started, *events, summary = lines
    with path.open("w") as file:
        file.write(recounted(started))
        for copy in range(copies):
            file.writelines(line.replace('"Mbpp/', f'"Copy{copy}/') for line in events)
        file.write(recounted(summary))


def measure(name, *arguments):
    with serving("--no-model", real_encoder=False) as server:
        flags = ["--server", server.address] * (name != "report")
        began = time.perf_counter()
        command = subprocess.Popen([*COMMAND, name, *arguments, *flags], stdout=subprocess.DEVNULL)
        while command.poll() is None:
            with suppress(KeyError):  # a process that has ended has no such field
                peak = resident_mib(command.pid, "VmHWM")
            time.sleep(0.02)
        if command.returncode:
            raise SystemExit(f"{name} failed")
        served = f"{resident_mib(server.process.pid, 'VmHWM'):.0f} MiB" if flags else "none"
    seconds = time.perf_counter() - began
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
