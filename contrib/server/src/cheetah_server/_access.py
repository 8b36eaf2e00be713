"""Tokens and join strings. Only their hashes are stored."""

import base64
import hashlib
import os
import secrets
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import sqlalchemy as sa
from pydantic import Field, model_validator

from cheetah_core.protocol import WHOLE, Model, Refused
from cheetah_core.support import Credential

from . import _audit, _moves
from ._node import Node
from ._selector import LabelKey, LabelValue, SelectorText, parse_selector
from ._store.database import one, rows
from ._store.tables import Row, commands, jobs, settings, tokens
from ._tls import Authority

Role = Literal["admin", "operator", "viewer", "metrics"]
CallerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,127}$")]
_Lifetime = Annotated[int, Field(gt=0, le=36_500 * 86_400_000), WHOLE]


class TokenRequest(Model):
    """Tokens with one name count as one person, in history and for approvals."""

    name: CallerName
    role: Role
    actions: (
        Annotated[list[Annotated[str, Field(min_length=1, max_length=128)]], Field(max_length=256)] | None
    ) = None
    on: SelectorText | None = None
    read_only: bool = False
    ttl_ms: _Lifetime | None = None

    @model_validator(mode="after")
    def _scope_means_something(self) -> Self:
        scoped = self.actions is not None or self.on or self.read_only
        if scoped and self.role == "admin":
            raise ValueError(
                "an admin can make any token, so a scope would mean nothing; use the operator role"
            )
        if scoped and self.role == "metrics":
            raise ValueError("the metrics role sends and reads no command, so it takes no scope")
        return self

    @property
    def terms(self) -> Row:
        return self.model_dump(exclude={"name", "ttl_ms"})


class JoinRequest(Model):
    labels: dict[LabelKey, LabelValue] = Field(default={}, max_length=64)
    uses: int = Field(default=1, ge=1, le=1_000_000)
    ttl_ms: _Lifetime = 3_600_000


@dataclass(frozen=True)
class Caller:
    """Whoever a request's token stands for."""

    token_id: str
    name: str
    role: Role
    actions: list[str] | None = None
    on: str | None = None
    read_only: bool = False
    expires_at: int | None = None

    @classmethod
    def of(cls, token: Row) -> Self:
        return cls(token["id"], token["name"], **token["terms"], expires_at=token["expires_at"])

    @property
    def scoped(self) -> bool:
        return self.actions is not None or self.on is not None or self.read_only

    def sees_agent(self, agent: Row) -> bool:
        return self.on is None or parse_selector(self.on).matches(agent["name"], agent["labels"])

    def sees(self, command_or_job: Row) -> bool:
        return not self.scoped or command_or_job["caller"] == self.name

    def require_more_than_metrics(self) -> Self:
        if self.role == "metrics":
            raise Refused("forbidden", f"{self.name!r} has the metrics role, which reads only /metrics")
        return self

    def require(self, role: Role, doing: str, *, unscoped: bool = False) -> None:
        if self.role not in ("admin", role) and role != "viewer":
            raise Refused("forbidden", f"{doing} needs the {role} role, and {self.name!r} has {self.role}")
        if unscoped and self.scoped:
            raise Refused("forbidden", f"{doing} needs a token with no scope")


def digest(token: str) -> str:
    return hashlib.sha256(token.partition(".")[0].encode()).hexdigest()


def new_secret(authority: Authority | None, kind: str, bits: bytes | None = None) -> str:
    random = base64.urlsafe_b64encode(bits or secrets.token_bytes(32)).decode().rstrip("=")
    secret = f"ch{kind[0]}_{random}"
    return f"{secret}.{authority.fingerprint}" if authority else secret


def check_live(token: Row | None, what: str, now: int) -> Row:
    if token is None:
        raise Refused("unauthorized", f"this server does not know the {what}")
    if token["revoked_at"] is not None:
        raise Refused("unauthorized", f"the {what} has been revoked")
    if token.get("expires_at") is not None and token["expires_at"] <= now:
        raise Refused("unauthorized", f"the {what} has expired")
    if token.get("suspended_at") is not None:
        raise Refused(
            "unauthorized",
            f"the {what} is suspended, since the server was restored from a backup; "
            f"an admin can bring it back with `cheetah token resume {token['id']}`",
        )
    return token


_BY_HASH = sa.select(tokens).where(
    tokens.c.hash == sa.bindparam("hash"), tokens.c.kind == sa.bindparam("kind")
)


async def find_token(node: Node, secret: str, kind: Literal["caller", "join", "session"]) -> Row:
    """The live token, or `Refused` with the reason."""
    key = {"hash": digest(secret), "kind": kind}
    found = await node.database.read(lambda connection: one(connection.execute(_BY_HASH, key)))
    what = {"caller": "token", "join": "join string", "session": "session"}[kind]
    return check_live(found, what, node.database.now())


def caller_by_id(connection: sa.Connection, token_id: str, now: int) -> Caller:
    found = one(connection.execute(sa.select(tokens).where(tokens.c.id == token_id)))
    return Caller.of(check_live(found, "token", now))


def store_token(
    connection: sa.Connection,
    /,
    secret: str,
    by: str,
    kind: str,
    name: str,
    terms: Row,
    now: int,
    **columns: Any,
) -> Row:
    row: Row = {"id": os.urandom(6).hex(), "hash": digest(secret), "kind": kind, "name": name, "terms": terms}
    row |= {"created_by": by, "created_at": now, **columns}
    connection.execute(tokens.insert(), row)
    _audit.note(connection, now, by, f"{kind}_token.create", name, id=row["id"], **terms)
    return row


async def issue(
    node: Node, by: str, kind: str, name: str, terms: Row, ttl_ms: int | None, **columns: Any
) -> tuple[Row, str]:
    """Store a new token of any kind. Returns its row and its secret."""
    secret, now = new_secret(node.authority, kind), node.database.now()
    columns["expires_at"] = ttl_ms and now + ttl_ms
    return await node.database.write(store_token, secret, by, kind, name, terms, now, **columns), secret


async def create_token(node: Node, by: str, request: TokenRequest) -> dict[str, Any]:
    row, secret = await issue(node, by, "caller", request.name, request.terms, request.ttl_ms)
    return {**_view(row), "token": secret}


async def create_join_string(node: Node, by: str, request: JoinRequest) -> dict[str, Any]:
    row, secret = await issue(
        node, by, "join", "join", {"labels": request.labels}, request.ttl_ms, uses_left=request.uses
    )
    return {**_view(row), "join": Credential(node.public_url, secret).to_join_string()}


async def list_tokens(node: Node) -> list[dict[str, Any]]:
    """The tokens and join strings that still work, or would if they were resumed."""
    query = sa.select(tokens).where(tokens.c.kind != "session", _live(node.database.now()))
    return [_view(row) for row in await node.database.select(query.order_by(tokens.c.created_at))]


def _named(name_or_id: str) -> sa.ColumnElement[bool]:
    return (tokens.c.id == name_or_id) | ((tokens.c.name == name_or_id) & (tokens.c.kind == "caller"))


async def revoke_tokens(node: Node, by: str, name_or_id: str) -> list[dict[str, Any]]:
    """What they sent and has not started is denied, or cancelled if an agent has it. What is running goes on."""
    now = node.database.now()

    def revoke(connection: sa.Connection) -> tuple[list[Row], list[Row], set[str]]:
        change = tokens.update().where(_named(name_or_id), _live(now)).values(revoked_at=now)
        revoked = rows(connection.execute(change.returning(tokens)))
        for row in revoked:
            _audit.note(connection, now, by, f"{row['kind']}_token.revoke", row["name"], id=row["id"])
        note_access_change(connection)
        ids = [row["id"] for row in revoked]
        halted = {"status": "denied", "code": "token_revoked", "message": "the job's token was revoked"}
        held = jobs.c.finished_at.is_(None) & (jobs.c.status == "pending_approval") & jobs.c.halted.is_(None)
        connection.execute(jobs.update().where(held, jobs.c.token_id.in_(ids)).values(halted=halted))
        denied = _moves.deny_unauthorized(connection, now)
        unstarted = commands.c.token_id.in_(ids) & commands.c.started.is_(None)
        return revoked, denied, _moves.cancel(connection, unstarted, by, now)[1]

    revoked, denied, agent_ids = await node.database.write(revoke)
    if not revoked:
        raise Refused("not_found", f"no live token has the name or id {name_or_id!r}")
    node.signals.fire("access", "")
    node.announce(denied, agent_ids)
    return [_view(row) for row in revoked]


async def resume_tokens(node: Node, by: str, name_or_id: str) -> list[dict[str, Any]]:
    """A name is enough only if one suspended token has it: of several, some may have been revoked since."""
    now = node.database.now()

    def resume(connection: sa.Connection) -> list[Row]:
        which = _named(name_or_id) & _live(now) & tokens.c.suspended_at.is_not(None)
        resumed = rows(
            connection.execute(tokens.update().where(which).values(suspended_at=None).returning(tokens))
        )
        if not resumed:
            raise Refused("not_found", f"no suspended token has the name or id {name_or_id!r}")
        if len(resumed) > 1:
            ids = ", ".join(row["id"] for row in resumed)
            raise Refused("conflict", f"several suspended tokens are named {name_or_id!r}; give an id: {ids}")
        _audit.note(
            connection, now, by, f"{resumed[0]['kind']}_token.resume", resumed[0]["name"], id=resumed[0]["id"]
        )
        return resumed

    return [_view(row) for row in await node.database.write(resume)]


def note_access_change(connection: sa.Connection) -> None:
    """Have every node look again at the connections that it holds open."""
    connection.execute(
        settings.update().where(settings.c.name == "access_version").values(value=os.urandom(8))
    )


def _live(now: int) -> sa.ColumnElement[bool]:
    return (
        tokens.c.revoked_at.is_(None)
        & (sa.func.coalesce(tokens.c.expires_at, now + 1) > now)
        & (sa.func.coalesce(tokens.c.uses_left, 1) > 0)
    )


def _view(row: Row) -> dict[str, Any]:
    shown = ("id", "kind", "name", "uses_left", "created_by", "created_at", "expires_at", "suspended_at")
    return {**{key: row.get(key) for key in shown}, **row["terms"]}
