"""The two requests that come before a connection: for the pinned CA, and to enrol.

They use the standard library, so that an agent loads httpcore only once it has a blob to move.
"""

import http.client
import ssl
import urllib.request

import trio

from cheetah_core import Credential, Refused, Unreachable
from cheetah_core.protocol import decode, encode, server_error

_TIMEOUT_S = 10
_MAX_BYTES = 64 * 1024


async def tls_context(credential: Credential) -> ssl.SSLContext | None:
    """The context that trusts this server and no other. Raises `Unreachable`."""
    if not credential.url.startswith("https:"):
        return None
    offered = None
    if credential.fingerprint:
        # Unverified, and so sent no secret. The answer counts only if it matches the fingerprint.
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        offered = await _fetch(
            credential, unverified, urllib.request.Request(f"{credential.url}/healthz"), "ca"
        )
    try:
        return credential.tls_context(offered)
    except Refused as error:
        # Whatever answers in the server's place must not be able to make the agent give up.
        raise Unreachable(error.message, error.code) from None


async def enroll(invitation: Credential, name: str) -> Credential:
    headers = {"Authorization": f"Bearer {invitation.token}"}
    headers |= {"Idempotency-Key": invitation.attempt} if invitation.attempt else {}
    request = urllib.request.Request(f"{invitation.url}/v1/enroll", encode({"name": name}), headers)
    return Credential(
        invitation.url, await _fetch(invitation, await tls_context(invitation), request, "token")
    )


async def _fetch(
    credential: Credential, tls: ssl.SSLContext | None, request: urllib.request.Request, key: str
) -> str:
    """One member of the JSON answer, or nothing if it has none of that name."""
    opener = credential.opener(tls)

    def send() -> tuple[int, bytes]:
        with opener.open(request, timeout=_TIMEOUT_S) as response:
            return response.status, response.read(_MAX_BYTES)

    try:
        status, body = await trio.to_thread.run_sync(send, abandon_on_cancel=True)
    except (OSError, http.client.HTTPException) as error:
        raise credential.unreachable(error) from error
    try:
        if status < 300:
            return str(decode(body).get(key, ""))
    except (Refused, AttributeError):
        pass
    raise server_error(credential.url, status, body)
