"""Enrols, finds, labels and revokes agents.

Names and labels come from operators, and identity from a credential.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cheetah_core.protocol import Refused, encode, splice
from cheetah_core.support import did_you_mean

from .._access.caller import Caller
from .._access.tokens import check_live, digest, new_secret
from .._access.vault import Vault
from .._cluster.signals import Signals
from .._selector import parse_selector
from .._store import (
    Conflict,
    Connection,
    Database,
    Row,
    agents,
    audit,
    commands,
    settings,
    tokens,
    transitions,
)
from .connected import Connected
from .descriptions import Descriptions

if TYPE_CHECKING:
    from .._access.authority import Authority

_MAX_LABELS = 64


def stop_out_of_scope(connection: Connection, agent: Row, now: int) -> transitions.Cancelled:
    """A command whose token no longer covers the agent, as it now is, does not start."""
    senders = map(Caller.of, commands.tokens_of_unstarted(connection, agent["id"]))
    outside = [each.token_id for each in senders if not each.sees_agent(agent)]
    denied = transitions.deny_out_of_scope(connection, agent["id"], outside, now)
    return denied, transitions.cancel_unstarted(connection, outside, now, agent_id=agent["id"])


def _revoke(connection: Connection, agent: Row, by: str, now: int, **details: Any) -> list[Row]:
    void = {"revoked_at": now, "node": None, "epoch": agent["epoch"] + 1}
    agents.update(connection, agent["id"], void | ({"seen_at": now} if agent["node"] else {}))
    audit.note(connection, now, by, "agent.revoke", agent["name"], **details)
    settings.note_access_change(connection)
    return transitions.end_for_revoked(connection, agent, now)


def _check_count(labels: dict[str, str]) -> dict[str, str]:
    if len(labels) > _MAX_LABELS:
        raise Refused("invalid_request", f"an agent has at most {_MAX_LABELS} labels")
    return labels


@dataclass(frozen=True)
class Agents:
    realm: str
    database: Database
    signals: Signals
    vault: Vault
    authority: "Authority | None"
    descriptions: Descriptions
    connected: Connected[Any]

    async def enroll(self, name: str, *, join: Row | None, attempt: str | None = None) -> str:
        """Add an agent, spending one use of ``join``, and return its token.

        ``attempt`` is a secret of the agent's own. With it, one that never got the answer can ask again.
        """
        bits = self.vault.mac(encode(["enrolment", join["id"], name, attempt])) if join and attempt else None
        secret, now = new_secret(self.authority, "agent", bits), self.database.now()
        terms, by = (join["terms"], join["created_by"]) if join else ({"labels": {}}, "server")
        if terms.get("replace", name) != name:
            raise Refused(
                "forbidden",
                f"the join string is for one agent only; give --name {terms['replace']}",
            )

        def store(connection: Connection) -> tuple[str, list[Row]] | None:
            """Returns the id of the agent that it has put out, and the commands that ended with it."""
            if earlier := agents.by_hash(connection, digest(secret)):
                check_live(earlier, "agent's credential", now)
                return None
            if join and not tokens.spend(connection, join["id"]):
                raise Refused(
                    "unauthorized", "the join string has been used up; make another with `cheetah token join`"
                )
            labels, ousted = terms["labels"], None
            if "replace" in terms:
                old = agents.by_id(connection, terms["agent_id"], lock=True)
                if old is None or old["name"] != name:
                    raise Refused("conflict", f"{name!r} has been renamed since the join string was made")
                labels = _check_count(old["labels"] | labels)
                if old["revoked_at"] is None:
                    ousted = old["id"], _revoke(connection, old, by, now, replaced=True)
            row = {"id": os.urandom(12).hex(), "realm": self.realm, "name": name, "hash": digest(secret)}
            agents.add(connection, {**row, "labels": labels, "epoch": 0, "enrolled_at": now})
            audit.note(connection, now, by, "agent.enroll", name, labels=labels)
            return ousted

        try:
            if ousted := await self.database.write(store):
                self._cut_off(*ousted)
        except Conflict:
            raise Refused(
                "name_taken",
                f"an agent named {name!r} is already enrolled; choose another --name, "
                f"take its place with `cheetah token join --replace {name}`, "
                f"or free the name with `cheetah agents revoke {name}`",
            ) from None
        return secret

    async def authenticate(self, secret: str) -> Row:
        found = await self.database.read(agents.by_hash, digest(secret))
        return check_live(found, "agent's credential", self.database.now())

    async def by_name(self, name: str, found: dict[str, Row | None] | None = None) -> Row | None:
        if link := self.connected.by_name.get(name):
            agent: Row = link.agent
            return agent
        found = {} if found is None else found
        if name not in found:
            found[name] = await self.database.read(agents.by_name, self.realm, name)
        return found[name]

    async def get(self, caller: Caller, name: str) -> Row:
        agent = await self.database.read(agents.by_name, self.realm, name, with_targets=True)
        if agent is None or not caller.sees_agent(agent):
            raise await self.not_found(caller, name)
        return agent

    async def to_replace(self, caller: Caller, name: str) -> Row:
        """It may have been revoked."""
        if agent := await self.database.read(agents.last_named, self.realm, name):
            return agent
        raise await self.not_found(caller, name)

    async def offered(self) -> list[Any]:
        """The descriptors of all that any enrolled agent can do."""
        digests = await self.database.read(agents.descriptions_in_use, self.realm)
        described = [await self.descriptions.of({"description": each}) for each in digests]
        return [descriptor for each in described for descriptor in each["actions"].values()]

    async def not_found(self, caller: Caller, name: str) -> Refused:
        names = [agent["name"] for agent in await self.select(caller, None)]
        return Refused("agent_not_found", f"no agent is named {name!r}{did_you_mean(name, names)}")

    async def select(self, caller: Caller, selector: str | None, *, with_targets: bool = False) -> list[Row]:
        """The agents that the caller may see, by name. A selector that matches none of them is an error."""
        enrolled = await self.database.read(agents.enrolled, self.realm, with_targets=with_targets)
        visible = sorted(filter(caller.sees_agent, enrolled), key=lambda agent: agent["name"])
        if selector is None:
            return visible
        chosen = parse_selector(selector)
        if slip := chosen.slip_among(visible):
            raise Refused("agent_not_found", slip)
        if not (found := list(filter(chosen.matches, visible))):
            raise Refused("agent_not_found", chosen.why_none(selector, visible))
        return found

    async def view(self, agent: Row) -> dict[str, Any]:
        description = await self.descriptions.of(agent)
        return {
            "name": agent["name"],
            "online": agent["node"] is not None,
            "suspended": agent["restored_at"] is not None,
            **{key: agent[key] for key in ("labels", "enrolled_at", "seen_at", "rotated_at")},
            "facts": agent["facts"] or {},
            "rotation_due": bool(agent["rotation_due"]),
            **{key: description[key] for key in ("version", "platform", "capabilities")},
            "description": agent["description"],
            "targets": (agent["node"] and agent.get("targets")) or {},
        }

    async def described(self, caller: Caller, name: str) -> bytes:
        """Its view as JSON, with the descriptors of its actions."""
        agent = await self.get(caller, name)
        return splice(await self.view(agent), actions=await self.descriptions.actions_json(agent))

    async def relabel(self, by: Caller, name: str, changes: Mapping[str, str | None]) -> dict[str, str]:
        """Set labels. None removes one. A command whose token no longer covers the agent does not start."""
        now = self.database.now()

        def change(connection: Connection) -> tuple[dict[str, str], transitions.Cancelled] | None:
            if (agent := agents.by_name(connection, self.realm, name, lock=True)) is None:
                return None
            labels = {
                key: value for key, value in {**agent["labels"], **changes}.items() if value is not None
            }
            agents.update(connection, agent["id"], {"labels": _check_count(labels)})
            audit.note(connection, now, by.name, "agent.label", name, changes=dict(changes))
            settings.note_access_change(connection)
            return labels, stop_out_of_scope(connection, {**agent, "labels": labels}, now)

        if (changed := await self.database.write(change)) is None:
            raise await self.not_found(by, name)
        labels, stopped = changed
        self.signals.announce(*stopped)
        if link := self.connected.by_name.get(name):
            link.agent["labels"] = labels
        self.signals.fire("access", "")
        return labels

    async def resume(self, by: Caller, selector: str) -> list[str]:
        """Let agents that a restore has suspended take commands again. Returns their names."""
        found = [agent for agent in await self.select(by, selector) if agent["restored_at"]]
        now = self.database.now()

        def change(connection: Connection) -> None:
            for agent in found:
                agents.update(connection, agent["id"], {"restored_at": None})
                audit.note(connection, now, by.name, "agent.resume", agent["name"])
            settings.note_access_change(connection)

        await self.database.write(change)
        for agent in found:
            if link := self.connected.by_id.get(agent["id"]):
                link.agent["restored_at"] = None
        self.signals.fire("access", "")
        return [agent["name"] for agent in found]

    async def revoke(self, by: Caller, name: str) -> None:
        """Void an agent's credential and free its name. What it was running ends as ``unknown``."""
        now = self.database.now()

        def change(connection: Connection) -> tuple[str, list[Row]] | None:
            agent = agents.by_name(connection, self.realm, name, lock=True)
            return None if agent is None else (agent["id"], _revoke(connection, agent, by.name, now))

        if (revoked := await self.database.write(change)) is None:
            raise await self.not_found(by, name)
        self._cut_off(*revoked)

    def _cut_off(self, agent_id: str, ended: list[Row]) -> None:
        if link := self.connected.by_id.get(agent_id):
            link.close("the agent's credential has been revoked")
        self.signals.fire("access", "")
        self.signals.announce(ended)
