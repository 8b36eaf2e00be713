"""Real HTTP, HTTPS and proxy servers on loopback, and an agent that may reach them."""

import os
import ssl
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import pytest
import trio
import trustme

import cheetah_console_download
from cheetah_core.testing import open_harness


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    connection: trio.abc.Stream


class Site:
    """Answers each path from ``routes``: with bytes, or with a function that writes to the stream."""

    def __init__(self, tls):
        self.tls = tls
        self.routes, self.requests = {}, []
        self.hung_up = trio.Event()

    def add(self, path, body=b"", *, status=200, **headers):
        head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
        return self.raw(
            path, f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n{head}\r\n".encode() + body
        )

    def redirect(self, path, location, status=302):
        return self.add(path, status=status, location=location)

    def raw(self, path, answer):
        self.routes[path] = answer
        return self.origin + path

    def then_close(self, path, data):
        return self.raw(path, lambda stream: stream.send_all(data))

    def then_stall(self, path, data):
        async def answer(stream):
            await stream.send_all(data)
            with suppress(trio.BrokenResourceError):
                await stream.receive_some()
            self.hung_up.set()

        return self.raw(path, answer)

    def tunnel(self, authority, site):
        """As a proxy: CONNECT to ``authority`` leads to ``site``, whatever address it names."""

        async def answer(stream):
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            await site.serve(stream)

        self.routes[authority] = answer

    async def serve(self, stream):
        if self.tls:
            stream = trio.SSLStream(stream, self.tls, server_side=True, https_compatible=True)
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while True:
                head = b""
                while not head.endswith(b"\r\n\r\n"):
                    if not (chunk := await stream.receive_some()):
                        return
                    head += chunk
                line, *fields = head.decode().strip().split("\r\n")
                headers = {name.lower(): value for name, value in (field.split(": ", 1) for field in fields)}
                self.requests.append(request := Request(*line.split()[:2], headers, stream))
                answer = self.routes.get(request.target, b"HTTP/1.1 404 X\r\nContent-Length: 0\r\n\r\n")
                if callable(answer):
                    await answer(stream)
                    return
                await stream.send_all(answer)


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def authority():
    return trustme.CA()


@pytest.fixture(autouse=True)
def system_trust(authority, monkeypatch):
    with authority.cert_pem.tempfile() as path:
        monkeypatch.setenv("SSL_CERT_FILE", path)
        yield


@pytest.fixture
def serve(nursery, authority):
    async def start(host="127.0.0.1", *, certificate=None, issuer=authority):
        tls = None
        if certificate:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            issuer.issue_cert(certificate).configure_cert(tls)
        site = Site(tls)
        (listener,) = await nursery.start(partial(trio.serve_tcp, site.serve, 0, host="127.0.0.1"))
        site.port = listener.socket.getsockname()[1]
        site.origin = f"{'https' if tls else 'http'}://{host}:{site.port}"
        return site

    return start


@pytest.fixture
async def site(serve):
    return await serve()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "root" / "downloads"


@pytest.fixture
def saved(folder):
    """Everything in the folder, temporary files included."""
    return lambda: {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def agent(folder):
    async def loopback(host, port):
        return ["127.0.0.1"]

    @asynccontextmanager
    async def start(origins=("http://127.0.0.1:*",), resolver=loopback, **settings):
        folder.parent.mkdir(exist_ok=True)
        async with open_harness(
            plugins=[cheetah_console_download],
            settings={"console-download": settings},
            roots=[folder.parent],
            workdir=folder.parent,
            origins=origins,
            resolver=resolver,
        ) as harness:
            yield harness

    return start


@pytest.fixture
def download(agent):
    async def run(policy=None, **params):
        async with agent(**policy or {}) as harness:
            return await harness.run("download_files", params)

    return run
