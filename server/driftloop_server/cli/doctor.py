"""Implements `driftloop doctor`."""

from dataclasses import asdict
from typing import Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option


@command(example="doctor --model model.gguf")
@option(
    "--model",
    metavar="M",
    help="Also check that this model's replies do not depend on batching. With --server, an alias.",
)
@options.client_options
@server_options.model_settings
@server_options.scoring_settings
@server_options.sandbox_settings
def doctor(model: str | None, server: str | None, as_json: bool, **settings: Any) -> None:
    """Test the sandbox, and a model's exactness. Exits with 1 unless all of it holds."""
    from driftloop.run_file import message_to_dict
    from driftloop_server.cli import connection, output
    from driftloop_server.present.results.doctor import document
    from driftloop_server.workspace.exactness import check_exactness

    if model is not None and not server:
        settings["models"] = [model]
    with connection.connected(server, settings) as client:
        sandbox, found = client.get_info().sandbox, None
        if model is not None and not sandbox.refusal:
            with output.progress() as progress:
                found = check_exactness(client, model if server else "", progress)
        info = client.get_info(languages=True)
    fields = message_to_dict(info)
    if found:
        fields["exactness"] = asdict(found)
    output.show(document(info, fields.get("exactness")), fields, as_json)
    raise click.exceptions.Exit(0 if sandbox.isolated and (not found or found.exact) else 1)
