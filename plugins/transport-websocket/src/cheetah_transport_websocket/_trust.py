"""Finds the CA that a token pins."""

import http.client
import ssl
import urllib.request

import trio

from cheetah_core import Credential, Refused, Unreachable, decode, innermost

_TIMEOUT_S = 10
_MAX_BYTES = 64 * 1024


async def tls_context(credential: Credential, *, direct: bool) -> ssl.SSLContext:
    """The context that trusts this server and no other. Raises `Unreachable`."""
    offered = None
    if credential.fingerprint:
        offered = await trio.to_thread.run_sync(_offered_ca, credential.url, direct, abandon_on_cancel=True)
    try:
        return credential.tls_context(offered)
    except Refused as error:
        # Whatever answers in the server's place must not be able to make the agent give up.
        raise Unreachable(error.message, error.code) from None


def _offered_ca(url: str, direct: bool) -> str:
    # Unverified, and so sent no secret. The answer counts only if it matches the fingerprint.
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.OpenerDirector()  # With no handler for redirects.
    opener.add_handler(urllib.request.ProxyHandler({} if direct else None))
    opener.add_handler(urllib.request.HTTPSHandler(context=unverified))
    try:
        with opener.open(f"{url}/healthz", timeout=_TIMEOUT_S) as response:
            return str(decode(response.read(_MAX_BYTES))["ca"])
    except (OSError, http.client.HTTPException) as error:
        raise Unreachable(f"cannot reach {url}: {innermost(error)}") from error
    except (Refused, KeyError, TypeError):
        return ""
