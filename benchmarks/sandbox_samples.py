"""Times `driftloop check --verbatim` beside EvalPlus, on GPT-5's programs for MBPP+.

The samples are the first program of each of EvaLooop's chains, and the one that failed. Each side
is a whole command on all cores. Its first run fills its cache, and then the sides take turns.

EvalPlus has no real sandbox, so nothing goes to it if a program made a forbidden call in ours.
"""

import argparse
import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import sandbox_peers as peers


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float

    def __str__(self):
        return f"{self.seconds:6.1f} s, {self.cpu_seconds:6.1f} s of CPU"


def read_samples(path):
    with gzip.open(path) as file:
        chains_by_count = json.load(file)
    for count, chains in chains_by_count.items():
        for chain in chains:
            for cycle in sorted({0, int(count)}):
                if cycle < len(chain["cycles"]):
                    program = chain["cycles"][cycle]["code_output"]
                    yield {"task_id": chain["task_id"], "solution": program}


def write_inputs(folder, tasks, samples):
    """Writes the samples in their tasks' order, as a model's run gives them."""
    places = {task["task_id"]: place for place, task in enumerate(tasks)}
    chosen = [sample for sample in samples if sample["task_id"] in places]
    chosen.sort(key=lambda sample: places[sample["task_id"]])
    for name, records in (("tasks", tasks), ("samples", chosen)):
        lines = (json.dumps(record) + "\n" for record in records)
        (folder / f"{name}.jsonl").write_text("".join(lines))


def timed(*command):
    before, began = os.times(), time.perf_counter()
    finished = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    seconds, after = time.perf_counter() - began, os.times()
    if finished.returncode:
        raise SystemExit(finished.stderr)
    cpu_seconds = after.children_user + after.children_system
    cpu_seconds -= before.children_user + before.children_system
    return Timing(seconds, cpu_seconds), finished.stdout


def driftloop(folder, cpu_seconds):
    command = ["check", folder / "tasks.jsonl", "--solutions", folder / "samples.jsonl"]
    command += ["--verbatim", "--verdict-only", "--json", "--cache-dir", folder / "driftloop"]
    timing, printed = timed("-m", "driftloop_server", *command, "--cpu-seconds", cpu_seconds)
    return timing, json.loads(printed)


def evalplus(folder):
    results = folder / "samples_eval_results.json"
    results.unlink(missing_ok=True)  # or it would only read them
    cores = str(len(os.sched_getaffinity(0)))  # its default is half of them
    files = (folder / name for name in ("tasks.jsonl", "samples.jsonl", "evalplus"))
    timing, _ = timed(peers.__file__, *files, cores)
    return timing, json.loads(results.read_text())["eval"]


def print_disagreements(ours, theirs):
    passed = sum(result["passed"] for result in ours["results"])
    print(f"{len(ours['results'])} samples, of which {passed} pass here")
    for result in ours["results"]:
        other = theirs[result["task_id"]].pop(0)
        if result["passed"] != (other["base_status"] == other["plus_status"] == "pass"):
            print(f"  EvalPlus differs on {result['task_id']}: here {result['status']}")


def compare(options, folder):
    tasks = peers.records(options.data / "MbppPlus.jsonl.gz")[:: options.every]
    tasks = [task for task in tasks if task["task_id"] not in options.skip]
    samples = list(read_samples(options.data / "evalooop" / f"{options.model}.json.gz"))
    write_inputs(folder, tasks, samples)
    first, ours = driftloop(folder, options.cpu_seconds)
    print(f"first run: driftloop {first}", flush=True)
    if any("STATUS_FORBIDDEN_CALL" in result["tests"] for result in ours["results"]):
        raise SystemExit("A program made a forbidden call, so EvalPlus must not run it.")
    set_aside = {each["task_id"] for each in ours["set_aside"]}
    if set_aside and not options.with_set_aside:
        print(f"left out of both sides, as only EvalPlus judges it: {', '.join(set_aside)}")
        write_inputs(folder, [task for task in tasks if task["task_id"] not in set_aside], samples)
    print(f"first run: EvalPlus  {evalplus(folder)[0]}", flush=True)

    rounds = []
    for _ in range(options.rounds):
        our_time, ours = driftloop(folder, options.cpu_seconds)
        their_time, theirs = evalplus(folder)
        print(f"driftloop {our_time}    EvalPlus {their_time}", flush=True)
        rounds.append((our_time, their_time))
    print_disagreements(ours, theirs)
    for field, label in enumerate(("wall time", "CPU time")):
        ratios = sorted(their[field] / our[field] for our, their in rounds)
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"{statistics.median(ratios):.2f} times as fast by {label} ({spread})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="default: DRIFTLOOP_REFERENCE_DATA")
    parser.add_argument("--model", default="gpt-5", help="whose chains, in DATA/evalooop")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth task")
    parser.add_argument("--skip", nargs="+", default=[], metavar="ID", help="leave these tasks out")
    parser.add_argument("--with-set-aside", action="store_true", help="keep what we do not judge")
    parser.add_argument("--cpu-seconds", default="3", help="ours for a test; EvalPlus's is 1")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=Path, help="a folder that keeps the caches between runs")
    options = parser.parse_args()
    options.data = options.data or peers.reference_file("")
    with tempfile.TemporaryDirectory() as temporary:
        (work := options.work or Path(temporary)).mkdir(exist_ok=True)
        compare(options, work)
