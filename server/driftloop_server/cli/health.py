"""Implements `driftloop health`."""

from typing import Any

import click

from driftloop_server.cli.help import command, option

_TIMEOUT_SECONDS = 5


@command(example="health --server 127.0.0.1:50051")
@option(
    "--server",
    default="127.0.0.1:50051",
    show_default=True,
    metavar="HOST:PORT",
    envvar=["DRIFTLOOP_SERVER", "DRIFTLOOP_LISTEN"],
    help="Or unix:PATH.",
)
def health(server: str) -> None:
    """Exit with 0 if the server is ready. For a container's probes."""
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from driftloop.access import Access, open_channel
    from driftloop_server.cli.connection import reading_access

    with reading_access():
        channel = open_channel(server, Access.from_environment())
    with channel:
        try:
            stub: Any = health_pb2_grpc.HealthStub(channel)
            answer = stub.Check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError:
            raise click.ClickException(f"no answer from the server at {server}") from None
    if answer.status != health_pb2.HealthCheckResponse.SERVING:
        raise click.ClickException(
            f"the server at {server} is loading or stopping, or has lost a model"
        )
    click.echo("SERVING")
