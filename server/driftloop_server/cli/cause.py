"""Implements `driftloop cause`."""

import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop_server.cli import options
from driftloop_server.cli.help import command, option
from driftloop_server.cli.options import F
from driftloop_server.core.errors import ServiceError
from driftloop_server.core.extras import missing_extra
from driftloop_server.training.cause.design import HEAD_WIDTH, CauseDesign

if TYPE_CHECKING:
    from driftloop_server.training.cause.folder import CauseFolder


def _design_option(flag: str, description: str, **more: Any) -> Callable[[F], F]:
    default = getattr(CauseDesign, flag.removeprefix("--").replace("-", "_"))
    more = {"metavar": "N"} | more
    return option(flag, default=default, show_default=True, help=description, **more)


@command(example="cause --out cause --seeds 8")
@option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="The folder for the models and the results.",
)
@_design_option(
    "--arms",
    "Per cent of pairs with the code first, or the controls mismatched and scrambled. The lowest "
    "share is compared with the highest.",
    metavar="A,A...",
)
@_design_option("--seeds", "Models in each arm.", type=click.IntRange(1, 1000))
@_design_option("--first-seed", "The others follow it.", type=options.SEED)
@_design_option("--tokens", "Training tokens for each model.", type=click.IntRange(1, 10**12))
@_design_option("--layers", "Of each model.", type=click.IntRange(1, 128))
@_design_option("--width", "Of each model.", type=click.IntRange(HEAD_WIDTH, 8192))
@_design_option("--batch", "Tokens in a step.", type=click.IntRange(512, 2**20))
@_design_option(
    "--learning-rate",
    "The peak of a cosine schedule.",
    type=click.FloatRange(0, 1, min_open=True),
    callback=options.not_nan,
    metavar="R",
)
@_design_option(
    "--functions", "Held-out functions for the readouts.", type=click.IntRange(100, 100_000)
)
@_design_option(
    "--tasks", "Held-out tasks for each model's cycle, or 0.", type=click.IntRange(0, 2000)
)
@option("--device", default="cpu", show_default=True, metavar="D", help="Or cuda, or cuda:N.")
@option(
    "--workers",
    type=click.IntRange(1, 512),
    metavar="N",
    help="Models trained at once.  [default: one a core, or one on a GPU]",
)
@option("--ray", metavar="ADDRESS", help="Train on this Ray cluster, which must share DIR.")
@options.json_option
def cause(
    out: Path, device: str, workers: int | None, ray: str | None, as_json: bool, **choices: Any
) -> None:
    """Train tiny models, to test whether code gains from coming first.

    The same command goes on from where it was stopped.
    """
    from driftloop_server.cli import output
    from driftloop_server.present.charts.cause import gap_chart
    from driftloop_server.present.document import printable
    from driftloop_server.present.results.cause import document, json_fields
    from driftloop_server.training.cause.folder import CauseFolder, write_whole
    from driftloop_server.training.cause.summary import summarize_seeds
    from driftloop_server.training.cause.verdict import decide_verdict
    from driftloop_server.training.cause.workers import workers_for
    from driftloop_server.workspace import destinations

    if refusal := missing_extra("tune", "training") or (ray and missing_extra("ray", "--ray")):
        raise click.ClickException(refusal)
    if ray and workers:
        raise click.UsageError("give only one of --workers and --ray")
    try:
        design = CauseDesign(**choices)
        folder = CauseFolder(out, design)
        workers = 0 if ray else workers_for(design, device, workers)
        outputs = map(destinations.Destination, folder.contents)
        with (
            destinations.locking(out, is_folder=True),
            destinations.claiming(outputs, force=folder.has_begun()),
        ):
            folder.prepare()
            _train(folder, device, workers, ray)
            _run_cycles(folder, design)
            summary = summarize_seeds(design, folder.scores())
            verdict = decide_verdict(design, summary)
            result = json_fields(design, summary, verdict)
            write_whole(folder.summary, json.dumps(result, indent=2, sort_keys=True))
            write_whole(folder.chart, gap_chart(design, summary))
    except ServiceError as error:
        raise click.ClickException(printable(str(error))) from None
    except OSError as error:
        raise click.ClickException(f"cannot write in {out}: {error.strerror}") from None
    output.show(document(summary, verdict), result, as_json)
    click.echo(f"\nModels: {out}\nChart: {folder.chart}", err=as_json)


def _train(folder: "CauseFolder", device: str, workers: int, ray: str | None) -> None:
    from driftloop_server.cli import output
    from driftloop_server.training.cause.workers import on_ray, on_this_machine

    if not (left := [run for run in folder.runs if not run.scores]):
        return
    if done := len(folder.runs) - len(left):
        click.echo(f"Going on after {done} of {len(folder.runs)} runs.", err=True)
    finished = on_ray(left, device, ray) if ray else on_this_machine(left, device, workers)
    with output.progress() as progress, closing(finished):
        bar = progress.add_task("Training, runs finished:", total=len(folder.runs), completed=done)
        for _ in finished:
            progress.advance(bar)


def _run_cycles(folder: "CauseFolder", design: CauseDesign) -> None:
    from driftloop_server.cli import connection, output
    from driftloop_server.training.cause import cycles

    if not (left := cycles.find_unmeasured(folder, design)):
        return
    settings = cycles.choose_settings(left, design)
    with connection.connected(None, settings) as client, output.progress() as progress:
        bar = progress.add_task("Cycles, models finished:", total=len(left))
        for run in left:
            cycles.measure(client, folder, run)
            progress.advance(bar)
