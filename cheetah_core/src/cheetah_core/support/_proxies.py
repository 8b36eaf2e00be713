"""Which proxy leads to a server."""

import re
from urllib.parse import quote, unquote, urlsplit

from ..protocol import ConfigError
from ._credentials import is_loopback

_PROXY = re.compile(
    r"(?:(https?)://|(?!\w+://))(?:([^:]*):?(.*)@)?([\w.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?/?", re.IGNORECASE
)


def proxy_for(url: str) -> str | None:
    """The environment's proxy for a server. Never one for loopback, where it would see a plain token.

    It is spelt so that every library reads it alike, since one that cannot would quote it, password and all.
    """
    parts = urlsplit(url)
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
    login = ":".join(quote(unquote(part), safe="", errors="replace") for part in (user or "", password or ""))
    return f"{scheme}://{f'{login}@' if user else ''}{host}:{port or (443 if scheme == 'https' else 80)}"
