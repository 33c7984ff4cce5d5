"""TLS, mutual TLS, the token, and where a server agrees to listen."""

import asyncio
import socket

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from driftloop import Access, AsyncClient, Client, UnauthenticatedError, UnavailableError
from driftloop import messages as m
from driftloop_server.core.errors import ListenError
from driftloop_server.core.settings import Listener
from driftloop_server.rpc import ports
from in_process import in_process
from processes import driftloop, error_from, json_from, spawned
from typescript import result_of

ONE_TASK = {"task_set": {"limit": 1}}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, ca = tmp_path_factory.mktemp("pem"), trustme.CA()
    blobs = {"ca": ca.cert_pem}
    for name, signer in {"server": ca, "client": ca, "unsigned": trustme.CA()}.items():
        issued = signer.issue_cert("127.0.0.1", "localhost")
        blobs |= {name: issued.cert_chain_pems[0], f"{name}.key": issued.private_key_pem}
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return {name: str(folder / name) for name in blobs}


@pytest.fixture(scope="module")
def guarded(pem):
    tls = {"tls_cert": pem["server"], "tls_key": pem["server.key"], "tls_client_ca": pem["ca"]}
    with in_process(token="secret", **tls) as server:
        yield server.address.replace("127.0.0.1", "localhost")  # Node.js wants a name


@pytest.fixture
def right(pem):
    files = {"ca": pem["ca"], "client_cert": pem["client"], "client_key": pem["client.key"]}
    return {"token": "secret", **files}


def test_each_client_gets_in_with_a_certificate_and_the_token(guarded, right):
    async def asynchronous():
        async with AsyncClient(guarded, access=Access(**right)) as client:
            *_, last = [each async for each in client.check(m.CheckRequest(**ONE_TASK))]
            return last.summary.passed_count, len(await client.list_tasks(listing))

    listing = m.ListTasksRequest(**ONE_TASK)
    with Client(guarded, access=Access(**right)) as client:
        assert (len(client.list_tasks(listing)), client.get_info().sandbox.isolated) == (1, True)
    assert asyncio.run(asynchronous()) == (1, 1)
    access = right | {"clientCert": right["client_cert"], "clientKey": right["client_key"]}
    body = "return (await client.getInfo()).sandbox.isolated"
    assert result_of(guarded, body, access=access) is True
    assert result_of(guarded, body, access=access | {"token": "x"})["code"] == "UNAUTHENTICATED"


def test_commands_take_their_access_from_the_environment(guarded, right):
    env = {f"DRIFTLOOP_{name.upper()}": value for name, value in right.items()}
    assert json_from("check", "--limit=1", "--server", guarded, env=env)["passed_count"] == 1
    assert "loading" in error_from("health", "--server", guarded, env=env)
    assert "absent" in error_from(
        "check", "--server", guarded, env=env | {"DRIFTLOOP_CA": "absent"}
    )


@pytest.mark.parametrize("token", ["", "secre", "secret2", "SECRET"])
def test_a_wrong_token_is_refused(guarded, right, token):
    with Client(guarded, access=Access(**right | {"token": token})) as client:
        for call in (client.get_info, lambda: next(client.drive_study(m.RunStudyRequest(), print))):
            with pytest.raises(UnauthenticatedError):
                call()


def test_a_caller_without_a_signed_certificate_never_connects(guarded, pem):
    unsigned = {"client_cert": pem["unsigned"], "client_key": pem["unsigned.key"]}
    for files in ({}, {"ca": pem["ca"]}, {"ca": pem["ca"], **unsigned}):
        access = Access(token="secret", **files)
        with Client(guarded, access=access) as client, pytest.raises(UnavailableError):
            client.get_info()


def test_tls_alone_asks_nothing_of_the_caller(pem):
    with (
        in_process(tls_cert=pem["server"], tls_key=pem["server.key"]) as server,
        Client(server.address, access=Access(ca=pem["ca"])) as client,
    ):
        assert client.get_info().version


def test_health_needs_no_token_and_reflection_does():
    with in_process(token="secret") as server, grpc.insecure_channel(server.address) as channel:
        assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        with pytest.raises(grpc.RpcError) as raised:
            ProtoReflectionDescriptorDatabase(channel).get_services()
    assert raised.value.code() is grpc.StatusCode.UNAUTHENTICATED


class Unbound:
    """Stands in for gRPC, so that no test listens beyond loopback."""

    def add_insecure_port(self, *_):
        return 1

    add_secure_port = add_insecure_port


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1"])
def test_beyond_loopback_takes_a_token_tls_or_the_flag(host, pem):
    with pytest.raises(ListenError, match="--insecure"):
        ports.bind(Unbound(), Listener(listen=f"{host}:0"))
    tls = {"tls_cert": pem["server"], "tls_key": pem["server.key"]}
    for allowed in ({"token": "t"}, {"insecure": True}, tls):
        assert ports.bind(Unbound(), Listener(listen=f"{host}:0", **allowed)) == f"{host}:1"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tls_client_ca": "ca"}, "needs both"),
        ({"tls_cert": "server", "tls_key": "client.key"}, "a PEM certificate and its key"),
        (
            {"tls_cert": "server", "tls_key": "server.key", "tls_client_ca": "client.key"},
            "must hold",
        ),
    ],
)
def test_bad_tls_files_are_named(pem, files, message):
    with pytest.raises(ListenError, match=message):
        ports.bind(Unbound(), Listener(**{flag: pem[name] for flag, name in files.items()}))


def test_an_empty_token_is_not_taken_for_none():
    finished = driftloop("serve", env={"DRIFTLOOP_TOKEN": " "})
    assert (finished.returncode, "not empty" in finished.stderr) == (2, True)


def test_a_second_server_takes_neither_a_socket_nor_half_of_localhost(tmp_path):
    with in_process(listen=f"unix:{tmp_path}/s") as first, Client(first.address) as client:
        with pytest.raises(ListenError, match="another server has it"):
            ports.bind(Unbound(), Listener(listen=first.address))
        assert client.get_info().version
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ListenError, match="in use"),
    ):
        ports.bind(Unbound(), Listener(listen=f"localhost:{taken.getsockname()[1]}"))


def test_a_proxy_is_not_used_for_loopback(server):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = {"grpc_proxy": f"http://127.0.0.1:{refusing.getsockname()[1]}"}
        env = proxy | {"no_grpc_proxy": "", "no_proxy": ""}
        assert "loading" in error_from("health", "--server", server.address, env=env, run=spawned)
