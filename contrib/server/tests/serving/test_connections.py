"""What a stranger's connection may cost."""

import re
import socket
import ssl
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.deployment import PATIENCE_S, Deployment

from cheetah_core.protocol import decode

HASTY = """
from cheetah_server._serving import http as _http
_http.HEAD_S = _http._BODY_S = 1.5
from cheetah_core.cli import main
main()
"""
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture(scope="module", params=[[], ["--tls"]], ids=["plain", "tls"])
def fleet(request, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        server = fleet.start_server(*request.param, program=(sys.executable, "-c", HASTY))
        yield fleet
        assert "Traceback" not in "".join(server.log)


@pytest.fixture
def dial(fleet):
    def dial(*, handshake=True):
        url = urlsplit(fleet.login.url)
        link = stack.enter_context(socket.create_connection((url.hostname, url.port), PATIENCE_S))
        if url.scheme == "https" and handshake:
            trust = ssl.create_default_context(cafile=fleet.home / "server" / "ca.pem")
            link = stack.enter_context(trust.wrap_socket(link, server_hostname="localhost"))
        return link

    with ExitStack() as stack:
        yield dial


def upload(token, framing=b"Content-Length: 1000000"):
    return b"POST /v1/blobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n" % (
        token.encode(),
        framing,
    )


def until_closed(link):
    answer = b""
    with suppress(ConnectionError, ssl.SSLError):
        while data := link.recv(65536):
            answer += data
    return answer


def test_a_huge_header_line_or_trailer_is_refused_at_once(fleet, dial):
    def peak_kb():
        return int(
            re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{fleet.servers[0].process.pid}/status").read_text())[1]
        )

    before = peak_kb()
    chunked = upload(fleet.login.token, b"Transfer-Encoding: chunked")
    for start, filler in (
        (HEALTH + b"X: ", b"x"),
        (HEALTH, b"X: x\r\n"),
        (b"GET /", b"x"),
        (chunked + b"0\r\nX: ", b"x"),
    ):
        link = dial()
        with suppress(ConnectionError, ssl.SSLError):
            link.sendall(start + filler * (64_000_000 // len(filler)))
        assert until_closed(link).startswith(b"HTTP/1.1 431 ")
    assert peak_kb() - before < 20_000


def test_the_limit_on_a_head_is_exact_and_named(dial):
    def answer(size):
        (link := dial()).sendall((HEALTH + b"Connection: close\r\nX: ").ljust(size - 4, b"x") + b"\r\n\r\n")
        return decode(until_closed(link).partition(b"\r\n\r\n")[2])

    assert answer(65536)["status"] == "ok"
    assert "64 KiB" in answer(65537)["error"]["message"]


def test_silence_and_trickles_are_closed_and_honest_waits_are_not(fleet, dial):
    token = fleet.login.token
    silent = [dial(handshake=False), dial()]
    (stalled := dial()).sendall(upload(token) + b"x" * 5000)
    (steady := dial()).sendall(upload(token, b"Connection: close\r\nContent-Length: 40960"))
    (upgraded := dial()).sendall(
        b"GET /v1/ws HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\nConnection: Upgrade\r\n"
        b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s==\r\n\r\n"
        % (token.encode(), b"A" * 22)
    )
    assert upgraded.recv(65536).startswith(b"HTTP/1.1 101 ")
    trickles = {}
    for start, drop in (
        (HEALTH + b"X: ", b"x"),
        (HEALTH + b"\r\n", b"\r\n"),
        (upload(token), b"x"),
        (upload("wrong"), b"x" * 2000),
    ):
        (link := dial()).sendall(start)
        trickles[link] = drop

    for _ in range(40):
        steady.sendall(bytes(1024))
        for link, drop in list(trickles.items()):
            try:
                link.sendall(drop)
            except OSError:
                del trickles[link]
        time.sleep(0.1)  # The pace of the trickle.

    assert not trickles
    assert [until_closed(link) for link in silent] == [b"", b""]
    assert b"request_timeout" in until_closed(stalled)
    assert until_closed(steady).startswith(b"HTTP/1.1 201 ")
    upgraded.sendall(b"\x89\x80mask")  # A ping.
    assert upgraded.recv(2) == b"\x8a\x00"
