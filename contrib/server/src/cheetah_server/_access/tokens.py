"""Tokens and join strings. Only their hashes are stored."""

import asyncio
import base64
import hashlib
import math
import os
import secrets
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cheetah_core.protocol import AGENT_NAME, WHOLE, Model, Refused, Unreachable
from cheetah_core.support import Credential, did_you_mean

from .._cluster.signals import Signals
from .._selector import LabelKey, LabelValue, ScopeText
from .._store import Connection, Database, Row, audit, jobs, settings, tokens, transitions
from .caller import Caller, Role
from .limits import ParamLimits

if TYPE_CHECKING:
    from .authority import Authority

_RECHECK_S = 30

CallerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,127}$")]
_Lifetime = Annotated[int, Field(gt=0, le=36_500 * 86_400_000), WHOLE]


class TokenRequest(Model):
    """Tokens with one name count as one person, in history and for approvals."""

    name: CallerName = Field(description="History shows it as the caller.")
    role: Role = Field(description="What it may do.")
    actions: (
        Annotated[list[Annotated[str, Field(min_length=1, max_length=128)]], Field(max_length=256)] | None
    ) = Field(default=None, description="Only these: names, globs, `plugin:NAME` or `bridge:NAME`.")
    params: ParamLimits | None = Field(
        default=None,
        description="By action and then by name, the only params that it may send, each with the patterns of which "
        "it must match one. With no `actions`, it may send just these actions.",
    )
    on: ScopeText | None = Field(
        default=None, description="Only agents that match this selector, which has no facts."
    )
    read_only: bool = Field(default=False, description="Only actions that change nothing.")
    ttl_ms: _Lifetime | None = Field(default=None, description="How long it works. Default: until revoked.")

    @model_validator(mode="after")
    def _scope_means_something(self) -> Self:
        scoped = self.actions is not None or self.on or self.read_only or self.params
        if scoped and self.role == "admin":
            raise ValueError(
                "an admin can make any token, so a scope would mean nothing; use the operator role"
            )
        if scoped and self.role == "metrics":
            raise ValueError("the metrics role sends and reads no command, so it takes no scope")
        for action in self.params or ():
            if self.actions is not None and not any(
                ":" in each or fnmatchcase(action, each) for each in self.actions
            ):
                raise ValueError(
                    f"params: {action!r} is not among the token's actions{did_you_mean(action, self.actions)}"
                )
        return self

    @property
    def terms(self) -> Row:
        terms = self.model_dump(exclude={"name", "ttl_ms"})
        return terms | {"actions": list(self.params)} if self.params and self.actions is None else terms


class JoinRequest(Model):
    labels: dict[LabelKey, LabelValue] = Field(
        default={}, max_length=64, description="For the agents that it enrols."
    )
    uses: Annotated[int, WHOLE] = Field(
        default=1, ge=1, le=1_000_000, description="How many agents it can enrol."
    )
    ttl_ms: _Lifetime = Field(default=3_600_000, description="How long it works.")
    replace: Annotated[str, Field(pattern=AGENT_NAME)] | None = Field(
        default=None,
        description="An agent, enrolled or revoked. It enrols only that name, with that agent's labels, in its place.",
    )

    @model_validator(mode="after")
    def _one_replacement(self) -> Self:
        if self.replace and self.uses != 1:
            raise ValueError("a join string that replaces an agent has one use")
        return self


def digest(token: str) -> str:
    return hashlib.sha256(token.partition(".")[0].encode()).hexdigest()


def new_secret(authority: "Authority | None", kind: str, bits: bytes | None = None) -> str:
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


def caller_by_id(connection: Connection, token_id: str, now: int) -> Caller:
    return Caller.of(check_live(tokens.by_id(connection, token_id), "token", now))


def store_token(
    connection: Connection,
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
    tokens.add(connection, row)
    audit.note(connection, now, by, f"{kind}_token.create", name, id=row["id"], **terms)
    return row


@dataclass(frozen=True)
class Tokens:
    database: Database
    signals: Signals
    authority: "Authority | None"  # Set when clients are to pin the server's own CA.
    public_url: str

    async def find(self, secret: str, kind: Literal["caller", "join", "session"]) -> Row:
        """The live token, or `Refused` with the reason."""
        found = await self.database.read(tokens.by_hash, digest(secret))
        what = {"caller": "token", "join": "join string", "session": "session"}[kind]
        return check_live(found if found and found["kind"] == kind else None, what, self.database.now())

    async def caller(self, token_id: str) -> Caller:
        """Raises `Refused` once the token is no longer good."""
        return await self.database.read(caller_by_id, token_id, self.database.now())

    async def until_dead(self, caller: Caller) -> None:
        """Raises `Refused` as soon as the token is revoked or expires."""
        while True:
            with self.signals.listen("access", "") as changed:
                with suppress(Unreachable):
                    await self.caller(caller.token_id)
                left_ms = math.inf if caller.expires_at is None else caller.expires_at - self.database.now()
                await asyncio.wait([changed], timeout=min(max(left_ms / 1000, 0.05), _RECHECK_S))

    async def issue(
        self, by: str, kind: str, name: str, terms: Row, ttl_ms: int | None, **columns: Any
    ) -> tuple[Row, str]:
        """Store a new token of any kind. Returns its row and its secret."""
        secret, now = new_secret(self.authority, kind), self.database.now()
        columns["expires_at"] = ttl_ms and now + ttl_ms
        return await self.database.write(store_token, secret, by, kind, name, terms, now, **columns), secret

    async def create(self, by: str, request: TokenRequest) -> dict[str, Any]:
        row, secret = await self.issue(by, "caller", request.name, request.terms, request.ttl_ms)
        return {**_view(row), "token": secret}

    async def create_join_string(
        self, by: Caller, request: JoinRequest, replaced: Row | None
    ) -> dict[str, Any]:
        terms: Row = {"labels": request.labels}
        if replaced:
            terms |= {"replace": replaced["name"], "agent_id": replaced["id"]}
        row, secret = await self.issue(
            by.name, "join", "join", terms, request.ttl_ms, uses_left=request.uses, parent_id=by.token_id
        )
        return {**_view(row), "join": Credential(self.public_url, secret).to_join_string()}

    async def listing(self) -> list[dict[str, Any]]:
        return [_view(row) for row in await self.database.read(tokens.live, self.database.now())]

    async def revoke(self, by: str, name_or_id: str) -> list[dict[str, Any]]:
        """What they sent and has not started is denied, or cancelled if an agent has it. What is running goes on.

        The join strings that they made go with them.
        """
        now = self.database.now()

        def change(connection: Connection) -> tuple[list[Row], list[Row], set[str]]:
            revoked = tokens.revoke(connection, name_or_id, now)
            revoked += tokens.revoke_join_strings(connection, revoked, now)
            for row in revoked:
                audit.note(connection, now, by, f"{row['kind']}_token.revoke", row["name"], id=row["id"])
            settings.note_access_change(connection)
            ids = [row["id"] for row in revoked]
            jobs.deny_held(connection, ids)
            denied = transitions.deny_unauthorized(connection, now)
            return revoked, denied, transitions.cancel_unstarted(connection, ids, now)

        revoked, denied, agent_ids = await self.database.write(change)
        if not revoked:
            raise Refused("not_found", f"no live token has the name or id {name_or_id!r}")
        self.signals.fire("access", "")
        self.signals.announce(denied, agent_ids)
        return [_view(row) for row in revoked]

    async def resume(self, by: str, name_or_id: str) -> list[dict[str, Any]]:
        """A name is enough only if one suspended token has it: of several, some may have been revoked since."""
        now = self.database.now()

        def change(connection: Connection) -> Row:
            resumed = tokens.resume(connection, name_or_id, now)
            if not resumed:
                raise Refused("not_found", f"no suspended token has the name or id {name_or_id!r}")
            if len(resumed) > 1:
                ids = ", ".join(row["id"] for row in resumed)
                raise Refused(
                    "conflict", f"several suspended tokens are named {name_or_id!r}; give an id: {ids}"
                )
            (row,) = resumed
            audit.note(connection, now, by, f"{row['kind']}_token.resume", row["name"], id=row["id"])
            return row

        return [_view(await self.database.write(change))]


def _view(row: Row) -> dict[str, Any]:
    shown = ("id", "kind", "name", "uses_left", "created_by", "created_at", "expires_at", "suspended_at")
    unset = {"caller": {"params": None}, "join": {"replace": None}}.get(row["kind"], {})
    terms = {key: value for key, value in row["terms"].items() if key != "agent_id"}
    return {**{key: row.get(key) for key in shown}, **unset, **terms}
