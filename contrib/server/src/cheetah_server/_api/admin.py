"""Routes for the server itself, its agents, its tokens and its parsers."""

import asyncio
from dataclasses import asdict
from typing import Annotated

import prometheus_client as prometheus
from fastapi import Query, Request
from pydantic import Field
from starlette.responses import Response

from cheetah_core.protocol import AGENT_NAME, Model, Refused

from .._access.limits import slip_in
from .._access.tokens import JoinRequest, TokenRequest
from .._access.trail import AuditQuery, page_of_audit
from .._commands.parsers import NewParser
from .._selector import LabelKey, LabelValue, SelectorText, parse_selector
from .openapi.actions import for_agent
from .paging import ListCursor, ListLimit, page_of
from .requests import Name, TheCaller, ThisNode, new_router
from .responses import answers, json_response

router = new_router("administration")


class Chosen(Model):
    on: SelectorText = Field(description="A selector for the agents.")


class LabelChanges(Model):
    labels: dict[LabelKey, LabelValue | None] = Field(description="Null removes a label.")


class NewName(Model):
    name: str = Field(pattern=AGENT_NAME, description="No other agent may have it.")
    force: bool = Field(default=False, description="Also if other scopes or approval rules would then match.")


@router.get("/healthz")
@answers("Health")
async def health(node: ThisNode) -> Response:
    """Liveness. It needs no token, and carries the server's own CA for clients to check against their pin."""
    return json_response({"status": "ok", **({"ca": node.authority.pem} if node.authority else {})})


@router.get("/metrics")
@answers("text")
async def metrics(node: ThisNode, caller: TheCaller) -> Response:
    """This node's metrics, for Prometheus."""
    caller.require("viewer", "reading metrics", unscoped=True)
    return Response(prometheus.generate_latest(node.metrics), media_type=prometheus.CONTENT_TYPE_LATEST)


@router.get("/v1/whoami")
@answers("Identity")
async def whoami(caller: TheCaller) -> Response:
    """The token's name, role and scope."""
    return json_response(asdict(caller))


@router.get("/v1/agents")
@answers("AgentPage")
async def list_agents(
    node: ThisNode,
    caller: TheCaller,
    on: Annotated[SelectorText | None, Query(description="A selector.")] = None,
    limit: ListLimit = None,
    cursor: ListCursor = None,
) -> Response:
    """`agents`, by name. Those with the same `description` have the same actions."""
    found, cursor = page_of(await node.agents.select(caller, on, with_targets=True), ("name",), limit, cursor)
    return json_response(
        {"agents": [await node.agents.view(agent) for agent in found], "next_cursor": cursor}
    )


@router.get("/v1/agents/{name}")
@answers("DescribedAgent")
async def get_agent(node: ThisNode, caller: TheCaller, name: Name) -> Response:
    """One agent, with the descriptors of its `actions`."""
    return json_response(await node.agents.described(caller, name))


@router.get("/v1/agents/{name}/openapi.json")
@answers("Object")
async def get_agent_openapi(node: ThisNode, caller: TheCaller, name: Name, request: Request) -> Response:
    """`/openapi.json`, with the params and the payload of each of the agent's actions typed."""
    actions = (await node.agents.descriptions.of(await node.agents.get(caller, name)))["actions"]
    return json_response(await asyncio.to_thread(for_agent, request.app.openapi(), name, actions.values()))


@router.patch("/v1/agents/{name}")
@answers("AgentLabels")
async def label_agent(node: ThisNode, caller: TheCaller, name: Name, changes: LabelChanges) -> Response:
    """Set or remove labels, and return them all."""
    caller.require("admin", "editing labels")
    return json_response({"labels": await node.agents.relabel(caller, name, changes.labels)})


@router.post("/v1/agents/resume")
@answers("ResumedAgents")
async def resume_agents(node: ThisNode, caller: TheCaller, which: Chosen) -> Response:
    """Let `agents` that a restore has suspended take commands again."""
    caller.require("admin", "resuming agents")
    return json_response({"agents": await node.agents.resume(caller, which.on)})


@router.post("/v1/agents/{name}/rename")
@answers("RenamedAgent")
async def rename_agent(node: ThisNode, caller: TheCaller, name: Name, new: NewName) -> Response:
    """Give the agent another name. It stays connected, and its history follows."""
    changes = await node.identities.rename(caller, name, new.name, force=new.force)
    return json_response({"name": new.name, "changes": changes})


@router.post("/v1/agents/{name}/rotate")
@answers("Rotation")
async def rotate_agent(node: ThisNode, caller: TheCaller, name: Name) -> Response:
    """Have the agent replace its credential, now or when it next connects. The old one then stops working."""
    return json_response({"rotated": await node.identities.rotate(caller, name)})


@router.delete("/v1/agents/{name}", status_code=204)
@answers(None)
async def revoke_agent(node: ThisNode, caller: TheCaller, name: Name) -> None:
    """Void the agent's credential, cut its connection and free its name."""
    caller.require("admin", "revoking an agent")
    await node.agents.revoke(caller, name)


@router.post("/v1/join-strings", status_code=201)
@answers("NewJoinString")
async def create_join_string(node: ThisNode, caller: TheCaller, request: JoinRequest) -> Response:
    """Make a `join` string. It is shown only now."""
    caller.require("admin", "making a join string")
    replaced = await node.agents.to_replace(caller, request.replace) if request.replace else None
    return json_response(await node.tokens.create_join_string(caller, request, replaced), 201)


@router.post("/v1/tokens", status_code=201)
@answers("NewToken")
async def create_token(node: ThisNode, caller: TheCaller, request: TokenRequest) -> Response:
    """Make a `token`. It is shown only now."""
    caller.require("admin", "making a token")
    if request.params and (slip := slip_in(request.params, await node.agents.offered())):
        raise Refused("invalid_request", slip)
    if request.on and (
        slip := parse_selector(request.on).idle_negation_among(await node.agents.select(caller, None))
    ):
        raise Refused("invalid_request", f"on: {slip}")
    return json_response(await node.tokens.create(caller.name, request), 201)


@router.get("/v1/tokens")
@answers("TokenPage")
async def list_tokens(
    node: ThisNode, caller: TheCaller, limit: ListLimit = None, cursor: ListCursor = None
) -> Response:
    """The `tokens` and join strings that still work, and those that a restore has suspended."""
    caller.require("admin", "listing tokens")
    found, cursor = page_of(await node.tokens.listing(), ("created_at", "id"), limit, cursor)
    return json_response({"tokens": found, "next_cursor": cursor})


@router.delete("/v1/tokens/{name_or_id}")
@answers("ChangedTokens")
async def revoke_token(node: ThisNode, caller: TheCaller, name_or_id: Name) -> Response:
    """Revoke one token by id, or all of one name. Their connections, unsent commands and join strings end."""
    caller.require("admin", "revoking a token")
    return json_response({"tokens": await node.tokens.revoke(caller.name, name_or_id)})


@router.post("/v1/tokens/{name_or_id}/resume")
@answers("ChangedTokens")
async def resume_token(node: ThisNode, caller: TheCaller, name_or_id: Name) -> Response:
    """Bring back a token or join string that a restore has suspended."""
    caller.require("admin", "resuming a token")
    return json_response({"tokens": await node.tokens.resume(caller.name, name_or_id)})


@router.get("/v1/audit")
@answers("AuditPage")
async def list_audit(node: ThisNode, caller: TheCaller, query: Annotated[AuditQuery, Query()]) -> Response:
    """`events`, newest first, and a `next_cursor` if there are more."""
    return json_response(await page_of_audit(node.database, caller, query))


@router.post("/v1/parsers", status_code=201)
@answers("Parser")
async def add_parser(node: ThisNode, caller: TheCaller, parser: NewParser) -> Response:
    """Add a definition. A version never changes afterwards."""
    return json_response(await node.parsers.add(caller, parser), 201)


@router.get("/v1/parsers")
@answers("ParserPage")
async def list_parsers(node: ThisNode, limit: ListLimit = None, cursor: ListCursor = None) -> Response:
    """The registry's `parsers`."""
    order = ("engine", "parser_id", "added_at", "version")
    found, cursor = page_of(await node.parsers.listing(), order, limit, cursor)
    return json_response({"parsers": found, "next_cursor": cursor})


@router.get("/v1/parsers/{engine}/{parser_id}/{version}")
@answers("Object")
async def get_parser(node: ThisNode, engine: Name, parser_id: Name, version: Name) -> Response:
    """One definition."""
    return json_response(await node.parsers.definition(engine, parser_id, version))
