"""The transport by itself. Its work against a real server is tested across packages."""

import hashlib
import socket
import ssl

import pytest
import trio
import trustme
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from support.deployment import free_port

from cheetah_core import Credential, Refused, Unreachable
from cheetah_core.testing import check_transports, open_harness
from cheetah_transport_websocket import cheetah_register_transports

(TRANSPORT,) = cheetah_register_transports()


async def _answering(nursery, status, body, tls=None):
    async def answer(stream):
        await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
        if tls:
            await stream.aclose()
            return
        await stream.send_eof()
        async for _ in stream:
            pass

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    address = f"127.0.0.1:{listener.socket.getsockname()[1]}"
    if tls:
        listener = trio.SSLListener(listener, tls, https_compatible=True)
    await nursery.start(trio.serve_listeners, answer, [listener])
    return (
        Credential(f"https://{address}", "token." + "0" * 64)
        if tls
        else Credential(f"http://{address}", "token")
    )


async def test_it_conforms(nursery):
    blobs = {}

    async def echo(websocket):
        await websocket.accept()
        async for frame in websocket.iter_bytes():
            await websocket.send_bytes(frame)

    async def put(request):
        data = await request.body()
        blobs[digest := hashlib.sha256(data).hexdigest()] = data
        return JSONResponse({"sha256": digest, "size": len(data)})

    async def get(request):
        missing = JSONResponse({"error": {"code": "not_found", "message": "no such blob"}}, 404)
        return Response(blobs[digest]) if (digest := request.path_params["sha256"]) in blobs else missing

    path = "/v1/agent/commands/{id}/blobs"
    routes = [
        WebSocketRoute("/v1/agent/connect", echo),
        Route(path, put, methods=["POST"]),
        Route(path + "/{sha256}", get),
    ]
    server = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        nursery.start_soon(trio.to_thread.run_sync, server.run, [listener.dup()])
        try:
            async with open_harness(plugins=["transport-websocket"]) as harness:
                offline = Credential(f"http://127.0.0.1:{free_port()}", "token")
                await check_transports(harness, echo=Credential(url, "token"), offline=offline)
        finally:
            server.should_exit = True


async def _every_failure(credential):
    async def nothing(*_):
        return b""

    async def connect():
        async with endpoint.connect():
            pass

    failures = []
    async with TRANSPORT.open_endpoint(credential) as endpoint:
        for attempt in (
            connect,
            lambda: TRANSPORT.enroll(credential, "a"),
            lambda: endpoint.upload("0" * 24, nothing),
            lambda: endpoint.download("0" * 24, "0" * 64, nothing),
        ):
            with pytest.raises((Refused, Unreachable)) as failure:
                await attempt()
            failures.append((failure.type, failure.value.code))
    return set(failures)


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (401, b'{"error": {"code": "unauthorized", "message": "revoked"}}', (Refused, "unauthorized")),
        (
            503,
            b'{"error": {"code": "database_unavailable", "message": "away"}}',
            (Unreachable, "database_unavailable"),
        ),
        (403, b"<h1>A proxy says no</h1>", (Unreachable, "unreachable")),
    ],
)
async def test_only_the_servers_own_refusal_is_final(nursery, status, body, expected):
    assert await _every_failure(await _answering(nursery, status, body)) == {expected}


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (200, b'{"ca": "not the CA"}', "wrong_server"),
        (401, b'{"error": {"code": "unauthorized", "message": "revoked"}}', "unauthorized"),
    ],
)
async def test_an_unverified_answer_is_never_final(nursery, status, body, code):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    assert await _every_failure(await _answering(nursery, status, body, tls)) == {(Unreachable, code)}


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_closed_port_is_unreachable(scheme):
    credential = Credential(f"{scheme}://127.0.0.1:{free_port()}", "token." + "0" * 64)
    assert await _every_failure(credential) == {(Unreachable, "unreachable")}
