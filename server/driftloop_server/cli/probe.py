"""Implements `driftloop probe`."""

from typing import Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option


@command(example="probe --probe transplant --model model.gguf")
@options.model_option
@option(
    "--limit",
    type=options.COUNT,
    metavar="N",
    help="Items, rounded up to groups of four.  [default: 200, or 120 operations to transplant]",
)
@option("--task-seed", type=options.SEED, metavar="N", help="For the items.  [default: 0]")
@options.operations_option
@option(
    "--probe",
    "probes",
    type=click.Choice(["answer", "matching", "features", "transplant"]),
    multiple=True,
    help="Repeat it. The transplant runs alone.  [default: the other three]",
)
@option("--every-layer", is_flag=True, help="Transplant after every layer, and not only 7.")
@options.run_file_options
@options.resume_option
@options.dry_run_option
@options.detach_options
@options.client_options
@server_options.model_settings
def probe(**flags: Any) -> None:
    """Say whether hidden states hold code as well as text."""
    from driftloop import Client, messages
    from driftloop_server.cli.experiment import conduct

    conduct(messages.RunProbeRequest, Client.run_probe, Client.estimate_probe, **flags)
