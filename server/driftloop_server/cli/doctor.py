"""Implements `driftloop doctor`."""

from dataclasses import asdict
from typing import Any

import click

from driftloop_server.cli import options, server_options


@click.command()
@click.option(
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
    from driftloop_server.cli import connection, output
    from driftloop_server.cli.exactness import exactness_of
    from driftloop_server.experiments.wording import sandbox_of

    if model is not None and not server:
        settings["models"] = [model]
    with connection.connected(server, settings) as client:
        sandbox, found = client.get_info().sandbox, None
        if model is not None and not sandbox.refusal:
            found = exactness_of(client, model if server else "")
        info = client.get_info(languages=True)
    if as_json:
        output.print_json(output.dict_of(info) | ({"exactness": asdict(found)} if found else {}))
    else:
        click.echo(f"driftloop {info.version}")
        if sandbox.refusal:
            click.echo(f"Sandbox:   execution is refused: {sandbox.refusal}")
        else:
            state = "isolated" if sandbox.isolated else "NOT isolated"
            click.echo(f"Sandbox:   {state}, in {sandbox_of(sandbox)}")
            click.echo(f"Enforced:  {', '.join(sandbox.enforced)}")
            if sandbox.missing:
                click.echo(f"Missing:   {', '.join(sandbox.missing)}")
            if sandbox.kind != "wasm":
                version = sandbox.landlock_version
                landlock = f"version {version}" if version else "none"
                click.echo(f"Landlock:  {landlock}")
                click.echo(f"seccomp:   {'allow-list loaded' if sandbox.seccomp else 'none'}")
            click.echo(
                f"Limits:    {sandbox.cpu_seconds:g} s of CPU a test, {sandbox.memory_mib} MiB"
            )
            for each in info.languages:
                state = f"cannot run: {each.refusal}" if each.refusal else each.toolchain
                click.echo(f"Language:  {each.name} ({state})")
        for served in info.models:
            state = (
                f"{served.quantization}, {served.weights_sha256[:12]}, threads: {served.threads}"
            )
            state = f"an endpoint's {served.endpoint_model}" if served.endpoint_model else state
            click.echo(f"Model:     {served.alias} ({state if served.loaded else 'not loaded'})")
        click.echo(f"Encoder:   {info.encoder.name}")
        if found:
            click.echo(
                f"Exactness: {found.model} is {'exact' if found.exact else 'NOT exact'} here. "
                f"{found.equal_replies} of {found.replies} replies were the same alone and batched"
            )
        else:
            click.echo("Exactness: not checked. That takes --model and a working sandbox")
    raise click.exceptions.Exit(0 if sandbox.isolated and (not found or found.exact) else 1)
