"""Implements `driftloop sweep`."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.core.settings import QUICK_START_MODEL

_FOLDER = click.Path(file_okay=False, path_type=Path)
_ALIAS = re.compile(r"^[\w.:-]+=")


@click.command()
@options.task_options
@click.option(
    "--model",
    "models",
    metavar="M",
    multiple=True,
    help="As for `run`. Give one with --quants, or else several, of which the first is the "
    f"baseline.  [default: {QUICK_START_MODEL.partition(':')[0]}]",
)
@click.option(
    "--quants", metavar="Q,Q...", help="Quantizations of the model. The first is the baseline."
)
@options.decision_options
@click.option("--no-noise", is_flag=True, help="Skip the run that shows what rounding alone does.")
@options.study_options
@click.option(
    "--out",
    "--resume",
    "out",
    type=_FOLDER,
    metavar="DIR",
    help="The folder for the run files and the report. A sweep that is already there is "
    "continued.  [default: runs/DATE-TIME]",
)
@click.option("--force", is_flag=True, help="Start again, and replace this sweep's run files.")
@options.token_options
@options.all_metrics_option
@options.gate_options
@options.client_options
@server_options.model_settings
@server_options.endpoint_settings
@server_options.scoring_settings
@server_options.sandbox_settings
def sweep(
    models: tuple[str, ...],
    quants: str | None,
    metric: str | None,
    margin: float | None,
    no_noise: bool,
    describer: str | None,
    out: Path | None,
    force: bool,
    dry_run: bool,
    all_metrics: bool,
    markdown: Path | None,
    junit: Path | None,
    server: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run one study on several quantizations or models, and say which is the smallest to ship."""
    from driftloop import messages
    from driftloop_server.cli import (
        connection,
        destinations,
        output,
        report_files,
        run_output,
        study_flags,
    )
    from driftloop_server.cli.sweep_folder import PAGE, SweepFolder
    from driftloop_server.present.results.sweep import document as sweep_document

    inputs = [*settings["tasks"], settings["prompts"]]
    names = _quantizations(quants, models)
    out = click.get_current_context().with_resource(_locked_folder(out))
    gate = report_files.GateFiles("sweep", markdown, junit)
    outputs = [report_files.page_at(out / PAGE), *gate.destinations]
    destinations.claim(outputs, force=force, inputs=inputs)
    study = study_flags.request(settings)
    _, parallel = connection.choose_model(server, None, settings)
    if parallel:
        study.parallel = parallel
    count = len(names or models)
    if not server:
        settings |= _private_settings(models, names, describer, settings["adapters"])
    with connection.connected(server, settings) as client:
        served = [model.alias for model in client.get_info().models]
        aliases = _aliases(models, names, served) if server else served[:count]
        if describer:
            study.options.describer = describer if server else served[-1]
        folder = SweepFolder(out, aliases, with_noise=not no_noise, force=force)
        with folder.held([*inputs, markdown, junit]):
            request = messages.RunSweepRequest(
                study=study,
                models=aliases,
                metric=metric or "",
                margin=margin,
                no_noise=no_noise,
                earlier_runs=folder.earlier_runs(),
            )
            if dry_run:
                return run_output.show_estimate(client.estimate_sweep(request), as_json)
            summary = folder.record(client.run_sweep(request))
    document = sweep_document(summary, all_metrics=all_metrics)
    gate.write(document)
    output.show(document, summary, as_json)
    click.echo(f"\nRun files: {folder.path}\nReport: {folder.write_report(summary)}", err=as_json)
    return None


@contextmanager
def _locked_folder(out: Path | None) -> Iterator[Path]:
    """Yields the folder, or else a new one, which is removed again if it stays empty."""
    from driftloop_server.cli import destinations, run_writer

    with destinations.writing(Path("runs")):
        folder = out or run_writer.new_path("")
    try:
        with destinations.locking(folder, is_folder=True):
            yield folder
    finally:
        if not out:
            with suppress(OSError):
                os.removedirs(folder)


def _quantizations(quants: str | None, models: tuple[str, ...]) -> list[str]:
    names = re.findall(r"[^,\s]+", quants or "")
    if quants is not None and len(models) > 1:
        raise click.UsageError("--quants goes with one --model")
    if len(models if quants is None else names) < 2:
        raise click.UsageError(
            "a sweep needs a baseline and a candidate, such as --quants F16,Q8_0,Q4_0, or --model "
            "given twice"
        )
    for name in names:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise click.UsageError(f"{name!r} is not the name of a quantization")
        if [each.upper() for each in names].count(name.upper()) > 1:
            raise click.UsageError(f"--quants has {name} twice")
    return [name if name.endswith(".gguf") else name.upper() for name in names]


def _private_settings(
    models: tuple[str, ...], quants: list[str], describer: str | None, adapters: tuple[str, ...]
) -> dict[str, object]:
    """Names each quantization by an alias of its own, and gives an adapter to every one."""
    sources = list(models)
    if quants:
        place = _without_quantization(_ALIAS.sub("", [*models, QUICK_START_MODEL][0]))
        sources = [f"{name}={place}:{name}" for name in quants]
        adapters = tuple(f"{name}={adapter}" for adapter in adapters for name in quants)
    if describer:
        sources.append(f"describer={_ALIAS.sub('', describer)}")
    return {"models": sources, "adapters": adapters, "max_loaded": 1 + bool(describer)}


def _aliases(models: tuple[str, ...], quants: list[str], served: list[str]) -> list[str]:
    """Returns the names under which a running server has the models."""
    if not quants:
        return list(models)
    stem = _without_quantization([*models, *served, ""][0]).rpartition("/")[2]
    return [name if name in served and not models else f"{stem}:{name}" for name in quants]


def _without_quantization(model: str) -> str:
    return model if Path(model).exists() else re.sub(r":\w[\w.-]*$", "", model)
