"""Names the run files in the folder of a sweep or of a verdict."""

import re
from collections.abc import Sequence

from driftloop import messages


def name_verdict_file(prediction: str) -> str:
    return f"{prediction}.jsonl"


def name_sweep_files(aliases: Sequence[str], *, with_noise: bool) -> list[str]:
    """Returns a name for each run. They sort in the order of the runs."""
    names = [f"{number:02}-{file_stem(alias)}.jsonl" for number, alias in enumerate(aliases)]
    if with_noise:
        names.append(f"rounding-{file_stem(aliases[0])}.jsonl")
    return names


def list_judged_files(names: Sequence[str], summary: messages.SweepSummary) -> dict[str, str]:
    """Returns the baseline's file and those of the judged candidates, each with its run's name."""
    runs = zip(names, [summary.baseline, *summary.candidates], strict=False)
    return {
        name: run.name
        for number, (name, run) in enumerate(runs)
        if number == 0 or run.HasField("loss")
    }


def file_stem(alias: str) -> str:
    return re.sub(r"[^\w.-]+", "-", alias)[-80:]
