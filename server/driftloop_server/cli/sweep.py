"""Implements `driftloop sweep`."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option
from driftloop_server.core.settings import QUICK_START_MODEL

if TYPE_CHECKING:
    from driftloop.messages import Event

_ALIAS = re.compile(r"^[\w.:+-]+=")


@command(example="sweep --model owner/repo --quants F16,Q8_0,Q4_0 --out sweep")
@options.task_options
@option(
    "--model",
    "models",
    metavar="M",
    multiple=True,
    help="As for `run`. Give one with --quants, or else several, of which the first is the "
    f"baseline.  [default: {QUICK_START_MODEL.partition(':')[0]}]",
)
@option(
    "--quants",
    metavar="Q,Q...",
    help="Quantizations of the model, such as F16,Q8_0,Q8_0+kv:q4_0. The first is the baseline.",
)
@options.decision_options
@options.max_minutes_option
@option("--all-tasks", is_flag=True, help="Run every model on every task, and look once.")
@option("--no-noise", is_flag=True, help="Skip the run that shows what rounding alone does.")
@options.study_options
@options.folder_options
@options.config_option
@options.token_options
@options.all_metrics_option
@options.gate_options
@options.detach_options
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
    detach: bool,
    key: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Say which quantization or model is the smallest to ship.

    It takes 100 tasks at a time, and stops when it knows. Here --cycles defaults to 2, and without
    TASKS the tasks are generated, at a difficulty that a pilot picks.
    """
    from driftloop import Client, DriftloopError
    from driftloop.messages import RunSweepRequest, SweepSummary
    from driftloop_server.cli import connection, detaching, output, report_files, run_output
    from driftloop_server.cli.flags import build_request, list_inputs, take_settings
    from driftloop_server.present.results import sweep as shown
    from driftloop_server.workspace import destinations
    from driftloop_server.workspace.resume_command import how_to_continue
    from driftloop_server.workspace.run_file import EXIT_STOPPED
    from driftloop_server.workspace.run_folder import PAGE, locking_folder
    from driftloop_server.workspace.sweep_folder import SweepFolder

    detaching.require_fitting_flags(server, detach=detach, key=key)
    quantizations = _parse_quantizations(quants, models)
    settings = take_settings(RunSweepRequest, flags, server)
    if not server:
        settings |= _choose_private_models(models, quantizations, describer, settings["adapters"])

    def name_models(request: RunSweepRequest, client: Client) -> None:
        served = [model.alias for model in client.get_info().models]
        if server:
            request.models.extend(_find_aliases(models, quantizations, served))
        else:
            request.models.extend(served[: len(quantizations or models)])
        if describer:
            request.study.options.describer = describer if server else served[-1]

    if detach:
        request = build_request(RunSweepRequest, _fill_in_generator(flags), settings)
        with connection.connected(server, settings) as client:
            name_models(request, client)
            detaching.start(client, request, key, as_json)
        return
    inputs = list_inputs(RunSweepRequest, flags)
    out = click.get_current_context().with_resource(locking_folder(out))
    gate = report_files.GateFiles("sweep", markdown, junit)
    outputs = [report_files.page_at(out / PAGE), *gate.destinations]
    destinations.claim(outputs, force=force, inputs=inputs)
    request = build_request(RunSweepRequest, _fill_in_generator(flags), settings)
    request.stream_progress = True
    summary = SweepSummary()

    def take_sweep_events(events: Iterable["Event"]) -> Iterator["Event"]:
        """Keeps the latest summary, and lets the events of the runs through."""
        for event in events:
            if event.HasField("sweep_progress"):
                summary.CopyFrom(event.sweep_progress.so_far)
                click.echo(shown.describe_progress(event.sweep_progress), err=True)
            elif event.HasField("sweep_summary"):
                summary.CopyFrom(event.sweep_summary)
            else:
                yield event

    with connection.connected(server, settings) as client:
        name_models(request, client)
        folder = SweepFolder(out, request.models, with_noise=not request.no_noise, force=force)
        with folder.held([*inputs, markdown, junit]):
            request.earlier_runs.extend(folder.pack_earlier_runs())
            if dry_run:
                run_output.show_estimate(client.estimate_sweep(request), as_json)
                return
            is_stopped = False
            try:
                with output.progress() as bars:
                    bars.add_task("Loading and checking each model", total=None)
                    stream = iter(client.run_sweep(request))
                    whole = chain([next(stream)], stream)
                for title, events in folder.split_looks(take_sweep_events(whole)):
                    is_stopped = run_output.follow(events, client, title=title).summary.stopped
            except (KeyboardInterrupt, DriftloopError):
                if summary.candidates and not as_json:
                    output.show([shown.answer(summary)], summary, as_json)
                raise

    if summary.candidates:
        document = shown.document(summary, all_metrics=all_metrics)
        gate.write(document)
        output.show(document, summary, as_json)
    click.echo(f"\nRun files: {out}", err=as_json)
    if len(judged := folder.list_judged_runs(summary)) > 1:
        runs = report_files.read_runs(list(judged), list(judged.values()))
        for run, name in zip(runs, judged.values(), strict=True):
            run.name = name  # the reader marks a run that was stopped
        report_files.write_page(runs, out / PAGE, summary)
        click.echo(f"Report: {out / PAGE}", err=as_json)
    if is_stopped or summary.stopped:
        limit = "--max-minutes" if summary.stopped else "--max-total-tokens"
        click.echo(f"Stopped at {limit}. {how_to_continue(out)}", err=True)
        if not summary.stopped:
            raise click.exceptions.Exit(EXIT_STOPPED)


def _fill_in_generator(flags: dict[str, Any]) -> dict[str, Any]:
    """Lets the generator's flags go without --generate, since a sweep generates by default."""
    from driftloop_server.stats.rule import MOST_TASKS

    of_generator = "difficulty", "operations", "form", "register", "split", "task_seed"
    has_source = flags["tasks"] or flags["suite"] or flags["generate"]
    if has_source or all(flags[name] is None for name in of_generator):
        return flags
    difficulty = flags["difficulty"] or (None if flags["operations"] else "auto")
    return flags | {"generate": MOST_TASKS, "difficulty": difficulty}


def _parse_quantizations(quants: str | None, models: tuple[str, ...]) -> list[str]:
    names = re.findall(r"[^,\s]+", quants or "")
    if quants is not None and len(models) > 1:
        raise click.UsageError("--quants goes with one --model")
    if len(models if quants is None else names) < 2:
        raise click.UsageError(
            "a sweep needs a baseline and a candidate, such as --quants F16,Q8_0,Q4_0, or --model "
            "given twice"
        )
    names = list(map(_spell_quantization, names))
    for name in names:
        if [each.upper() for each in names].count(name.upper()) > 1:
            raise click.UsageError(f"--quants has {name} twice")
    return names


def _spell_quantization(name: str) -> str:
    """Puts the type of the weights in capitals, and that of the KV cache in small letters."""
    if not (parts := re.fullmatch(r"(?i)(\w[\w.-]*)(\+kv:\w+)?", name)):
        raise click.UsageError(f"{name!r} is not the name of a quantization")
    weights = parts[1] if parts[1].endswith(".gguf") else parts[1].upper()
    return weights + (parts[2] or "").lower()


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
