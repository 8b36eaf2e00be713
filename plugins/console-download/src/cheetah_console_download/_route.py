"""Decides how to reach an origin, so that the address which policy judged is the one connected to."""

from collections.abc import Sequence
from dataclasses import dataclass

from cheetah_core import ActionError, Origin, Origins, PolicyDenied
from cheetah_core.support import is_loopback

from ._params import Settings


@dataclass(frozen=True)
class Route:
    """``host`` is a checked address, or the origin's name where the proxy may look it up."""

    origin: Origin
    host: str
    proxy: str | None


async def find_routes(origin: Origin, origins: Origins, settings: Settings) -> Sequence[Route]:
    """The ways to try, in order. Raises `PolicyDenied`, or ``connect_error`` for an unknown host."""
    origins.check(str(origin))
    proxy = _proxy_for(origin)
    if proxy and (origins.is_named(origin) or settings.proxy_resolves):
        return [Route(origin, origin.host, proxy)]
    if proxy and origin.scheme == "http":
        # A proxy takes a plain request's Host from its URL, so an address there would fetch another site.
        raise PolicyDenied(
            f"the proxy would choose the address of {origin}, which only a wildcard allows; name it in "
            "policy.origins, or set plugins.console-download.proxy_resolves",
            rule="policy.origins",
        )
    try:
        addresses = await origins.resolve(str(origin))
    except OSError as error:
        raise ActionError(
            "connect_error", f"cannot look up {origin.host}: {error.strerror or error}"
        ) from None
    if proxy:  # httpcore writes an IPv6 address into CONNECT without its brackets, which few proxies take.
        addresses = sorted(addresses, key=lambda address: ":" in address)
    return [Route(origin, address, proxy) for address in addresses]


def _proxy_for(origin: Origin) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    if not proxy or is_loopback(origin.host) or proxy_bypass(f"{origin.host}:{origin.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
