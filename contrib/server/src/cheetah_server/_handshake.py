"""How an agent's connection begins and ends: hello, one process per identity, and a new epoch."""

import asyncio
import hashlib
import logging
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import ConfigDict, Field

from cheetah_core.protocol import (
    MAX_DEPTH,
    PROTOCOL,
    ActionName,
    CheetahError,
    Model,
    Refused,
    Unreachable,
    encode,
    validate,
)

from . import _agents, _moves, _policy, _protocol1
from ._access import check_live
from ._link import AgentLink
from ._node import Node
from ._store.database import one
from ._store.engine import insert_new
from ._store.tables import Row, agents, descriptions
from ._wire import Closed, Socket, read_message

_HELLO_S = 30
_RETRY_S = 1

_Id = Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]
_Short = Annotated[str, Field(max_length=128)]

log = logging.getLogger("cheetah.server")


class _Open(Model):
    model_config = ConfigDict(extra="allow")


class _Descriptor(_Open):
    name: ActionName
    summary: str
    metadata: dict[str, Any]
    by_target: dict[str, "_Descriptor"] = {}


class _Plugin(_Open):
    name: str


class _Capabilities(_Open):
    plugins: list[_Plugin]


class _Description(Model):
    actions: list[_Descriptor]
    capabilities: _Capabilities
    version: _Short
    platform: _Short


class _Hello(Model):
    model_config = ConfigDict(extra="ignore")

    type: Literal["hello"]
    journal_id: _Id
    boot_id: _Id
    credits: int = Field(ge=1, le=10_000)
    clock_ms: int = Field(gt=-(2**53), lt=2**53)


async def serve_agent(node: Node, agent: Row, socket: Socket) -> None:
    """Run an authenticated agent's connection to its end. The caller then closes the socket."""
    try:
        try:
            link = await _greet(node, agent, socket)
        except CheetahError as error:
            log.warning("agent %s is turned away: %s", agent["name"], error, extra={"agent": agent["name"]})
            kind = "refused" if isinstance(error, Refused) else "error"
            await socket.send(encode({"type": kind, "code": error.code, "message": error.message}))
            return
        try:
            await link.serve()
        finally:
            node.spawn(_go_offline(node, link.session))
    except (Closed, TimeoutError):
        pass


async def _greet(node: Node, agent: Row, socket: Socket) -> AgentLink:
    message = read_message(await asyncio.wait_for(socket.receive(), _HELLO_S))
    protocol = message.get("protocol")
    if isinstance(protocol, int) and not _protocol1.OLDEST_PROTOCOL <= protocol <= PROTOCOL:
        older = "agent" if protocol < PROTOCOL else "server"
        text = f"the agent speaks protocol {protocol} and the server {PROTOCOL}; upgrade the {older}"
        # An agent that is ahead keeps trying, so that it returns by itself once the server has caught up.
        raise (
            Refused("protocol_mismatch", text) if older == "agent" else Unreachable(text, "protocol_mismatch")
        )
    hello = validate(_Hello, message)
    description = {key: message.get(key) for key in _Description.model_fields}
    key = hashlib.sha256(encode(description, max_depth=MAX_DEPTH)).hexdigest()
    known = key in node.descriptions
    if not known:
        _policy.warn_of_typos(
            node.config, [each.name for each in validate(_Description, description).actions]
        )

    rival = node.links.get(agent["id"])
    if rival and rival.session.boot_id != hello.boot_id and await rival.answers():
        raise Refused("identity_in_use", f"another process is already connected as {agent['name']}")

    def begin(connection: sa.Connection) -> Row:
        this, now = agents.c.id == agent["id"], node.database.now()
        stored = one(connection.execute(sa.select(*_agents.SUMMARY).where(this).with_for_update()))
        stored = check_live(stored, "agent's credential", now)
        # An agent of another realm comes only to hand in what a dead embedded run left.
        elsewhere = stored["node"] not in (None, node.id) and stored["realm"] == node.realm
        if elsewhere and stored["boot_id"] != hello.boot_id:
            # That node will notice within a few heartbeats if its process is gone.
            raise Unreachable(
                f"another process is connected as {agent['name']} to another node", "identity_in_use"
            )
        if not known:
            insert_new(connection, descriptions, {"digest": key, "body": description})
        values = {
            "epoch": stored["epoch"] + 1,
            "node": node.id,
            "boot_id": hello.boot_id,
            "description": key,
            "seen_at": now,
        }
        connection.execute(agents.update().where(this).values(values))
        return stored | values

    agent = await asyncio.shield(node.database.write(begin))
    _agents.remember(node, key, description)
    session = _moves.Session(agent["id"], agent["epoch"], hello.journal_id, hello.boot_id)
    return AgentLink(node, agent, session, socket, credits=hello.credits, clock_ms=hello.clock_ms)


def _mark_offline(connection: sa.Connection, leavers: list[Row]) -> list[None]:
    latest = (agents.c.id == sa.bindparam("agent_id")) & (agents.c.epoch == sa.bindparam("last_epoch"))
    connection.execute(agents.update().where(latest), leavers)
    return [None] * len(leavers)


async def _go_offline(node: Node, session: _moves.Session) -> None:
    while True:
        change = {
            "agent_id": session.agent_id,
            "last_epoch": session.epoch,
            "node": None,
            "seen_at": node.database.now(),
        }
        try:
            await node.database.write_bulk(_mark_offline, change)
        except Unreachable:
            await asyncio.sleep(_RETRY_S)
        else:
            return
