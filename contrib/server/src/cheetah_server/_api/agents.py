"""Routes that agents use."""

from typing import Annotated

from fastapi import Header, Request
from pydantic import Field
from starlette.responses import Response

from cheetah_core.protocol import AGENT_NAME, Blob, Model

from .requests import Name, TheHolder, ThisNode, new_router
from .responses import answers, blob_response, json_response

router = new_router("agents")


class Enrolment(Model):
    name: Annotated[str, Field(pattern=AGENT_NAME, description="The new agent's. No other may have it.")]


@router.post("/v1/enroll", status_code=201)
@answers("Enrolled")
async def enroll(
    node: ThisNode,
    join: TheHolder,
    enrolment: Enrolment,
    idempotency_key: Annotated[
        str | None, Header(min_length=32, max_length=256, description="A random secret.")
    ] = None,
) -> Response:
    """Exchange a join string's token for the agent's own `token`. A secret `Idempotency-Key` lets it be repeated."""
    token = await node.agents.enroll(enrolment.name, join=join, attempt=idempotency_key)
    return json_response({"token": token}, 201)


@router.post("/v1/agent/commands/{id}/blobs", status_code=201)
@answers("Blob", takes_bytes=True)
async def put_result_blob(node: ThisNode, agent: TheHolder, id: Name, request: Request) -> Blob:
    """Store the body as a blob of one of the agent's unfinished commands."""
    await node.commands.require_with_agent(agent, id)
    return await node.blobs.put(("command", id), request.stream())


@router.get("/v1/agent/commands/{id}/blobs/{sha256}")
@answers("bytes")
async def get_input_blob(node: ThisNode, agent: TheHolder, id: Name, sha256: Name) -> Response:
    """A blob that came with one of the agent's unfinished commands."""
    await node.commands.require_with_agent(agent, id)
    return await blob_response(node, await node.blobs.find(("command", id), sha256))
