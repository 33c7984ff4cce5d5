"""driftloop serve"""

from typing import Any

import click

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
    help="A GGUF file, owner/repo:QUANT, or a safetensors folder. Repeat it for more models.",
)
@options.bound_setting
@options.model_settings
@options.scoring_settings
@options.sandbox_settings
def serve(listen: str, **settings: Any) -> None:
    """Run the gRPC service."""
    from driftloop_server.rpc import server

    host, _, port = listen.rpartition(":")
    if not (listen.startswith("unix:") or (host and port.isdecimal() and int(port) < 2**16)):
        raise click.BadParameter("write it as HOST:PORT or unix:PATH", param_hint="--listen")
    server.serve(Settings(**settings), listen)
