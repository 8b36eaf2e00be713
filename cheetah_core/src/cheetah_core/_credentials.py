"""Join strings, tokens and stored logins: what it takes to reach and trust one server."""

import base64
import hashlib
import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from ._errors import ConfigError, Refused
from ._json import decode, encode
from ._state import home, open_lock, write_private

if TYPE_CHECKING:
    import urllib.request

_JOIN_PREFIX = "cheetah-join."


@dataclass(frozen=True)
class Credential:
    """A server's address and a token for it.

    A token is a secret, followed by a dot and the SHA-256 of the server's own CA if it has one.
    """

    url: str
    token: str = field(repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", self.url.strip().rstrip("/"))
        object.__setattr__(self, "token", self.token.strip())
        if not re.fullmatch(r"[\w-]+(\.[0-9a-f]{64})?", self.token, re.ASCII):
            raise ConfigError("that is not a Cheetah token: it is empty, cut short or holds stray characters")
        try:
            parts = urlsplit(self.url)
            sound = bool(parts.scheme and parts.hostname and parts.port != 0)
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

    def proxy(self) -> str | None:
        """The environment's proxy for this server. Never one for loopback, where it would see a plain token."""
        parts = urlsplit(self.url)
        if is_loopback(parts.hostname or ""):
            return None
        import urllib.request

        proxy = urllib.request.getproxies().get("https")
        if not proxy or urllib.request.proxy_bypass(parts.netloc):
            return None
        proxy = proxy if "://" in proxy else f"http://{proxy}"
        if not re.fullmatch(r"https?://([^/\s]*@)?([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?/?", proxy):
            raise ConfigError(
                "https_proxy must be an HTTP proxy's address, such as http://proxy.example.com:3128"
            )
        return proxy

    def opener(self, tls: ssl.SSLContext | None) -> "urllib.request.OpenerDirector":
        """For blocking requests to this server. It follows no redirect, and returns errors as responses."""
        import urllib.request

        opener, proxy = urllib.request.OpenerDirector(), self.proxy()
        opener.add_handler(urllib.request.ProxyHandler({"https": proxy} if proxy else {}))
        opener.add_handler(urllib.request.HTTPSHandler(context=tls) if tls else urllib.request.HTTPHandler())
        return opener

    def tls_context(self, ca_pem: str | None) -> ssl.SSLContext:
        """Trust the pinned CA alone, given the certificate that the server offers as that CA."""
        if self.fingerprint is None:
            return ssl.create_default_context()
        try:
            der = ssl.PEM_cert_to_DER_cert(ca_pem or "")
        except ValueError:
            der = b""
        if hashlib.sha256(der).hexdigest() != self.fingerprint:
            raise Refused("wrong_server", f"{self.url} does not have the CA that the token was issued under")
        context = ssl.create_default_context(cadata=der)
        # This CA signs for one server only, so the name or address used to reach it does not matter.
        context.check_hostname = False
        return context

    def to_join_string(self) -> str:
        return (
            f"{_JOIN_PREFIX}{base64.urlsafe_b64encode(self.url.encode()).decode().rstrip('=')}.{self.token}"
        )

    @classmethod
    def from_join_string(cls, text: str) -> Self:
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


def login_path(*, temporary: bool = False) -> Path:
    """Where the login is stored. A temporary one counts only while its file is locked."""
    return home() / ("up-login.json" if temporary else "login.json")


def find_login() -> Credential | None:
    """The caller's credential: from the environment, a running ``cheetah up``, or the stored login."""
    url, token = os.environ.get("CHEETAH_URL"), os.environ.get("CHEETAH_TOKEN")
    if url and token:
        return Credential(url, token)
    stored = _temporary_login() or Credential.load(login_path())
    if token:
        if stored is None:
            raise ConfigError("CHEETAH_TOKEN is set, but CHEETAH_URL is not")
        return Credential(stored.url, token)
    if url and (stored is None or stored.url != url.strip().rstrip("/")):
        raise ConfigError("CHEETAH_URL is set, but CHEETAH_TOKEN is not")
    return stored


def _temporary_login() -> Credential | None:
    path = login_path(temporary=True)
    try:
        if path.exists():
            open_lock(path, shared=True).close()
    except BlockingIOError:
        return Credential.load(path)
    return None
