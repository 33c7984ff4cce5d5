"""Runs one cycle on each model that `driftloop cause` has trained, through a private server."""

import click

from driftloop import messages
from driftloop_server.cli import connection, output
from driftloop_server.cli.prompt_file import prompts_in
from driftloop_server.cli.run_writer import RunWriter
from driftloop_server.training.cause.design import Design
from driftloop_server.training.cause.folder import Folder

FIGURES = "pass_at_1", "round_trip_correctness", "loss_text", "loss_code"
_MAX_TOKENS = 128  # longer than any text or program in training
_WIDTH_FOR_THREADS = 512  # a narrower model has too little work in a pass to share out


def measure(folder: Folder, design: Design) -> None:
    """Adds the cycle's figures to the scores of each run that lacks them."""
    left = [run for run in folder.runs if run.arm and FIGURES[0] not in run.scores]
    if not (design.tasks and left):
        return
    aliases = [f"{run.name}-seed-{run.seed}" for run in left]
    models = [f"{alias}={run.model}" for alias, run in zip(aliases, left, strict=True)]
    threads = 1 if design.width < _WIDTH_FOR_THREADS else None
    settings = {"models": models, "max_loaded": 1, "threads": threads}
    with connection.connected(None, settings) as client, output.progress() as progress:
        bar = progress.add_task("Cycles, models finished:", total=len(left))
        for alias, run in zip(aliases, left, strict=True):
            wanted = messages.Generate(count=design.tasks, seed=run.seed % 2**32, split="held_out")
            request = messages.RunStudyRequest(
                task_set=messages.TaskSet(generate=wanted),
                options=messages.Options(
                    model=alias,
                    cycles=1,
                    no_cache=True,
                    masking=messages.MASKING_NONE,
                    prompts=prompts_in(folder.prompts),
                    sampling=messages.Sampling(max_tokens=_MAX_TOKENS),
                ),
            )
            with RunWriter(run.path / "cycle.jsonl", replaces=True) as file:
                *_, last = file.recording(client.run_study(request))
            if errors := last.summary.errors:
                raise click.ClickException(output.printable(f"{alias}: {errors[0].reason}"))
            metrics = last.summary.metrics
            run.finish({name: metrics[name].value for name in FIGURES if name in metrics})
            progress.advance(bar)
