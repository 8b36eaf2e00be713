"""Sending, awaiting, cancelling and approving one command."""

import asyncio
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import FINAL, RELEASE_LEASE, RENEW_LEASE, CommandRequest, Refused, decode

from .._access import policy
from .._access.caller import Caller
from .._access.vault import Vault
from .._agents.connected import Connected
from .._agents.registry import Agents
from .._cluster.signals import Signals
from .._config import ServerConfig
from .._delivery.link import AgentLink
from .._store import (
    Conflict,
    Connection,
    Database,
    Row,
    agents,
    audit,
    commands,
    delivery,
    parsers,
    transitions,
)
from .._store.blobs import BlobStore
from .._store.delivery import Arrival
from .._store.space import DiskFull, Space
from .._streams.inputs import Inputs
from .intake import DEFAULT_WINDOW_MS, Intake, offline_ending

NOT_STORED = (Refused, DiskFull, Conflict)


def visible(row: Row | None, caller: Caller, command_id: str) -> Row:
    if row is None or not caller.sees(row):
        raise Refused("not_found", f"there is no command {command_id}")
    return row


@dataclass(frozen=True)
class Commands:
    config: ServerConfig
    database: Database
    blobs: BlobStore
    space: Space
    signals: Signals
    vault: Vault
    agents: Agents
    connected: Connected[AgentLink]
    intake: Intake
    inputs: Inputs

    async def prepare(
        self,
        caller: Caller,
        request: CommandRequest,
        *,
        decision: policy.Decision | None = None,
        found: dict[str, Row | None] | None = None,
    ) -> Arrival:
        """Look up all that a request names, and apply central policy unless a ``decision`` is given.

        Requests that arrived together may share ``found``, which keeps the agents that had to be read.
        """
        keeps_a_lease = request.action in (RENEW_LEASE, RELEASE_LEASE)
        if not keeps_a_lease:
            self.space.require_for_new_work()
        agent = await self.agents.by_name(request.agent, found)
        # A token with a selector is told the same of an agent that does not exist as of one that is not its own.
        if agent is None and caller.on is None:
            raise await self.agents.not_found(caller, request.agent)
        actions = (
            (await self.agents.descriptions.of(agent))["actions"]
            if agent and caller.sees_agent(agent)
            else {}
        )
        decision = decision or policy.decide(self.config, caller, agent, request, actions)
        definitions = {}
        if request.capture and request.capture.parsers:
            definitions = await self.database.read(parsers.digests, request.capture)
        for digest in request.blobs:
            await self.blobs.find(("caller", caller.name), digest)
        await self.inputs.require(caller, request.input)
        content = self.intake.content_of(request, actions, held=decision.effect == "hold")
        row = self.intake.new_row(caller, request, content, agent, actions, decision, definitions)
        # Those who wait for a target must not fill the queue against its holder.
        max_queued = self.config.max_queued * (2 if keeps_a_lease or request.lease else 1)
        return Arrival(row, {*request.blobs, *definitions.values()}, max_queued=max_queued)

    def commit(self, arrival: Arrival) -> asyncio.Future[Row]:
        """Store a command and set it on its way. Commands keep the order of these calls."""
        row = arrival.row
        link = self.connected.by_id.get(row["agent_id"]) if row["status"] == "queued" else None
        if link:
            arrival.epoch = link.sender.reserve()
        answer: asyncio.Future[Row] = asyncio.get_running_loop().create_future()

        def committed(write: asyncio.Future[Row]) -> None:
            error = write.exception()
            stored = None if error else write.result()
            if link:
                link.sender.reservation_settled(arrival.epoch, stored, error)
            if stored and stored["status"] == "queued":
                self.signals.fire("agent", stored["agent_id"])
            elif stored and stored["status"] in FINAL:
                self.signals.announce_end(stored)
            if not answer.cancelled():
                answer.set_exception(error) if error else answer.set_result(write.result())

        self.database.write_bulk(delivery.insert, arrival).add_done_callback(committed)
        return answer

    async def repeated(self, caller: Caller, request: CommandRequest, refusal: Exception) -> Row:
        """The earlier command that a request repeats. Whatever kept the request from being stored, that one was."""
        key = self.intake.idempotency_mac(caller, request.idempotency_key)
        earlier = (
            await self.database.read(commands.with_id_or_key, request.id, key) if request.id or key else []
        )
        for row in earlier:
            if row["request_mac"] == self.intake.request_mac(caller, request):
                return row
        if earlier or isinstance(refusal, Conflict):
            what = "idempotency_key" if request.idempotency_key else "id"
            raise Refused("conflict", f"that {what} was already used for a different command")
        raise refusal

    async def submit(self, caller: Caller, request: CommandRequest) -> Row:
        try:
            return await self.commit(await self.prepare(caller, request))
        except NOT_STORED as refusal:
            return await self.repeated(caller, request, refusal)

    async def get(self, caller: Caller, command_id: str) -> Row:
        return visible(await self.database.read_bulk(commands.load_each, command_id), caller, command_id)

    async def require_with_agent(self, agent: Row, command_id: str) -> None:
        """Raises unless it is one of the agent's unfinished commands."""
        link = self.connected.by_id.get(agent["id"])
        if link and command_id in link.sender.with_agent:
            return
        if not await self.database.read(commands.is_with_agent, command_id, agent["id"]):
            raise Refused("not_found", f"this agent has no unfinished command {command_id}")

    async def wait(self, caller: Caller, command_id: str, timeout_s: float | None) -> Row:
        """The command once it is final, or as it stands when time runs out."""
        deadline = None if timeout_s is None else asyncio.get_running_loop().time() + timeout_s
        while True:
            with self.signals.listen("command", command_id) as ended:
                row = await self.get(caller, command_id)
                if row["status"] in FINAL or timeout_s == 0:
                    return row
                del row  # Its params may be large, and the wait long.
                try:
                    async with asyncio.timeout_at(deadline):
                        if final := await ended:
                            return dict(final)
                except TimeoutError:
                    timeout_s = 0

    async def cancel(self, caller: Caller, command_id: str) -> Row:
        """Ask for a command to stop. One that has ended stays as it is."""
        caller.require("operator", "cancelling")
        await self.get(caller, command_id)
        now = self.database.now()

        def change(connection: Connection) -> transitions.Cancelled:
            ended, agent_ids = transitions.cancel_command(connection, command_id, caller.name, now)
            if agent_ids:
                audit.note(connection, now, caller.name, "command.cancel", command_id)
            return ended, agent_ids

        self.signals.announce(*await self.database.write(change))
        return await self.get(caller, command_id)

    async def decide(self, caller: Caller, command_id: str, *, approve: bool) -> Row:
        """Approve or reject a held command. Its request cannot change, so this covers exactly what was shown."""
        caller.require("operator", "deciding on a command", unscoped=True)
        now = self.database.now()

        def change(connection: Connection) -> Row:
            row = visible(commands.load(connection, command_id, lock=True), caller, command_id)
            policy.check_approver(caller, row, "command")
            if row["deadline"] < now:
                raise Refused("conflict", "the time for approving the command has run out")
            if approve:
                window_ms = row["options"].get("queue_ms", DEFAULT_WINDOW_MS)
                values = {"status": "queued", "approved_by": caller.name, "deadline": now + window_ms}
                values |= offline_ending(row, agents.by_id(connection, row["agent_id"]), now)
            else:
                values = transitions.ending(
                    "denied", "rejected", f"{caller.name} rejected it", now, by="approver"
                )
            transitions.decide(connection, command_id, values)
            audit.note(
                connection, now, caller.name, "command.approve" if approve else "command.reject", command_id
            )
            return row | values

        row = await self.database.write(change)
        self.signals.announce(*(([row], set()) if row["status"] in FINAL else ([], {row["agent_id"]})))
        return row

    async def reveal(self, caller: Caller, command_id: str) -> dict[str, Any]:
        """Show an approver the secret params of what it is to decide on, and note that in the audit trail."""
        row = await self.get(caller, command_id)
        policy.check_approver(caller, row, "command")
        await self.database.write(audit.note, self.database.now(), caller.name, "command.reveal", command_id)
        return {"action": row["action"], "params": decode(self.vault.real_params(row))}
