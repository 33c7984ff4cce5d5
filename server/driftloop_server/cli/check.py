"""Implements `driftloop check`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option

if TYPE_CHECKING:
    from driftloop import messages


@command(example="check tasks.jsonl --solutions samples.jsonl")
@options.task_options
@option(
    "--solutions",
    type=options.INPUT_FILE,
    metavar="FILE",
    help="Score these samples: task_id with completion or solution.",
)
@option("--verbatim", is_flag=True, help="Run samples as they are, without extracting code.")
@option(
    "-k",
    type=options.COUNT,
    multiple=True,
    metavar="K",
    help="Give pass@K. Repeat it for more.  [default: 1, 10, 100]",
)
@option(
    "--verdict-only",
    is_flag=True,
    help="With --json, stop each program at its first failure, as is done without it.",
)
@options.gate_options
@options.force_option
@options.client_options
@server_options.sandbox_settings
@server_options.cache_option
def check(
    markdown: Path | None,
    junit: Path | None,
    force: bool,
    server: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Run the reference solutions of TASKS, or the given ones.

    Programs that fail are results, so the exit code is 0 whenever the check itself ran.
    """
    from driftloop import messages
    from driftloop.run_file import message_to_dict
    from driftloop_server.cli import connection, output
    from driftloop_server.cli.flags import build_request, list_inputs, take_settings
    from driftloop_server.cli.report_files import GateFiles
    from driftloop_server.present.results.check import document as check_document
    from driftloop_server.workspace import destinations

    if (flags["verbatim"] or flags["k"]) and not flags["solutions"]:
        raise click.UsageError("--verbatim and -k go with --solutions")
    if not as_json:
        flags["verdict_only"] = True  # nothing else shows the outcome of each test
    kind, gate = messages.CheckRequest, GateFiles("check", markdown, junit)
    settings = take_settings(kind, flags, server)
    destinations.claim(gate.destinations, force=force, inputs=list_inputs(kind, flags))
    request = build_request(kind, flags, settings)
    with connection.connected(server, settings) as client:
        started, results, summary = _follow(client.check(request))
    document = check_document(results, summary, of_samples=request.HasField("solutions"))
    gate.write(document)
    fields = message_to_dict(summary)
    fields["results"] = list(map(message_to_dict, results))
    fields["sandbox"] = message_to_dict(started.sandbox)
    output.show(document, fields, as_json)
    for k in request.k:
        if f"pass_at_{k}" not in summary.metrics:
            click.echo(f"No pass@{k}: it needs {k} samples of every task.", err=True)


def _follow(
    events: Iterable["messages.CheckResponse"],
) -> tuple["messages.CheckStarted", list["messages.CheckResult"], "messages.CheckSummary"]:
    from driftloop import messages
    from driftloop_server.cli import output

    started, results, summary = messages.CheckStarted(), [], messages.CheckSummary()
    with output.progress() as progress:
        bar = progress.add_task("Programs run", total=None)
        for event in events:
            if event.HasField("started"):
                started = event.started
            elif event.HasField("result"):
                results.append(event.result)
            elif event.HasField("summary"):
                summary = event.summary
            progress.update(bar, total=started.count, completed=len(results))
    return started, results, summary
