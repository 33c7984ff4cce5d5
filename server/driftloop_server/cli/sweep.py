"""Implements `driftloop sweep`."""

import re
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
    describer: str | None,
    out: Path | None,
    force: bool,
    dry_run: bool,
    all_metrics: bool,
    markdown: Path | None,
    junit: Path | None,
    server: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run one study on several quantizations or models, and say which is the smallest to ship."""
    from driftloop.messages import RunSweepRequest
    from driftloop_server.cli import connection, output, report_files, run_output
    from driftloop_server.cli.flags import build_request, list_inputs, take_settings
    from driftloop_server.present.results.sweep import document as sweep_document
    from driftloop_server.workspace import destinations
    from driftloop_server.workspace.run_file import EXIT_STOPPED
    from driftloop_server.workspace.sweep_folder import PAGE, SweepFolder, locking_folder

    quantizations = _parse_quantizations(quants, models)
    settings = take_settings(RunSweepRequest, flags, server)
    if not server:
        settings |= _choose_private_models(models, quantizations, describer, settings["adapters"])
    inputs = list_inputs(RunSweepRequest, flags)
    out = click.get_current_context().with_resource(locking_folder(out))
    gate = report_files.GateFiles("sweep", markdown, junit)
    outputs = [report_files.page_at(out / PAGE), *gate.destinations]
    destinations.claim(outputs, force=force, inputs=inputs)
    request = build_request(RunSweepRequest, flags, settings)

    with connection.connected(server, settings) as client:
        served = [model.alias for model in client.get_info().models]
        if server:
            request.models.extend(_find_aliases(models, quantizations, served))
        else:
            request.models.extend(served[: len(quantizations or models)])
        if describer:
            request.study.options.describer = describer if server else served[-1]
        folder = SweepFolder(out, request.models, with_noise=not request.no_noise, force=force)
        with folder.held([*inputs, markdown, junit]):
            request.earlier_runs.extend(folder.pack_earlier_runs())
            if dry_run:
                run_output.show_estimate(client.estimate_sweep(request), as_json)
                return
            for title, events in folder.split_runs(client.run_sweep(request)):
                if run_output.follow(events, title=title).summary.stopped:
                    click.echo("Stopped at --max-total-tokens.", err=True)
                    raise click.exceptions.Exit(EXIT_STOPPED)

    summary = folder.summary
    document = sweep_document(summary, all_metrics=all_metrics)
    gate.write(document)
    output.show(document, summary, as_json)
    compared = folder.list_compared_runs()
    runs = report_files.read_runs(list(compared), list(compared.values()))
    report_files.write_page(runs, out / PAGE, summary)
    click.echo(f"\nRun files: {out}\nReport: {out / PAGE}", err=as_json)


def _parse_quantizations(quants: str | None, models: tuple[str, ...]) -> list[str]:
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


def _choose_private_models(
    models: tuple[str, ...], quants: list[str], describer: str | None, adapters: tuple[str, ...]
) -> dict[str, object]:
    """Returns settings that give each quantization an alias of its own, and every adapter."""
    sources = list(models)
    if quants:
        model = models[0] if models else QUICK_START_MODEL
        place = _without_quantization(_ALIAS.sub("", model))
        sources = [f"{name}={place}:{name}" for name in quants]
        adapters = tuple(f"{name}={adapter}" for adapter in adapters for name in quants)
    if describer:
        sources.append(f"describer={_ALIAS.sub('', describer)}")
    return {"models": sources, "adapters": adapters, "max_loaded": 2 if describer else 1}


def _find_aliases(models: tuple[str, ...], quants: list[str], served: list[str]) -> list[str]:
    """Returns the names under which a running server has the models."""
    if not quants:
        return list(models)
    model = next(iter(models or served), "")
    stem = _without_quantization(model).rpartition("/")[2]
    return [name if name in served and not models else f"{stem}:{name}" for name in quants]


def _without_quantization(model: str) -> str:
    return model if Path(model).exists() else re.sub(r":\w[\w.-]*$", "", model)
