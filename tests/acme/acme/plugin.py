"""Wraps the asyncio half of websockets."""

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from cheetah_core import Params, action, hookimpl, open_asyncio

from . import __version__


class EchoParams(Params):
    text: str


async def echo_once(socket):
    await socket.send(await socket.recv())


@action(summary="Send text to a server of its own, and return the answer.")
async def acme_echo(ctx, params: EchoParams):
    async with open_asyncio() as loop, loop.enter(serve, echo_once, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with loop.enter(connect, url, proxy=None) as socket:
            await loop.run(socket.send, params.text)
            return {"text": await loop.run(socket.recv), "version": __version__}


@hookimpl
def cheetah_register_actions():
    return [acme_echo]
