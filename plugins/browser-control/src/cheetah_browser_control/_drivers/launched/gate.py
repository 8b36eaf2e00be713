"""The launched browser's only way to the network: a SOCKS5 proxy on loopback that applies the origin policy.

The gate looks a host up itself and connects to the very address that it judged. So no DNS answer,
redirect, frame, worker or WebSocket gets a page to a private address that the owner has not named.
Chromium cannot log in to a SOCKS proxy, so the kernel is asked whose each connection is.
"""

from contextlib import suppress

import trio

from cheetah_core import Origins

from ..._origins import reachable
from .peer import is_own_user

_GREETING_S = 10
_CONNECT_S = 30
_STAGGER_S = 0.25
_CHUNK = 256 * 1024
_GRANTED, _REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))


async def serve_gate(origins: Origins, *, task_status: trio.TaskStatus[int]) -> None:
    """Reports its port."""

    async def handle(browser: trio.SocketStream) -> None:
        with suppress(OSError, ValueError, trio.BrokenResourceError, trio.TooSlowError):
            if not is_own_user(browser):
                return
            with trio.fail_after(_GREETING_S):
                host, port = await _read_request(browser)
            with trio.fail_after(_CONNECT_S):
                site = await _connect(await reachable(origins, host, port), port)
            if site is None:
                await browser.send_all(_REFUSED)
                return
            async with site:
                await browser.send_all(_GRANTED)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_relay, browser, site, nursery.cancel_scope)
                    nursery.start_soon(_relay, site, browser, nursery.cancel_scope)

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    task_status.started(listeners[0].socket.getsockname()[1])
    await trio.serve_listeners(handle, listeners)


async def _read_request(stream: trio.SocketStream) -> tuple[str, int]:
    async def read(count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := await stream.receive_some(count - len(data))):
                raise ValueError("the request is cut short")
            data += more
        return data

    await read((await read(2))[1])
    await stream.send_all(b"\5\0")
    # Chromium sends every host as a name, literal addresses too.
    if await read(4) != b"\5\1\0\3":
        raise ValueError("not a request to connect to a named host")
    host = await read((await read(1))[0])
    return host.decode("ascii").lower(), int.from_bytes(await read(2))


async def _connect(addresses: list[str], port: int) -> trio.SocketStream | None:
    """The first address to answer. Each gets a short head start, so that a dead route costs little."""
    streams: list[trio.SocketStream] = []

    async def attempt(address: str, failed: trio.Event) -> None:
        try:
            streams.append(await trio.open_tcp_stream(address, port))
            nursery.cancel_scope.cancel()
        except OSError:
            failed.set()

    try:
        async with trio.open_nursery() as nursery:
            for address in addresses:
                failed = trio.Event()
                nursery.start_soon(attempt, address, failed)
                with trio.move_on_after(_STAGGER_S):
                    await failed.wait()
        return streams.pop() if streams else None
    finally:
        for stream in streams:
            stream.socket.close()


async def _relay(source: trio.SocketStream, sink: trio.SocketStream, both: trio.CancelScope) -> None:
    with suppress(trio.BrokenResourceError):
        while data := await source.receive_some(_CHUNK):
            await sink.send_all(data)
    both.cancel()
