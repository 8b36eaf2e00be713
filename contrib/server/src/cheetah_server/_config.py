"""The server's settings: server.toml, with the command line over it."""

from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from cheetah_core.protocol import Model
from cheetah_core.support import check_settings, duration_ms, is_loopback, read_toml

from ._selector import ScopeText

_Milliseconds = Annotated[int, BeforeValidator(lambda value: duration_ms(str(value)))]
_Glob = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:@*?\[\]!-]+$")]


def _host_and_port(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(f"{listen!r} is not an address and port, such as 127.0.0.1:8470 or [::]:8470")


def _check_listen(listen: str) -> str:
    _host_and_port(listen)
    return listen


def _check_public_url(url: str) -> str:
    parts = urlsplit(url)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or parts.path.strip("/")
    ):
        raise ValueError(f"{url!r} is not a scheme, host and port, such as https://cheetah.example.com:8470")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError("off loopback, the address must start with https://")
    return url.rstrip("/")


def _duration(default: str | None, description: str) -> Any:
    return Field(
        default=default,
        validate_default=True,
        description=description,
        json_schema_extra={"format": "duration"},
    )


class _Table(Model):
    model_config = ConfigDict(strict=False)


class ApprovalRule(_Table):
    """Commands that match every key given wait for a second person."""

    actions: list[_Glob] = Field(
        default=["*"],
        min_length=1,
        description="The actions to hold: names, globs, `plugin:NAME` or `bridge:NAME`.",
    )
    changes: bool = Field(default=False, description="Of those, only the ones that are not read-only.")
    on: ScopeText = Field(default="*", description="A selector for the agents, with no facts.")
    callers: list[_Glob] = Field(default=["*"], min_length=1, description="Names or globs of tokens.")
    expires: _Milliseconds = _duration("1h", "How long a held command waits.")


class Retention(_Table):
    """How long to keep finished commands and their blobs. Unset, history and blobs stay for ever."""

    history: _Milliseconds | None = _duration(None, "Commands and jobs that ended longer ago are deleted.")
    blobs: _Milliseconds | None = _duration(None, "Their blobs are, and the records stay.")
    events: _Milliseconds = _duration("7d", "Older events are deleted, and sooner if `history` is shorter.")
    copies: _Milliseconds = _duration("1d", "Files that a copy had to store are erased this long after it.")
    sensitive: _Milliseconds = _duration(
        "7d", "A sensitive command or a secret result that is unread is erased."
    )


class ServerConfig(_Table):
    """The keys of server.toml."""

    listen: Annotated[str, AfterValidator(_check_listen)] = Field(
        default="127.0.0.1:8470", description="Off loopback, the server always serves TLS."
    )
    public_url: Annotated[str, AfterValidator(_check_public_url)] | None = Field(
        default=None,
        description="The address that join strings carry. Default: from `listen` or the host's name.",
    )
    peer_url: Annotated[str, AfterValidator(_check_public_url)] | None = Field(
        default=None, description="How other nodes reach this one. Default: from `listen` or the host's name."
    )
    allowed_hosts: list[str] = Field(default=[], description="More names by which the server may be reached.")
    tls: bool = Field(default=False, description="Serve TLS on loopback too.")
    certificate: Path | None = Field(
        default=None, description="A PEM chain, in place of the server's own CA."
    )
    key: Path | None = Field(default=None, description="Its unencrypted PEM key.")
    database: str | None = Field(
        default=None, description="`postgresql://...` or `sqlite:///...`. Default: SQLite."
    )
    blobs: str | None = Field(
        default=None, description="A folder, or `s3://bucket/prefix`. Default: a folder."
    )
    heartbeat: _Milliseconds = _duration("10s", "Each end gives a link up after three silent ones.")
    agent_lost_after: _Milliseconds = _duration("60s", "When an absent agent's commands become `unknown`.")
    max_queued: int = Field(default=10_000, ge=1, description="Unfinished commands for one agent.")
    reserve_mb: int | None = Field(
        default=None,
        ge=0,
        description="With less free disk, new work is refused. Default: 512, or a tenth of a smaller disk.",
    )
    retention: Retention = Field(default_factory=Retention)
    approvals: list[ApprovalRule] = []

    @model_validator(mode="after")
    def _whole_certificate(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("give both certificate and key, or neither")
        return self

    @classmethod
    def load(cls, path: Path | None, **overrides: Any) -> Self:
        """Raises `ConfigError`. Overrides that are None or False are ignored."""
        table = read_toml(path) if path else {}
        check_settings(cls, table, str(path))
        for key in ("certificate", "key"):
            if path and key in table:
                table[key] = path.parent / table[key]
        given = {key: value for key, value in overrides.items() if value not in (None, False)}
        return check_settings(cls, table | given, "command line")

    @property
    def address(self) -> tuple[str, int]:
        return _host_and_port(self.listen)

    @property
    def pins_own_ca(self) -> bool:
        return self.serves_tls and self.certificate is None

    @property
    def serves_tls(self) -> bool:
        return self.tls or self.certificate is not None or not is_loopback(self.address[0])
