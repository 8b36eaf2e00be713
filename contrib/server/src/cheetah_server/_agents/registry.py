"""Enrols, finds, labels and revokes agents.

Names and labels come from operators, and identity from a credential.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import Refused, encode
from cheetah_core.support import did_you_mean

from .._access.authority import Authority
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

_MAX_LABELS = 64


@dataclass(frozen=True)
class Agents:
    realm: str
    database: Database
    signals: Signals
    vault: Vault
    authority: Authority | None
    descriptions: Descriptions
    connected: Connected[Any]

    async def enroll(self, name: str, *, join: Row | None, attempt: str | None = None) -> str:
        """Add an agent, spending one use of ``join``, and return its token.

        ``attempt`` is a secret of the agent's own. With it, one that never got the answer can ask again.
        """
        bits = self.vault.mac(encode(["enrolment", join["id"], name, attempt])) if join and attempt else None
        secret, now = new_secret(self.authority, "agent", bits), self.database.now()
        labels = join["terms"]["labels"] if join else {}

        def store(connection: Connection) -> None:
            if earlier := agents.by_hash(connection, digest(secret)):
                check_live(earlier, "agent's credential", now)
                return
            if join and not tokens.spend(connection, join["id"]):
                raise Refused(
                    "unauthorized", "the join string has been used up; make another with `cheetah token join`"
                )
            row = {"id": os.urandom(12).hex(), "realm": self.realm, "name": name, "hash": digest(secret)}
            agents.add(connection, {**row, "labels": labels, "epoch": 0, "enrolled_at": now})
            audit.note(
                connection, now, join["created_by"] if join else "server", "agent.enroll", name, labels=labels
            )

        try:
            await self.database.write(store)
        except Conflict:
            raise Refused(
                "name_taken",
                f"an agent named {name!r} is already enrolled; choose another --name, "
                f"or free this one with `cheetah agents revoke {name}`",
            ) from None
        return secret

    async def authenticate(self, secret: str) -> Row:
        found = await self.database.read(agents.by_hash, digest(secret))
        return check_live(found, "agent's credential", self.database.now())

    async def by_name(self, name: str) -> Row | None:
        if link := self.connected.by_name.get(name):
            agent: Row = link.agent
            return agent
        return await self.database.read(agents.by_name, self.realm, name)

    async def get(self, caller: Caller, name: str) -> Row:
        agent = await self.database.read(agents.by_name, self.realm, name, with_targets=True)
        if agent is None or not caller.sees_agent(agent):
            raise await self.not_found(caller, name)
        return agent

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
        found = [agent for agent in visible if chosen.matches(agent["name"], agent["labels"])]
        known = {agent["name"] for agent in visible}
        # One misspelt name in a list would otherwise leave a machine out in silence.
        missing = [name for name in chosen.names if name not in known and not set(name) & set("*?[")]
        if missing or not found:
            wrong = missing[0] if missing else selector
            hint = did_you_mean(
                wrong, known | {f"{k}={v}" for agent in visible for k, v in agent["labels"].items()}
            )
            raise Refused("agent_not_found", f"no agent matches {wrong!r}{hint}")
        return found

    async def view(self, agent: Row, *, with_actions: bool = False) -> dict[str, Any]:
        description = await self.descriptions.of(agent)
        actions = description["actions"]
        return {
            "name": agent["name"],
            "online": agent["node"] is not None,
            "suspended": agent["restored_at"] is not None,
            **{key: agent[key] for key in ("labels", "enrolled_at", "seen_at")},
            **{key: description[key] for key in ("version", "platform", "capabilities")},
            "description": agent["description"],
            "targets": (agent["node"] and agent.get("targets")) or {},
            **({"actions": list(actions.values())} if with_actions else {}),
        }

    async def relabel(self, by: Caller, name: str, changes: Mapping[str, str | None]) -> dict[str, str]:
        """Set labels. None removes one. A command whose token no longer covers the agent does not start."""
        now = self.database.now()

        def change(connection: Connection) -> tuple[dict[str, str], transitions.Cancelled] | None:
            if (agent := agents.by_name(connection, self.realm, name, lock=True)) is None:
                return None
            labels = {
                key: value for key, value in {**agent["labels"], **changes}.items() if value is not None
            }
            if len(labels) > _MAX_LABELS:
                raise Refused("invalid_request", f"an agent has at most {_MAX_LABELS} labels")
            agents.update(connection, agent["id"], {"labels": labels})
            audit.note(connection, now, by.name, "agent.label", name, changes=dict(changes))
            settings.note_access_change(connection)
            senders = map(Caller.of, commands.tokens_of_unstarted(connection, agent["id"]))
            outside = [each.token_id for each in senders if not each.sees_agent({**agent, "labels": labels})]
            denied = transitions.deny_out_of_scope(connection, agent["id"], outside, now)
            return labels, (
                denied,
                transitions.cancel_unstarted(connection, outside, now, agent_id=agent["id"]),
            )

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

        def change(connection: Connection) -> list[Row] | None:
            if (agent := agents.by_name(connection, self.realm, name, lock=True)) is None:
                return None
            void = {"revoked_at": now, "node": None, "seen_at": now, "epoch": agent["epoch"] + 1}
            agents.update(connection, agent["id"], void)
            audit.note(connection, now, by.name, "agent.revoke", name)
            settings.note_access_change(connection)
            return transitions.end_for_revoked(connection, agent, now)

        if (ended := await self.database.write(change)) is None:
            raise await self.not_found(by, name)
        if link := self.connected.by_name.get(name):
            link.close("the agent's credential has been revoked")
        self.signals.fire("access", "")
        self.signals.announce(ended)
