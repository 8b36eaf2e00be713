"""How an agent's connection begins and ends: hello, one process per identity, and a new epoch."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cheetah_core.protocol import MAX_DEPTH, PROTOCOL, CheetahError, Refused, Unreachable, encode, frames

from .. import _protocol1
from .._access import policy
from .._access.tokens import check_live
from .._agents.admission import Admission
from .._agents.descriptions import Descriptions, digest_of
from .._cluster.identity import Identity
from .._config import ServerConfig
from .._store import Connection, Row, agents
from .._store.delivery import Epoch
from .link import AgentLink, LinkParts
from .wire import Closed, Socket

_HELLO_S = 30
_RETRY_S = 1
_DESCRIPTION = ("actions", "capabilities", "version", "platform", "features")

log = logging.getLogger("cheetah.server")


def _read_opening(line: bytes) -> frames.Hello | frames.Attach:
    message = frames.parse(line)
    protocol = message.get("protocol")
    if isinstance(protocol, int) and not _protocol1.OLDEST_PROTOCOL <= protocol <= PROTOCOL:
        older = "agent" if protocol < PROTOCOL else "server"
        text = f"the agent speaks protocol {protocol} and the server {PROTOCOL}; upgrade the {older}"
        # An agent that is ahead keeps trying, so that it returns by itself once the server has caught up.
        raise (
            Refused("protocol_mismatch", text) if older == "agent" else Unreachable(text, "protocol_mismatch")
        )
    opening = frames.read(_protocol1.upgrade(message), frames.FROM_AGENT)
    if not isinstance(opening, frames.Hello | frames.Attach):
        raise Refused("invalid_request", "the first message must be a hello")
    return opening


def _description(hello: frames.Hello) -> Row:
    return {key: getattr(hello, key) for key in _DESCRIPTION}


@dataclass(frozen=True)
class Handshake:
    identity: Identity
    config: ServerConfig
    descriptions: Descriptions
    parts: LinkParts
    serve_streams: Callable[[Row, str, Socket], Awaitable[None]]
    admission: Admission = field(default_factory=Admission, init=False)

    async def admit(self, authenticating: Awaitable[Row]) -> Row:
        """The agent, once it is time to accept its socket. Raises `Unreachable` if that is too far off."""
        with self.admission.waiting():
            agent = await authenticating
            if (
                agent["id"] not in self.parts.connected.by_id
            ):  # One that is here comes for a command's streams.
                await self.admission.enter(agent["id"])
        return agent

    async def serve(self, agent: Row, socket: Socket) -> None:
        """Run an authenticated agent's connection to its end. The caller then closes the socket."""
        try:
            try:
                opening = _read_opening(await asyncio.wait_for(socket.receive(), _HELLO_S))
                if isinstance(opening, frames.Attach):
                    self.admission.leave(agent["id"])
                    await self.serve_streams(agent, opening.id, socket)
                    return
                opening, digest = self._shared(opening)
                if isinstance(opening, frames.Trial):
                    welcome = frames.Welcome(name=agent["name"], heartbeat_ms=self.config.heartbeat)
                    await socket.send(welcome.line())
                    return
                link = await self._greet(agent, opening, digest, socket)
                del opening  # The connection may last for months.
            except CheetahError as error:
                log.warning(
                    "agent %s is turned away: %s", agent["name"], error, extra={"agent": agent["name"]}
                )
                answer = frames.Dismissal if isinstance(error, Refused) else frames.Complaint
                await socket.send(answer(code=error.code, message=error.message).line())
                return
            finally:
                self.admission.leave(agent["id"])
            try:
                await link.serve()
            finally:
                self.parts.tasks.spawn(
                    self._go_offline(link.epoch, self.parts.database.now() - link.silent_ms)
                )
        except (Closed, TimeoutError):
            pass

    def _shared(self, hello: frames.Hello) -> tuple[frames.Hello, str]:
        """The hello and its description's digest. Agents that are alike get one copy of their descriptors."""
        digest = digest_of(description := _description(hello))
        if known := self.descriptions.cached(digest):
            return hello.model_copy(update={"actions": [*known["actions"].values()]}), digest
        encode(description, max_depth=MAX_DEPTH)  # Which refuses what could not be stored.
        return hello, digest

    async def _greet(self, agent: Row, hello: frames.Hello, digest: str, socket: Socket) -> AgentLink:
        description = _description(hello)
        is_known, database, node = self.descriptions.cached(digest), self.parts.database, self.identity
        if not is_known:
            policy.warn_of_typos(self.config, [each["name"] for each in hello.actions])

        rival = self.parts.connected.by_id.get(agent["id"])
        if rival and rival.epoch.boot_id != hello.boot_id and await rival.answers():
            raise Refused("identity_in_use", f"another process is already connected as {agent['name']}")

        def begin(connection: Connection) -> Row:
            now = database.now()
            stored = check_live(agents.by_id(connection, agent["id"], lock=True), "agent's credential", now)
            if stored["rotated_at"] != agent["rotated_at"]:
                raise Unreachable("the credential was replaced while this connection was being made")
            # An agent of another realm comes only to hand in what a dead embedded run left.
            elsewhere = stored["node"] not in (None, node.id) and stored["realm"] == node.realm
            if elsewhere and stored["boot_id"] != hello.boot_id:
                # That node will notice within a few heartbeats if its process is gone.
                raise Unreachable(
                    f"another process is connected as {agent['name']} to another node", "identity_in_use"
                )
            if not is_known:
                agents.add_description(connection, digest, description)
            values = {"epoch": stored["epoch"] + 1, "node": node.id, "boot_id": hello.boot_id}
            values |= {"description": digest, "facts": hello.facts, "seen_at": now}
            agents.update(connection, agent["id"], values)
            return stored | values

        agent = await asyncio.shield(database.write(begin))
        self.descriptions.remember(digest, description)
        return AgentLink(self.parts, agent, hello, socket)

    async def _go_offline(self, epoch: Epoch, seen_at: int) -> None:
        database = self.parts.database
        while True:
            try:
                await database.write_bulk(agents.mark_offline, (epoch.agent_id, epoch.number, seen_at))
            except Unreachable:
                await asyncio.sleep(_RETRY_S)
            else:
                return
