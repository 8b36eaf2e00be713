"""``host:port``, as callers and owners write it."""

import re
from typing import NamedTuple

_ADDRESS = re.compile(r"(?:\[([0-9a-f:.]*:[0-9a-f:.]*)\]|([a-z0-9_.-]{1,253})):([0-9]{1,5}|\*)", re.I | re.A)


class Address(NamedTuple):
    host: str
    port: int | None  # None is any.

    def covers(self, other: "Address") -> bool:
        """Hosts are compared as they are written, so no look-up can make one stand for another."""
        return self.host == other.host and self.port in (None, other.port)


def parse_pattern(text: str) -> Address:
    """The port may be ``*``. Raises `ValueError`."""
    match = _ADDRESS.fullmatch(text)
    if not match or not (match[3] == "*" or 0 < int(match[3]) < 65536):
        raise ValueError("give HOST:PORT, such as 127.0.0.1:5432 or [::1]:80, with a port from 1 to 65535")
    return Address((match[1] or match[2]).lower(), None if match[3] == "*" else int(match[3]))


def parse_address(text: str) -> tuple[str, int]:
    """Raises `ValueError`."""
    host, port = parse_pattern(text)
    if port is None:
        raise ValueError("give one port, not *")
    return host, port
