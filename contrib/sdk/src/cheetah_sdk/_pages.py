"""Tokens for cooperative pages. A site's backend makes them, and needs no server or client to do so."""

import base64
import hmac

from cheetah_core import Origin
from cheetah_core.protocol import ActionError, ConfigError, Refused, encode

_MIN_SECRET = 32
_MAX_TTL_S = 60
_MAX_TEXT = 200


def page_token(
    secret: str, *, origin: str, challenge: str, label: str | None = None, ttl_s: float = 30
) -> str:
    """Vouch for one connection of a page on ``origin`` to the agent that has ``secret``.

    Give one only to a visitor whose page the agent may read and drive. ``secret`` is what
    ``cheetah browser secret`` prints, and ``challenge`` is what the page posted. ``label`` shows in
    ``list_tabs``, and the page cannot alter it. ``ttl_s`` counts from when the agent made the challenge.

    Raises `Refused` for a challenge that no agent made, and `ConfigError` for any other bad argument.
    """
    secret = secret.removeprefix("\ufeff").strip()
    if len(secret) < _MIN_SECRET:
        raise ConfigError("the page secret is too short; use what `cheetah browser secret` prints")
    if not 0.001 <= ttl_s <= _MAX_TTL_S:
        raise ConfigError(f"ttl_s must be from 0.001 to {_MAX_TTL_S}, not {ttl_s}")
    if label is not None and len(label) > _MAX_TEXT:
        raise ConfigError(f"a page's label is at most {_MAX_TEXT} characters")
    if not isinstance(challenge, str) or not 0 < len(challenge) <= _MAX_TEXT:
        raise Refused("invalid_request", f"the challenge must be text of 1 to {_MAX_TEXT} characters")
    try:
        origin = str(Origin.of(origin))
    except ActionError as error:
        raise ConfigError(f"origin {origin!r}: {error.message}") from None
    claims = {"origin": origin, "challenge": challenge, "ttl_ms": round(ttl_s * 1000), "label": label}
    body = base64.urlsafe_b64encode(encode(claims)).rstrip(b"=")
    return f"{body.decode()}.{hmac.new(secret.encode(), body, 'sha256').hexdigest()}"
