"""Routes that agents use."""

from contextlib import suppress
from typing import Annotated

import sqlalchemy as sa
from fastapi import Header, Request, WebSocket, WebSocketDisconnect
from pydantic import Field
from starlette.responses import Response

from cheetah_core.protocol import AGENT_NAME, Blob, Model, Refused

from .. import _agents, _moves
from .._handshake import serve_agent
from .._node import Node
from .._store.tables import Row, commands
from .common import Name, StarletteSocket, TheHolder, ThisNode, blob_response, json_response, new_router

router = new_router("agents")


class Enrolment(Model):
    name: Annotated[str, Field(pattern=AGENT_NAME)]


@router.post("/v1/enroll", status_code=201)
async def enroll(
    node: ThisNode,
    join: TheHolder,
    enrolment: Enrolment,
    idempotency_key: Annotated[str | None, Header(min_length=32, max_length=256)] = None,
) -> Response:
    """Exchange a join string's token for the agent's own `token`. A secret `Idempotency-Key` lets it be repeated."""
    token = await _agents.enroll(node, enrolment.name, join=join, attempt=idempotency_key)
    return json_response({"token": token}, 201)


@router.websocket("/v1/agent/connect")
async def connect(node: ThisNode, agent: TheHolder, websocket: WebSocket) -> None:
    await websocket.accept()
    await serve_agent(node, agent, StarletteSocket(websocket))
    with suppress(WebSocketDisconnect, RuntimeError):
        await websocket.close()


async def _require_own(node: Node, agent: Row, command_id: str) -> None:
    link = node.links.get(agent["id"])
    if link and command_id in link.courier.with_agent:
        return
    own = sa.select(commands.c.id).where(
        commands.c.id == command_id, commands.c.agent_id == agent["id"], _moves.WITH_AGENT
    )
    if not await node.database.select(own):
        raise Refused("not_found", f"this agent has no unfinished command {command_id}")


@router.post("/v1/agent/commands/{id}/blobs", status_code=201)
async def put_result_blob(node: ThisNode, agent: TheHolder, id: Name, request: Request) -> Blob:
    """Store the body as a blob of one of the agent's unfinished commands."""
    await _require_own(node, agent, id)
    return await node.blobs.put(("command", id), request.stream())


@router.get("/v1/agent/commands/{id}/blobs/{sha256}", response_class=Response)
async def get_input_blob(node: ThisNode, agent: TheHolder, id: Name, sha256: Name) -> Response:
    """A blob that came with one of the agent's unfinished commands."""
    await _require_own(node, agent, id)
    return await blob_response(node, await node.blobs.find(("command", id), sha256))
