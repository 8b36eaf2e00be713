"""The enrolled agents. Names and labels come from operators, and identity from a credential."""

import os
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import Refused, encode
from cheetah_core.support import did_you_mean

from . import _audit, _moves
from ._access import Caller, check_live, digest, new_secret, note_access_change
from ._node import Node
from ._selector import parse_selector
from ._store.database import one, rows
from ._store.tables import Row, agents, commands, descriptions, tokens

_CACHED_DESCRIPTIONS = 256
_MAX_LABELS = 64

SUMMARY = [column for column in agents.c if column.name not in ("hash", "targets")]


def enrolled(node: Node) -> sa.ColumnElement[bool]:
    return (agents.c.realm == node.realm) & agents.c.revoked_at.is_(None)


async def enroll(node: Node, name: str, *, join: Row | None, attempt: str | None = None) -> str:
    """Add an agent, spending one use of ``join``, and return its token.

    ``attempt`` is a secret of the agent's own. With it, one that never got the answer can ask again.
    """
    bits = node.vault.mac(encode(["enrolment", join["id"], name, attempt])) if join and attempt else None
    secret, now = new_secret(node.authority, "agent", bits), node.database.now()
    labels = join["terms"]["labels"] if join else {}

    def store(connection: sa.Connection) -> None:
        if earlier := one(connection.execute(sa.select(agents).where(agents.c.hash == digest(secret)))):
            check_live(earlier, "agent's credential", now)
            return
        if join:
            spend = tokens.update().where(tokens.c.id == join["id"], tokens.c.uses_left > 0)
            if not connection.execute(spend.values(uses_left=tokens.c.uses_left - 1)).rowcount:
                raise Refused(
                    "unauthorized", "the join string has been used up; make another with `cheetah token join`"
                )
        row = {"id": os.urandom(12).hex(), "realm": node.realm, "name": name, "hash": digest(secret)}
        connection.execute(agents.insert(), {**row, "labels": labels, "epoch": 0, "enrolled_at": now})
        _audit.note(
            connection, now, join["created_by"] if join else "server", "agent.enroll", name, labels=labels
        )

    try:
        await node.database.write(store)
    except sa.exc.IntegrityError:
        raise Refused(
            "name_taken",
            f"an agent named {name!r} is already enrolled; choose another --name, "
            f"or free this one with `cheetah agents revoke {name}`",
        ) from None
    return secret


async def authenticate(node: Node, secret: str) -> Row:
    found = await node.database.select(sa.select(*SUMMARY).where(agents.c.hash == digest(secret)))
    return check_live(next(iter(found), None), "agent's credential", node.database.now())


async def by_name(node: Node, name: str) -> Row | None:
    if link := node.links_by_name.get(name):
        return link.agent
    found = await node.database.select(sa.select(*SUMMARY).where(enrolled(node), agents.c.name == name))
    return next(iter(found), None)


async def get(node: Node, caller: Caller, name: str) -> Row:
    query = sa.select(*SUMMARY, agents.c.targets).where(enrolled(node), agents.c.name == name)
    for agent in filter(caller.sees_agent, await node.database.select(query)):
        return agent
    raise await not_found(node, caller, name)


async def not_found(node: Node, caller: Caller, name: str) -> Refused:
    names = [agent["name"] for agent in await select(node, caller, None)]
    return Refused("agent_not_found", f"no agent is named {name!r}{did_you_mean(name, names)}")


async def select(
    node: Node, caller: Caller, selector: str | None, *, with_targets: bool = False
) -> list[Row]:
    """The agents that the caller may see, by name. A selector that matches none of them is an error."""
    query = sa.select(*SUMMARY, *([agents.c.targets] if with_targets else [])).where(enrolled(node))
    visible = sorted(
        filter(caller.sees_agent, await node.database.select(query)), key=lambda agent: agent["name"]
    )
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


def remember(node: Node, key: str, body: dict[str, Any]) -> dict[str, Any]:
    """The shared, indexed form of a description."""
    if key not in node.descriptions:
        node.descriptions[key] = {**body, "actions": {action["name"]: action for action in body["actions"]}}
        if len(node.descriptions) > _CACHED_DESCRIPTIONS:
            node.descriptions.popitem(last=False)
    return node.descriptions[key]


async def describe(node: Node, agent: Row) -> dict[str, Any]:
    """What the agent said of itself when it last connected, with its actions by name."""
    key = agent["description"]
    if key is None:
        return {"actions": {}, "capabilities": {}, "version": None, "platform": None}
    if key in node.descriptions:
        return node.descriptions[key]
    (stored,) = await node.database.select(sa.select(descriptions).where(descriptions.c.digest == key))
    return remember(node, key, stored["body"])


async def view(node: Node, agent: Row, *, with_actions: bool = False) -> dict[str, Any]:
    description = await describe(node, agent)
    actions = description["actions"]
    return {
        "name": agent["name"],
        "online": agent["node"] is not None,
        **{key: agent[key] for key in ("labels", "enrolled_at", "seen_at")},
        **{key: description[key] for key in ("version", "platform", "capabilities")},
        "description": agent["description"],
        "targets": (agent["node"] and agent.get("targets")) or {},
        **({"actions": list(actions.values())} if with_actions else {}),
    }


async def relabel(node: Node, by: Caller, name: str, changes: Mapping[str, str | None]) -> dict[str, str]:
    """Set labels. None removes one."""

    def change(connection: sa.Connection) -> tuple[dict[str, str], list[Row]] | None:
        query = sa.select(agents.c.id, agents.c.labels).where(enrolled(node), agents.c.name == name)
        if (agent := one(connection.execute(query.with_for_update()))) is None:
            return None
        labels = {key: value for key, value in {**agent["labels"], **changes}.items() if value is not None}
        if len(labels) > _MAX_LABELS:
            raise Refused("invalid_request", f"an agent has at most {_MAX_LABELS} labels")
        connection.execute(agents.update().where(agents.c.id == agent["id"]).values(labels=labels))
        _audit.note(connection, node.database.now(), by.name, "agent.label", name, changes=dict(changes))
        note_access_change(connection)
        return labels, _deny_out_of_scope(
            connection, {**agent, "name": name, "labels": labels}, node.database.now()
        )

    if (changed := await node.database.write(change)) is None:
        raise await not_found(node, by, name)
    labels, denied = changed
    node.announce(denied, ())
    if link := node.links_by_name.get(name):
        link.agent["labels"] = labels
    node.signals.fire("access", "")
    return labels


def _deny_out_of_scope(connection: sa.Connection, agent: Row, now: int) -> list[Row]:
    """End the agent's unsent commands whose token no longer covers it."""
    unsent = (commands.c.agent_id == agent["id"]) & _moves.UNSENT
    senders = sa.select(tokens).where(tokens.c.id.in_(sa.select(commands.c.token_id).where(unsent)))
    outside = [row["id"] for row in rows(connection.execute(senders)) if not Caller.of(row).sees_agent(agent)]
    message = "central policy: the agent's labels have taken it out of the token's scope"
    which = unsent & commands.c.token_id.in_(outside)
    return _moves.end(
        connection, which, "denied", "policy_denied", message, now, by="central_policy", rule="token.on"
    )


async def revoke(node: Node, by: Caller, name: str) -> None:
    """Void an agent's credential and free its name. What it was running ends as ``unknown``."""
    now = node.database.now()

    def change(connection: sa.Connection) -> list[Row] | None:
        void = agents.update().where(enrolled(node), agents.c.name == name)
        agent_id = connection.scalar(
            void.values(revoked_at=now, node=None, seen_at=now, epoch=agents.c.epoch + 1).returning(
                agents.c.id
            )
        )
        if agent_id is None:
            return None
        _audit.note(connection, now, by.name, "agent.revoke", name)
        note_access_change(connection)
        mine = commands.c.agent_id == agent_id
        error = "agent_revoked", f"{name} was revoked"
        return [
            *_moves.end(connection, mine & _moves.UNSENT, "cancelled", *error, now),
            *_moves.end(connection, mine & _moves.WITH_AGENT, "unknown", *error, now),
        ]

    if (ended := await node.database.write(change)) is None:
        raise await not_found(node, by, name)
    if link := node.links_by_name.get(name):
        link.close("the agent's credential has been revoked")
    node.signals.fire("access", "")
    for row in ended:
        node.announce_end(row)
