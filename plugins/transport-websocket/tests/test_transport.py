"""The transport by itself. Its work against a real server is tested across packages."""

import pytest
import trio
from support.deployment import free_port

from cheetah_core import Credential, Refused, Unreachable
from cheetah_transport_websocket import cheetah_register_transports

(TRANSPORT,) = cheetah_register_transports()


async def _answering(nursery, status, body):
    async def answer(stream):
        await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))
        await stream.send_eof()
        async for _ in stream:
            pass

    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, answer, [listener])
    return Credential(f"http://127.0.0.1:{listener.socket.getsockname()[1]}", "token")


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


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_closed_port_is_unreachable(scheme):
    credential = Credential(f"{scheme}://127.0.0.1:{free_port()}", "token." + "0" * 64)
    assert await _every_failure(credential) == {(Unreachable, "unreachable")}
