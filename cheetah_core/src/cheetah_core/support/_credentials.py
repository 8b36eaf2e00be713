"""A server's address and a token for it, as a value, a join string and a file."""

import base64
import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from ..protocol import (
    ConfigError,
    Refused,
    decode,
    encode,
)
from ._state import write_private

_JOIN_PREFIX = "cheetah-join."


@dataclass(frozen=True)
class Credential:
    """A server's address and a token for it.

    A token is a secret, followed by a dot and the SHA-256 of the server's own CA if it has one.
    """

    url: str  # The server's.
    token: str = field(repr=False)  # The secret, which its ``repr`` leaves out.
    # For a join string: a secret of the enrolling agent's, with which the server gives it the same answer again.
    attempt: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", self.url.strip().rstrip("/"))
        object.__setattr__(self, "token", self.token.strip())
        if not re.fullmatch(r"[\w-]+(\.[0-9a-f]{64})?", self.token, re.ASCII):
            raise ConfigError("that is not a Cheetah token: it is empty, cut short or holds stray characters")
        try:
            parts = urlsplit(self.url)
            # Another transport's address may be only a path, as in unix:///run/cheetah.sock.
            is_path = parts.scheme not in ("http", "https") and ":///" in self.url
            sound = bool(parts.scheme and (parts.hostname or is_path) and parts.port != 0)
        except ValueError:
            sound = False
        if not sound:
            raise ConfigError(f"{self.url!r} is not a server address; write it like https://example.com:8470")
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ConfigError(f"{self.url} would send the token unencrypted; off loopback, use https")

    @property
    def fingerprint(self) -> str | None:
        """The CA to pin, or None to trust the system's."""
        return self.token.partition(".")[2] or None

    def to_join_string(self) -> str:
        """Both parts as one word."""
        return (
            f"{_JOIN_PREFIX}{base64.urlsafe_b64encode(self.url.encode()).decode().rstrip('=')}.{self.token}"
        )

    @classmethod
    def from_join_string(cls, text: str) -> Self:
        """The reverse of `to_join_string`."""
        # Terminals and mail wrap long lines.
        text = "".join(text.split())
        address, _, token = text.removeprefix(_JOIN_PREFIX).partition(".")
        try:
            url = base64.urlsafe_b64decode(address + "==").decode()
        except ValueError:
            url = ""
        if not (text.startswith(_JOIN_PREFIX) and url and token):
            raise ConfigError(
                f"that is not a whole join string; it starts with {_JOIN_PREFIX!r}, "
                "and `cheetah token join` prints one"
            )
        return cls(url, token)

    def save(self, path: Path) -> None:
        """To a file that only its owner can read."""
        write_private(path, encode({"format": 1, "url": self.url, "token": self.token}))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """What `save` stored, or None if there is no such file."""
        try:
            stored = decode(path.read_bytes())
            return cls(stored["url"], stored["token"])
        except FileNotFoundError:
            return None
        except (OSError, Refused, KeyError, TypeError, AttributeError) as error:
            raise ConfigError(f"cannot read the credential in {path}: {error}") from None


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
