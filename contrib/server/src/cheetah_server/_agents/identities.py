"""Gives an agent another name or another credential. It stays the same agent, with its labels and its history."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from cheetah_core.protocol import Refused, frames

from .._access.caller import Caller
from .._config import ServerConfig
from .._selector import parse_selector
from .._store import Conflict, Connection, Row, agents, audit, settings, tokens, transitions
from .registry import Agents, stop_out_of_scope

_ROTATION_S = 10
_POLL_S = 1
_NAMED = 10


@dataclass(frozen=True)
class Identities:
    config: ServerConfig
    agents: Agents

    async def rename(self, by: Caller, name: str, to: str, *, force: bool = False) -> list[str]:
        """Returns how that has changed which scopes and approval rules match. Unless forced, it changes none."""
        by.require("admin", "renaming an agent")
        registry, now = self.agents, self.agents.database.now()

        def change(connection: Connection) -> tuple[Row, list[str], transitions.Cancelled] | None:
            if (agent := agents.by_name(connection, registry.realm, name, lock=True)) is None:
                return None
            if to == name:
                raise Refused("invalid_request", f"the agent is named {to!r} already")
            renamed = {**agent, "name": to}
            changes = self._changes(tokens.live(connection, now), agent, renamed)
            agents.rename(connection, agent, to)
            if changes and not force:
                more = f", and {len(changes) - _NAMED} more" if len(changes) > _NAMED else ""
                raise Refused(
                    "conflict",
                    f"as {to!r}, the agent would be {', '.join(changes[:_NAMED])}{more}; "
                    "if that is meant, force it (--force)",
                )
            audit.note(connection, now, by.name, "agent.rename", to, was=name, changes=changes)
            settings.note_access_change(connection)
            return renamed, changes, stop_out_of_scope(connection, renamed, now)

        try:
            changed = await registry.database.write(change)
        except Conflict:
            raise Refused("name_taken", f"an agent named {to!r} is already enrolled") from None
        if changed is None:
            raise await registry.not_found(by, name)
        agent, changes, stopped = changed
        registry.connected.update(agent["id"], {"name": to})
        registry.signals.announce(*stopped)
        registry.signals.fire("access", "")
        return changes

    def _changes(self, live: list[Row], before: Row, after: Row) -> list[str]:
        scopes = [(f"the scope of token {each['name']!r}", each["terms"].get("on")) for each in live]
        rules = [
            (f"approvals[{number}]", rule.on) for number, rule in enumerate(self.config.approvals, start=1)
        ]
        changes = [
            f"{'within' if matches(after) else 'outside'} {what}"
            for what, on in (*rules, *scopes)
            if on and (matches := parse_selector(on).matches)(before) != matches(after)
        ]
        return list(dict.fromkeys(changes))

    async def rotate(self, by: Caller, name: str) -> bool:
        """Have an agent make a new credential. False means that it has yet to, and will when it is in touch."""
        by.require("admin", "rotating a credential")
        registry, database = self.agents, self.agents.database
        agent = await registry.get(by, name)
        if agent["description"] and frames.ROTATION not in (await registry.descriptions.of(agent)).get(
            "features", ()
        ):
            raise Refused(
                "agent_too_old",
                f"{name} cannot change its credential; upgrade that agent, "
                f"or enrol it again with `cheetah token join --replace {name}`",
            )

        def ask(connection: Connection) -> None:
            agents.update(connection, agent["id"], {"rotation_due": True})
            audit.note(connection, database.now(), by.name, "agent.rotate", name)
            settings.note_access_change(connection)

        await database.write(ask)
        registry.signals.fire("access", "")
        with suppress(TimeoutError):
            async with asyncio.timeout(_ROTATION_S):
                return await self._until_rotated(agent)
        return False

    async def _until_rotated(self, before: Row) -> bool:
        while True:
            with self.agents.signals.listen("rotation", before["id"]) as answered:
                now = await self.agents.database.read(agents.by_id, before["id"])
                if now is None or now["revoked_at"]:
                    raise Refused("conflict", f"{before['name']} was revoked meanwhile")
                if now["rotated_at"] != before["rotated_at"]:
                    return True
                if not now["rotation_due"]:
                    raise Refused(
                        "conflict",
                        f"{before['name']} cannot store a new credential, and keeps the old one; its log says why",
                    )
                if now["node"] is None:
                    return False
                await asyncio.wait([answered], timeout=_POLL_S)
