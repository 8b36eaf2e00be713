"""Whoever a request's token stands for."""

from dataclasses import dataclass
from typing import Literal, Self

from cheetah_core.protocol import Refused

from .._selector import parse_selector
from .._store import Row
from .limits import Limits

Role = Literal["admin", "operator", "viewer", "metrics"]


@dataclass(frozen=True)
class Caller:
    token_id: str
    name: str
    role: Role
    actions: list[str] | None = None
    on: str | None = None
    read_only: bool = False
    params: Limits | None = None
    expires_at: int | None = None

    @classmethod
    def of(cls, token: Row) -> Self:
        return cls(token["id"], token["name"], **token["terms"], expires_at=token["expires_at"])

    @property
    def scoped(self) -> bool:
        return self.actions is not None or self.on is not None or self.read_only

    @property
    def confined_to(self) -> str | None:
        """The one caller whose commands and jobs it sees, or None if it sees everyone's."""
        return self.name if self.scoped else None

    def sees_agent(self, agent: Row) -> bool:
        return self.on is None or parse_selector(self.on).matches(agent)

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
