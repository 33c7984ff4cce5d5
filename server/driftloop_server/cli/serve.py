"""Implements `driftloop serve`."""

import os
from dataclasses import fields
from typing import Any

import click

from driftloop_server.cli import server_options
from driftloop_server.cli.help import command, option
from driftloop_server.core.settings import QUICK_START_MODEL, Listener, Settings
from driftloop_server.workspace.given_flags import is_given


@command(example="serve --model model.gguf --http-listen 127.0.0.1:8080")
@option(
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
@option(
    "--no-model",
    is_flag=True,
    envvar="DRIFTLOOP_NO_MODEL",
    help="Serve none, for callers that bring their own.",
)
@option(
    "--ray",
    metavar="ADDRESS",
    envvar="DRIFTLOOP_RAY",
    help="Run the models on this Ray cluster, with a worker for each GPU or each --threads cores.",
)
@option(
    "--fetch-only",
    is_flag=True,
    envvar="DRIFTLOOP_FETCH_ONLY",
    help="Download and convert what serving needs, and exit. It can then serve offline.",
)
@server_options.listener_settings
@server_options.server_settings
@server_options.model_settings
@server_options.endpoint_settings
@server_options.scoring_settings
@server_options.sandbox_settings
def serve(no_model: bool, fetch_only: bool, **settings: Any) -> None:
    """Run the service.

    If DRIFTLOOP_TOKEN is set, callers must send it as a bearer token. It has no flag, since other
    users of a machine can read a command line.
    """
    from driftloop_server.rpc import server

    settings["token"] = _token()
    listener = Listener(**{field.name: settings.pop(field.name) for field in fields(Listener)})
    if not (listener.listen.startswith("unix:") or _has_port(listener.listen)):
        raise click.BadParameter("write it as HOST:PORT or unix:PATH", param_hint="--listen")
    others = {"--metrics-listen": listener.metrics_listen, "--http-listen": listener.http_listen}
    for flag, address in others.items():
        if address and not _has_port(address):
            raise click.BadParameter("write it as HOST:PORT", param_hint=flag)
    if no_model:
        if is_given("models"):
            raise click.UsageError("give only one of --model and --no-model")
        settings["models"] = ()
    if fetch_only:
        server.fetch(Settings(**settings))
    server.serve(Settings(**settings), listener)


def _token() -> str:
    if (given := os.environ.pop("DRIFTLOOP_TOKEN", None)) is None:
        return ""
    # An empty one is most likely a secret that failed to arrive.
    if not ((token := given.strip()) and token.isascii() and token.isprintable()):
        raise click.UsageError("DRIFTLOOP_TOKEN is set, so it must be printable ASCII, not empty")
    return token


def _has_port(address: str) -> bool:
    host, _, port = address.rpartition(":")
    return bool(host) and port.isdecimal() and int(port) < 2**16
