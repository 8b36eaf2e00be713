"""Each WebSocket's path, and what serves it. The gate has already said who is asking."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams
from starlette.routing import Router, WebSocketRoute
from starlette.types import Receive, Scope, Send

from cheetah_core.protocol import CheetahError, M, Refused, validate
from cheetah_core.protocol.streams import pack, refusal

from .._delivery.wire import Closed
from .._node import Node
from .._streams.ends import first_of
from .asgi import AsgiSocket
from .callers import Conversation

_POLICY_VIOLATION = 1008


@dataclass(frozen=True)
class _Endpoint:
    serve: Callable[[Node, Scope, AsgiSocket], Awaitable[None]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (socket := AsgiSocket(receive, send)).accept()
        await self.serve(scope["state"]["node"], scope, socket)
        await socket.close()


class _CallersQuery(BaseModel):
    drive: bool = False


class _NodesQuery(BaseModel):
    role: Literal["agent", "driver", "follower"]
    agent: str = ""
    offset: int = Field(default=0, ge=0)
    wait: bool = True
    since: int = 0


def _query(model: type[M], scope: Scope) -> M:
    return validate(model, dict(QueryParams(scope["query_string"])))


async def _agent(node: Node, scope: Scope, socket: AsgiSocket) -> None:
    await node.handshake.serve(scope["state"]["identity"], socket)


async def _caller(node: Node, scope: Scope, socket: AsgiSocket) -> None:
    with node.metrics.counting_caller():
        reason = await Conversation(node, scope["state"]["identity"], socket).serve()
    if reason:
        await socket.close(_POLICY_VIOLATION, reason)


async def _callers_streams(node: Node, scope: Scope, socket: AsgiSocket) -> None:
    caller, command_id = scope["state"]["identity"], scope["path_params"]["id"]
    with suppress(CheetahError, Closed):
        try:
            drives = _query(_CallersQuery, scope).drive
            if not command_id.isprintable():
                raise Refused("not_found", "there is no such command")
            # Its params may be large, and the connection long.
            row = {**await node.commands.get(caller, command_id), "params": None, "sealed": None}
        except Refused as error:
            await socket.send(refusal(error))
        else:
            await node.stream_callers.serve(caller, row, socket, drives=drives)


async def _nodes_streams(node: Node, scope: Scope, socket: AsgiSocket) -> None:
    """The node that dials has checked whoever it speaks for."""
    command_id = scope["path_params"]["id"]

    async def send_output(asked: _NodesQuery) -> None:
        batches = node.following.read(command_id, asked.offset, wait=asked.wait, relayed=True)
        async with aclosing(batches):
            async for batch in batches:
                if batch.pieces:
                    await socket.send(pack(batch.pieces))

    with suppress(CheetahError, Closed):
        asked = _query(_NodesQuery, scope)
        if asked.role == "agent":
            await node.hubs.serve_agent({"id": asked.agent}, command_id, socket, relayed=True)
        elif asked.role == "follower":
            await first_of(send_output(asked), socket.receive())
        else:
            try:
                await node.hubs.serve_driver(command_id, socket, asked.since, relayed=True)
            except Refused as error:
                await socket.send(refusal(error))


router = Router(
    [
        WebSocketRoute("/v1/ws", _Endpoint(_caller)),
        WebSocketRoute("/v1/agent/connect", _Endpoint(_agent)),
        WebSocketRoute("/v1/commands/{id}/streams", _Endpoint(_callers_streams)),
        WebSocketRoute("/v1/node/streams/{id}", _Endpoint(_nodes_streams)),
    ],
    redirect_slashes=False,
)
