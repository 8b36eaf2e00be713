"""Proxies on the way: one that clients are told to use, and one in front of the server."""

import base64
import os
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import anyio
import pytest
import trio
import trustme
from support.deployment import Deployment, free_port, until
from support.programs import require

from cheetah_core import ConfigError, Credential, Refused, Unreachable
from cheetah_sdk import AsyncClient, Client
from cheetah_transport_websocket import cheetah_register_transports

(TRANSPORT,) = cheetah_register_transports()
URL = "https://cheetah.test:8470"
PASSWORD = "hunter2+#/?@é"
AUTHORITY = trustme.CA()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server("--tls", config='allowed_hosts = ["cheetah.test"]')
        yield fleet


@pytest.fixture
def trusted(tmp_path, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "trusted.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))


@pytest.fixture
def proxy(fleet, monkeypatch):
    """It speaks only TLS, wants `PASSWORD` and leads every tunnel to the fleet's server."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    AUTHORITY.issue_cert("127.0.0.1").configure_cert(tls)
    proxy, login = SimpleNamespace(heads=[]), base64.b64encode(f"me:{PASSWORD}".encode())

    broken, port = (trio.BrokenResourceError, trio.ClosedResourceError), free_port()

    async def pump(source, sink):
        with suppress(*broken):
            async for data in source:
                await sink.send_all(data)
        await trio.aclose_forcefully(sink)

    async def tunnel(near):
        with suppress(*broken):
            proxy.heads.append(head := await near.receive_some())
            if login not in head:
                await near.send_all(b"HTTP/1.1 407 Who?\r\nContent-Length: 0\r\n\r\n")
                return
            far = await trio.open_tcp_stream("127.0.0.1", urlsplit(fleet.login.url).port)
            async with far, trio.open_nursery() as nursery:
                await near.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
                nursery.start_soon(pump, near, far)
                nursery.start_soon(pump, far, near)

    def use(password=PASSWORD, host="127.0.0.1"):
        monkeypatch.setenv("HTTPS_PROXY", f"https://me:{password}@{host}:{port}")

    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    proxy.use = use
    serve = partial(trio.serve_ssl_over_tcp, tunnel, port, tls, host="127.0.0.1", https_compatible=True)
    with anyio.from_thread.start_blocking_portal("trio") as portal:
        serving, _ = portal.start_task(serve)
        yield proxy
        serving.cancel()


def test_an_agent_and_callers_work_through_a_tls_proxy(fleet, proxy, trusted, tmp_path):
    proxy.use()
    join = Credential(URL, Credential.from_join_string(fleet.join_string()).token).to_join_string()
    agent = fleet.start_agent("a", "--join", join, "--allow", "plugin:console-fs", "--root", ".")
    (tmp_path / "sent").write_bytes(data := os.urandom(3_000_000))

    async def copy(name):
        async with AsyncClient(URL, fleet.login.token) as client:
            await client.upload("a", tmp_path / "sent", name)
            await client.download("a", name, tmp_path / name)

    for backend in ("asyncio", "trio"):
        anyio.run(copy, backend, backend=backend)
        assert (tmp_path / backend).read_bytes() == data
    assert {head.split()[1] for head in proxy.heads} == {b"cheetah.test:8470"}
    assert "hunter2" not in "".join(agent.log)


def every_path(token):
    """Each library's way to the server. With no pin, none needs another to go first."""
    credential = Credential(URL, token)

    async def agent(attempt):
        async with TRANSPORT.open_endpoint(credential) as endpoint:
            await attempt(endpoint)

    async def caller(attempt):
        async with AsyncClient(URL, token) as client:
            await attempt(client)

    yield lambda: anyio.run(TRANSPORT.enroll, credential, "b", backend="trio")
    for attempt in (lambda end: end.connect().__aenter__(), lambda end: end.download("0", "0", print)):
        yield lambda attempt=attempt: anyio.run(agent, attempt, backend="trio")
    for attempt in (AsyncClient.agents, lambda client: client.call("a", "ping")):
        for backend in ("asyncio", "trio"):
            yield lambda attempt=attempt, backend=backend: anyio.run(caller, attempt, backend=backend)


@pytest.mark.parametrize(
    ("fault", "cause"), [("authority", "verify failed"), ("name", "mismatch"), ("password", "407")]
)
def test_a_proxy_is_verified_and_no_error_shows_its_password(proxy, request, fault, cause):
    if fault != "authority":
        request.getfixturevalue("trusted")
    proxy.use(**{"name": {"host": "localhost"}, "password": {"password": "hunter2"}}.get(fault, {}))
    for attempt in every_path("token"):
        with pytest.raises(Unreachable, match=f"through the proxy .*{cause}") as raised:
            attempt()
        assert "hunter2" not in str(raised.value)
    assert any(proxy.heads) == (fault == "password")


@pytest.mark.parametrize("address", ["socks5://me:hunter2@127.0.0.1:1", "https://me:hunter2@127.0.0.1:99999"])
def test_a_proxy_that_cannot_be_used_is_not_quoted(monkeypatch, address):
    monkeypatch.setenv("https_proxy", address)
    monkeypatch.setenv("no_proxy", "")
    for attempt in every_path("token"):
        with pytest.raises(ConfigError, match="https_proxy must be") as raised:
            attempt()
        assert "hunter2" not in str(raised.value)


@pytest.fixture(params=["http", "https"])
def nginx(request, tmp_path, trusted):
    """It takes bodies of up to 1 MB, and hangs up as soon as it has refused one."""
    found = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    program, port = require(found, "nginx (Debian: apt install nginx-light)"), free_port()
    AUTHORITY.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pair.pem")
    folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid pid; events {{}}
        http {{
            access_log off; lingering_close off; {folders}
            ssl_certificate pair.pem; ssl_certificate_key pair.pem;
            server {{
                listen 127.0.0.1:{port} {"ssl" * (request.param == "https")};
                location / {{ proxy_pass http://127.0.0.1:{free_port()}; }}
            }}
        }}"""
    )

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([program, "-p", tmp_path, "-e", "log", "-c", tmp_path / "nginx.conf"]) as process:
        try:
            until(answers, "nginx")
            yield f"{request.param}://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.mark.parametrize("megabytes", [2, 200])
async def test_a_proxys_413_is_final_even_if_it_hangs_up_in_mid_upload(nginx, megabytes):
    async def read():
        return next(chunks, b"")

    async with TRANSPORT.open_endpoint(Credential(nginx, "token")) as endpoint:
        for _ in range(5):
            chunks = iter([bytes(1024 * 1024)] * megabytes)
            with pytest.raises(
                Refused, match=r"a proxy .* HTTP 413: the body is over its size limit"
            ) as raised:
                await endpoint.upload("0" * 24, read)
            assert raised.value.code == "too_large"


@pytest.mark.parametrize("nginx", ["http"], indirect=True)
def test_a_caller_is_told_of_a_proxys_413(nginx):
    with Client(nginx, "token") as client, pytest.raises(Refused, match="HTTP 413"):
        client.request("POST", "/v1/jobs", {"pad": "x" * 20_000_000})
