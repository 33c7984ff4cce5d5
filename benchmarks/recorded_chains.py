"""Scores EvaLooop's recorded chains, and sets our verdicts beside its own.

A program counts if both tools judged it, and each ends a chain at its own first failure. The run
files are kept, so a second run only prints the tables.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from driftloop import messages as m
from driftloop.run_file import read_events
from driftloop_server.present.words import interval


def score(record: Path, tasks: Path, out: Path) -> list[m.Event]:
    if not out.exists():
        draft = out.with_suffix(".part")
        command = "score", record, "--tasks", tasks, "--out", draft, "--force"
        subprocess.run([sys.executable, "-m", "driftloop_server", *command], check=True)
        draft.rename(out)
    return list(read_events(out))


def pair_verdicts(record: Path, events: list[m.Event]) -> Iterator[tuple[m.Step, bool]]:
    """Yields each program's step, and whether it passed for EvaLooop."""
    with gzip.open(record) as file:
        chains = [chain for group in json.load(file).values() for chain in group]
    passes = {chain["task_id"]: chain["successful_cycles"] for chain in chains}
    set_aside = {each.task_id for each in events[-1].summary.set_aside}
    for step in (event.step for event in events):
        if step.modality == m.MODALITY_CODE and step.task_id not in set_aside:
            yield step, step.cycle < passes[step.task_id]


def explain(step: m.Step) -> str:
    details = (test.detail for test in step.execution.tests if test.status != m.STATUS_PASSED)
    return f"{step.task_id} y{step.cycle}: {m.Status.Name(step.status)} {next(details, '')[:120]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/recorded-chains"))
    out, reference = parser.parse_args().out, Path(os.environ["DRIFTLOOP_REFERENCE_DATA"])
    out.mkdir(parents=True, exist_ok=True)
    survival, change, programs, differences = [], [], 0, 0
    for record in sorted(reference.glob("evalooop/*.json.gz")):
        model = record.name.removesuffix(".json.gz")
        events = score(record, reference / "MbppPlus.jsonl.gz", out / f"{model}.jsonl")
        pairs = list(pair_verdicts(record, events))
        differing = [step for step, passed in pairs if passed != step.execution.passed]
        programs, differences = programs + len(pairs), differences + len(differing)
        print(f"{model}: {len(differing)} of {len(pairs)} verdicts differ")
        print("".join(f"  {explain(step)}\n" for step in differing), end="")
        [curves] = events[-1].summary.survivor_curves
        survival.append([model, *(interval(curves.survival[n]) for n in (0, 1, 3, -1))])
        change.append(
            [
                model,
                str(curves.words[0].count),
                *(interval(curves.text_drift[n]) for n in (1, -1)),
                interval(curves.word_change[-1], 0),
                *(interval(curves.fixed_point[n]) for n in (1, 3)),
                interval(curves.fixed_program[3]),
            ]
        )
    print(f"\n{differences} of {programs:,} verdicts differ")
    tables = {
        "No failure by y0, y1, y3 and y9": survival,
        "Chains; drift at x1 and x9; words gained; fixed by cycle 1 and 3; programs by 3": change,
    }
    for title, rows in tables.items():
        print(f"\n{title}", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
