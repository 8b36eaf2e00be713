"""Join strings, tokens and stored logins: what it takes to reach and trust one server."""

import base64
import hashlib
import ipaddress
import os
import re
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote, urlsplit

from ..protocol import (
    CheetahError,
    ConfigError,
    Refused,
    Unreachable,
    decode,
    encode,
    innermost,
    server_error,
)
from ._state import home, open_lock, write_private

if TYPE_CHECKING:
    import urllib.request

_JOIN_PREFIX = "cheetah-join."
_PROXY = re.compile(
    r"(?:(https?)://|(?!\w+://))(?:([^:]*):?(.*)@)?([\w.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?/?", re.IGNORECASE
)
# What a proxy says of a request's own shape, and so would say again.
_FINAL_STATUSES = {
    411: ("invalid_request", "it wants the length of a body in advance"),
    413: ("too_large", "the body is over its size limit"),
    414: ("too_large", "the URL is over its size limit"),
    415: ("invalid_request", "it does not take a body of this type"),
    431: ("too_large", "the headers are over its size limit"),
}


@dataclass(frozen=True)
class Credential:
    """A server's address and a token for it.

    A token is a secret, followed by a dot and the SHA-256 of the server's own CA if it has one.
    """

    url: str
    token: str = field(repr=False)
    # For a join string: a secret of the enrolling agent's, with which the server gives it the same answer again.
    attempt: str | None = field(default=None, repr=False)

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
        """The environment's proxy for this server. Never one for loopback, where it would see a plain token.

        It is spelt so that every library reads it alike, since one that cannot would quote it, password and all.
        """
        parts = urlsplit(self.url)
        if is_loopback(parts.hostname or ""):
            return None
        import urllib.request

        proxy = urllib.request.getproxies().get("https")
        if not proxy or urllib.request.proxy_bypass(parts.netloc):
            return None
        if not (match := _PROXY.fullmatch(proxy.strip())) or int(match[5] or 0) > 65535:
            raise ConfigError(
                "https_proxy must be an HTTP proxy's address, such as http://proxy.example.com:3128"
            )
        scheme, user, password, host, port = match.groups()
        scheme = (scheme or "http").lower()
        login = ":".join(
            quote(unquote(part), safe="", errors="replace") for part in (user or "", password or "")
        )
        return f"{scheme}://{f'{login}@' if user else ''}{host}:{port or (443 if scheme == 'https' else 80)}"

    def proxy_tls_context(self) -> ssl.SSLContext | None:
        """What verifies an https:// proxy: the system's authorities, whatever the server's is."""
        return ssl.create_default_context() if (self.proxy() or "").startswith("https:") else None

    def opener(self, tls: ssl.SSLContext | None) -> "urllib.request.OpenerDirector":
        """For blocking requests to this server. It follows no redirect, and returns errors as responses."""
        import urllib.request

        from ._tunnel import TunnelHandler

        opener = urllib.request.OpenerDirector()
        if tls is None:
            opener.add_handler(urllib.request.HTTPHandler())
        elif proxy := self.proxy():
            opener.add_handler(TunnelHandler(tls, proxy, self.proxy_tls_context()))
        else:
            opener.add_handler(urllib.request.HTTPSHandler(context=tls))
        return opener

    def unreachable(self, error: BaseException) -> Unreachable:
        """What a library's failure to connect to this server means."""
        reason = innermost(error)
        if dates := re.search(r"certificate (has expired|is not yet valid)", reason):
            other = "the server's" if self.fingerprint else "the certificate's dates"
            reason = (
                f"the {dates[0]} by this machine's clock, which says "
                f"{time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}; check that clock, and {other}"
            )
        proxy = self.proxy()
        route = f" through the proxy {urlsplit(proxy).netloc.rpartition('@')[2]}" if proxy else ""
        return Unreachable(f"cannot reach {self.url}{route}: {reason}")

    def refusal(self, status: int, body: bytes) -> CheetahError:
        """Like `server_error`, but a proxy's answer is final too if repeating the request cannot change it."""
        error = server_error(self.url, status, body)
        if isinstance(error, Unreachable) and status in _FINAL_STATUSES:
            code, cause = _FINAL_STATUSES[status]
            return Refused(code, f"a proxy in front of {self.url} answered with HTTP {status}: {cause}")
        return error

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
