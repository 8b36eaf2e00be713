"""Every question that the browser asks of the origin policy. Refusals are `ActionError`.

A tab may *show* only the origins that policy allows. What it shows may *reach* any public address, and
the private ones that policy names.
"""

import ipaddress
import logging
import re
from collections.abc import Iterable
from contextlib import suppress

from cheetah_core import ActionError, Origin, Origins, is_public
from cheetah_core.support import printable

# The launched browser's own services are pointed at this host, which is refused without a lookup.
NOWHERE = "nowhere.invalid"

_BLANK = re.compile(r"(about:blank([?#].*)?)?")

log = logging.getLogger("cheetah.agent")


async def confirm(origins: Origins, url: str) -> Origin:
    """Judge ``url``, by its addresses too unless it is named. Raises `OSError` if it has none."""
    origin = origins.check(url)
    if not origins.is_named(origin):
        await origins.resolve(url)
    return origin


async def check_load(origins: Origins, url: str) -> None:
    """`confirm`, for what is yet to load. With no address, the load fails by itself."""
    with suppress(OSError):
        await confirm(origins, url)


def check_shown(origins: Origins, url: str) -> Origin | None:
    """Judge what a tab shows or saves, as far as that can be done with no lookup. A blank page has no origin."""
    return None if _BLANK.fullmatch(url) else origins.check(url.removeprefix("blob:"))


def is_allowed(origins: Origins, url: str) -> bool:
    """Whether ``url`` has an origin, and one that a tab may show."""
    try:
        return check_shown(origins, url) is not None
    except ActionError:
        return False


def may_reach(origins: Origins, host: str, port: int, addresses: Iterable[str]) -> bool:
    """A host that is named counts under either scheme, since a connection shows none."""
    named = any(origins.is_named(Origin(scheme, host, port)) for scheme in ("http", "https"))
    return named or all(map(is_public, addresses))


def may_reach_anything(origins: Origins) -> bool:
    return origins.is_named(Origin("http", NOWHERE, 1))


async def reachable(origins: Origins, host: str, port: int) -> list[str]:
    """The addresses of a host, if a page may connect to them."""
    if host == NOWHERE:
        return []
    try:
        addresses = [str(ipaddress.ip_address(host))]
    except ValueError:
        try:
            addresses = list(await origins.addresses(Origin("http", host, port)))
        except OSError:
            return []
    if may_reach(origins, host, port, addresses):
        return addresses
    log.info("a page may not reach %s:%d: it is private, and not in policy.origins", printable(host), port)
    return []
