"""Which web origins the machine's owner allows.

A wildcard only ever covers public addresses, whatever DNS says later. A loopback or private
address is reached only through an origin whose host the owner wrote out.
"""

import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from ..protocol import ActionError, PolicyDenied, shorten

Resolver = Callable[[str, int], Awaitable[Sequence[str]]]

EVERY_PUBLIC = "*"
EVERYTHING = "any"

_PORTS = {"http": 80, "https": 443}
_PATTERN = re.compile(r"(https?)://(\*\.)?([^/:*@\[\]\s]+|\[[0-9a-f:.]+\])(?::(\d+|\*))?/?", re.IGNORECASE)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class Origin:
    """A scheme, host and port, with the host in lower-case ASCII."""

    scheme: str  # Such as https.
    host: str  # A name or an address.
    port: int  # The scheme's own, if the URL names none.

    @classmethod
    def of(cls, url: str) -> Self:
        """Raises ``invalid_url`` unless ``url`` is http or https, and means one host to every parser."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
            # Not from `hostname`, which is in Python's lower case: a final sigma differs.
            if not (written := parts.netloc.rpartition("@")[2]).isascii():
                host = _to_ascii(written.partition(":")[0])
            host.encode("idna")  # Refuses a label that is empty or too long.
        except ValueError:
            raise ActionError("invalid_url", "the URL's host or port is not valid") from None
        if parts.scheme not in _PORTS:
            raise ActionError("invalid_url", "only URLs that start with http:// or https:// are allowed")
        # Browsers end the host at a backslash and Python does not.
        if "\\" in parts.netloc or not re.fullmatch(r"[a-z0-9._:-]+", host):
            raise ActionError("invalid_url", f"{shorten(host, 100)!r} is not a valid host")
        return cls(parts.scheme, host, _PORTS[parts.scheme] if port is None else port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + ("" if self.port == _PORTS[self.scheme] else f":{self.port}")


def _to_ascii(host: str) -> str:
    """UTS 46, as browsers apply it. ``idna.encode`` would also refuse underscores and symbols."""
    import idna

    labels = idna.uts46_remap(host, std3_rules=False).split(".")
    for label in labels:
        for place, character in enumerate(label):
            if character in "\u200c\u200d" and not idna.valid_contextj(label, place):
                raise ValueError("a joiner is out of place")
    return ".".join(
        label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels
    )


@dataclass(frozen=True)
class _Rule:
    origin: Origin
    subdomains: bool
    any_port: bool

    @classmethod
    def parse(cls, pattern: str) -> Self:
        match = _PATTERN.fullmatch(pattern)
        if not match:
            raise ValueError(
                f"{pattern!r} is not an origin; write a scheme and host with no path, "
                'like "https://example.com" or "https://*.example.com"'
            )
        scheme, star, host, port = match.groups()
        try:
            origin = Origin.of(f"{scheme}://{host}" + (f":{port}" if port and port != "*" else ""))
        except ActionError as error:
            raise ValueError(f"{pattern!r} is not an origin: {error}") from None
        return cls(origin, bool(star), port == "*")

    def covers(self, origin: Origin) -> bool:
        mine = self.origin
        host = origin.host.endswith("." + mine.host) if self.subdomains else origin.host == mine.host
        return host and origin.scheme == mine.scheme and (self.any_port or origin.port == mine.port)


def check_pattern(pattern: str) -> str:
    """Return an entry of ``policy.origins``, or raise `ValueError`."""
    if pattern not in (EVERY_PUBLIC, EVERYTHING):
        _Rule.parse(pattern)
    return pattern


def is_public(address: str) -> bool:
    """Whether an IP address belongs to the open internet, also when wrapped in an IPv6 one."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip in _NAT64:
            return is_public(str(ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)))
        if wrapped := ip.ipv4_mapped or ip.sixtofour:
            return is_public(str(wrapped))
        if ip.is_site_local or ip.is_reserved:
            return False
    return ip.is_global and not ip.is_multicast


async def system_resolver(host: str, port: int) -> Sequence[str]:
    import trio  # Here, since a caller reads origins too.

    found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class Origins:
    """``policy.origins``. Refusals are `PolicyDenied`, and name the origin."""

    def __init__(self, patterns: Iterable[str], resolver: Resolver = system_resolver) -> None:
        patterns = set(patterns)
        self._everything = EVERYTHING in patterns
        self._every_public = EVERY_PUBLIC in patterns
        self._rules = [_Rule.parse(pattern) for pattern in patterns - {EVERY_PUBLIC, EVERYTHING}]
        self._resolver = resolver

    @property
    def named(self) -> list[str]:
        """The origins whose host the owner wrote out, in ASCII. One that is for any port ends in ``:*``."""
        return sorted({f"{rule.origin}{':*' * rule.any_port}" for rule in self._rules if not rule.subdomains})

    def is_named(self, origin: Origin) -> bool:
        """Whether ``origin`` is allowed at any address, private ones included."""
        return self._everything or any(rule.covers(origin) and not rule.subdomains for rule in self._rules)

    def check(self, url: str) -> Origin:
        """Judge ``url`` without DNS. Unless it `is_named`, `resolve` or `check_address` has the last word."""
        origin = Origin.of(url)
        if self.is_named(origin):
            return origin
        if not (self._every_public or any(rule.covers(origin) for rule in self._rules)):
            raise _denied(origin, "is not allowed")
        host = origin.host.rstrip(".")
        if host == "localhost" or host.endswith(".localhost"):
            raise _denied(origin, "is on loopback, which no wildcard covers")
        try:
            # inet_aton also reads the short, octal and hexadecimal forms that browsers accept.
            literal = str(ipaddress.ip_address(host if ":" in host else socket.inet_aton(host)))
        except (OSError, ValueError):
            return origin
        self.check_address(origin, literal)
        return origin

    def check_address(self, origin: Origin, address: str) -> None:
        """Refuse to reach ``origin`` at a loopback or private address unless it is named."""
        if not (self.is_named(origin) or is_public(address)):
            raise _denied(
                origin, f"is at the loopback or private address {address}, which no wildcard covers"
            )

    async def addresses(self, origin: Origin) -> Sequence[str]:
        """Look a host up, with no judgement. Raises `OSError` if it has no address."""
        return await self._resolver(origin.host, origin.port)

    async def resolve(self, url: str) -> Sequence[str]:
        """`check` ``url``, then look it up and check each address. Connect to one of those returned."""
        origin = self.check(url)
        addresses = await self.addresses(origin)
        for address in addresses:
            self.check_address(origin, address)
        return addresses


def _denied(origin: Origin, why: str) -> PolicyDenied:
    return PolicyDenied(
        f"origin {origin} {why}; add it to policy.origins in agent.toml, "
        f"or start the agent with --origin {origin}",
        rule="policy.origins",
    )
