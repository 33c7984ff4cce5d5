"""driftloop serve"""

from typing import Any

import click
from click.core import ParameterSource

from driftloop_server.cli import options
from driftloop_server.settings import QUICK_START_MODEL, Settings


@click.command()
@click.option(
    "--listen",
    default="127.0.0.1:50051",
    show_default=True,
    metavar="HOST:PORT",
    envvar="DRIFTLOOP_LISTEN",
    help="Where to listen. Port 0 picks a free one, and unix:PATH is a socket.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    default=[QUICK_START_MODEL],
    show_default=True,
    metavar="[ALIAS=]SOURCE",
    envvar="DRIFTLOOP_MODELS",
    help="A GGUF file, owner/repo:QUANT, a safetensors folder, or an OpenAI-compatible URL#NAME. "
    "Repeat it for more models.",
)
@click.option(
    "--no-model",
    is_flag=True,
    envvar="DRIFTLOOP_NO_MODEL",
    help="Serve none, for callers that bring their own.",
)
@click.option(
    "--ray",
    metavar="ADDRESS",
    envvar="DRIFTLOOP_RAY",
    help="Run the models on this Ray cluster, with a worker for each GPU or each --threads cores.",
)
@click.option(
    "--fetch-only",
    is_flag=True,
    envvar="DRIFTLOOP_FETCH_ONLY",
    help="Download and convert what serving needs, and exit. It can then serve offline.",
)
@options.server_settings
@options.model_settings
@options.scoring_settings
@options.sandbox_settings
def serve(listen: str, no_model: bool, fetch_only: bool, **settings: Any) -> None:
    """Run the gRPC service."""
    from driftloop_server.rpc import server

    host, _, port = listen.rpartition(":")
    if not (listen.startswith("unix:") or (host and port.isdecimal() and int(port) < 2**16)):
        raise click.BadParameter("write it as HOST:PORT or unix:PATH", param_hint="--listen")
    if no_model:
        if (
            click.get_current_context().get_parameter_source("models")
            is not ParameterSource.DEFAULT
        ):
            raise click.UsageError("give only one of --model and --no-model")
        settings["models"] = ()
    if fetch_only:
        server.fetch(Settings(**settings))
    server.serve(Settings(**settings), listen)
