"""Implements `driftloop try`."""

from pathlib import Path
from typing import Any

import click

from driftloop_server.cli import options, server_options
from driftloop_server.cli.help import command, option
from driftloop_server.core.settings import QUICK_START_MODEL


@command("try", example="try shop/prices.py::discount")
@click.argument("function", metavar="FILE.py::NAME")
@option("--text", metavar="TEXT", help="Judge this description, and not the model's.")
@option("--docstring", is_flag=True, help="Judge the function's docstring.")
@options.model_option
@options.masking_option
@options.sampling_options
@options.max_tokens_option
@options.client_options
@server_options.model_settings
@server_options.endpoint_settings
@server_options.sandbox_settings
def try_function(
    function: str, model: str | None, server: str | None, as_json: bool, **flags: Any
) -> None:
    """Say whether one function survives a round trip through text.

    Its tests are grown from its examples and type hints. Leave out ::NAME if the file has only one.
    """
    from driftloop.messages import MeasureRequest
    from driftloop_server.cli import connection, output
    from driftloop_server.cli.flags import build_request, take_settings
    from driftloop_server.present.results.measure import document
    from driftloop_server.workspace.own_tasks import read_with_imports

    settings = take_settings(MeasureRequest, flags, server)
    if server:
        flags["model"] = model
    else:
        settings["models"] = [model or QUICK_START_MODEL]
    file, _, name = function.partition("::")
    request = build_request(MeasureRequest, flags, settings)
    request.entry_point = name.replace("::", ".")
    request.MergeFrom(read_with_imports(Path(file)))
    with connection.connected(server, settings) as client, output.progress() as bars:
        bars.add_task("Measuring", total=None)
        found = client.measure(request)
    output.show(
        document(found, is_own_text=bool(request.text or request.docstring)), found, as_json
    )
    output.suggest("to measure all that the file has", "run", file, as_json=as_json)
