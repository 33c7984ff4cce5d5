"""Implements `driftloop run`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options


@click.command()
@options.task_options
@options.model_option
@options.study_options
@options.run_file_options
@options.cost_options
@options.all_metrics_option
@options.client_options
@server_options.model_settings
@server_options.endpoint_settings
@server_options.scoring_settings
@server_options.sandbox_settings
def run(
    model: str | None,
    describer: str | None,
    out: Path | None,
    force: bool,
    resume: Path | None,
    dry_run: bool,
    all_metrics: bool,
    server: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run a drift study on TASKS, or on the built-in suite."""
    from driftloop import messages
    from driftloop_server.cli import connection, run_file, study_flags

    inputs = [*settings["tasks"], settings["prompts"]]
    request = study_flags.request(settings)
    request.options.model, parallel = connection.choose_model(server, model, settings)
    if parallel:
        request.parallel = parallel
    if server:
        request.options.describer = describer or ""
    elif describer and describer not in settings["models"]:
        settings["models"].append(describer)

    with (
        run_file.opened(out, force=force, resume=resume, inputs=inputs) as writer,
        connection.connected(server, settings) as client,
    ):
        from driftloop_server.cli import run_output  # while the model's process starts

        if describer and not server:
            request.options.describer = client.get_info().models[-1].alias
        request.MergeFrom(messages.RunStudyRequest(resume=writer.earlier()))
        if dry_run:
            return run_output.show_estimate(client.estimate_study(request), as_json)
        events = writer.recording(client.run_study(request))
        followed = run_output.follow(events)
    return run_output.conclude_study(followed, writer, as_json, all_metrics)
