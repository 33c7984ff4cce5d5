"""Implements `driftloop run`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options
from driftloop_server.cli.options import COUNT


@click.command()
@options.task_options
@options.model_option
@click.option("--describer", metavar="M", help="Another model, to write the texts.")
@click.option(
    "--controls", is_flag=True, help="Run the full experiment: questions and control chains."
)
@click.option(
    "--questions", is_flag=True, help="Ask the verdict's questions, without the control chains."
)
@click.option(
    "--start",
    type=click.Choice(["text", "code", "both"]),
    default="both",
    show_default=True,
    help="What each chain starts from.",
)
@click.option("--cycles", type=COUNT, metavar="N", help="Round trips in a chain.  [default: 3]")
@click.option("--repeats", type=COUNT, metavar="N", help="Sampled chains for each task and start.")
@options.sampling_options
@click.option("--max-tokens", type=COUNT, metavar="N", help="The longest reply.  [default: 512]")
@click.option(
    "--masking",
    type=click.Choice(["functions", "all", "none"]),
    default="functions",
    show_default=True,
    help="Hide comments and function names from the model, variables too, or nothing.",
)
@click.option(
    "--prompts", type=options.INPUT_FILE, metavar="FILE.toml", help="Replace some of the prompts."
)
@options.entailment_option
@options.run_file_options
@options.cost_options
@options.all_metrics_option
@options.client_options
@options.model_settings
@options.endpoint_settings
@options.scoring_settings
@options.sandbox_settings
def run(
    model: str | None,
    describer: str | None,
    controls: bool,
    questions: bool,
    start: str,
    cycles: int | None,
    repeats: int | None,
    masking: str,
    prompts: Path | None,
    no_cache: bool,
    out: Path | None,
    force: bool,
    resume: Path | None,
    max_total_tokens: int | None,
    dry_run: bool,
    entailment: bool,
    all_metrics: bool,
    server: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run a drift study on TASKS, or on the built-in suite."""
    from driftloop import messages
    from driftloop_server.cli import connection, cost_view, output, study_view, task_flags
    from driftloop_server.cli.prompt_file import prompts_in
    from driftloop_server.cli.run_file import RunFile

    output.refuse_to_replace(filter(None, [settings["tasks"], prompts]), [out or resume])
    request = messages.RunStudyRequest(
        task_set=task_flags.task_set(settings),
        starts=[] if start == "both" else [messages.Modality.Value(f"MODALITY_{start.upper()}")],
        repeats=repeats,
        controls=controls,
        questions=questions,
        max_total_tokens=max_total_tokens,
        options=messages.Options(
            cycles=cycles,
            masking=messages.Masking.Value(f"MASKING_{masking.upper()}"),
            no_cache=no_cache,
            prompts=prompts_in(prompts) if prompts else None,
            entailment=entailment,
            sampling=connection.sampling(settings),
        ),
    )
    request.options.model, parallel = connection.choose_model(server, model, settings)
    if parallel:
        request.parallel = parallel
    if server:
        request.options.describer = describer or ""
    elif describer and describer not in settings["models"]:
        settings["models"].append(describer)

    run_file = RunFile(None if dry_run else out, force, resume)
    with run_file, connection.connected(server, settings) as client:
        if describer and not server:
            request.options.describer = client.get_info().models[-1].alias
        request.MergeFrom(messages.RunStudyRequest(resume=run_file.earlier()))
        if dry_run:
            return cost_view.show_estimate(client.estimate_study(request), as_json)
        events = run_file.recording(client.run_study(request))
        started, summary = study_view.follow(events, has_pilot=request.task_set.generate.pilot)
    cost_view.exit_if_stopped(summary, run_file, as_json)
    return study_view.conclude(started, summary, run_file, as_json, all_metrics)
