"""Checks the token with which a site's backend vouches for one of its pages.

A token answers the random challenge of one connection. So it works once, and its age is measured on the
agent's own clock, from when the challenge was sent.
"""

import base64
import hmac

from pydantic import Field

from cheetah_core import Model, Origin, Refused
from cheetah_core.protocol import decode, validate

MAX_TTL_S = 60


class Claims(Model):
    origin: str
    challenge: str
    ttl_ms: int = Field(gt=0, le=MAX_TTL_S * 1000)
    label: str | None = Field(None, max_length=200)


def expired() -> Refused:
    return Refused("token_expired", "the page's token has expired")


def check_token(token: str, secret: str, *, origin: Origin, challenge: str, age_s: float) -> Claims:
    """Raises `Refused` with ``invalid_token`` or ``token_expired``."""
    body, _, signature = token.strip().partition(".")
    expected = hmac.new(secret.encode(), body.encode(), "sha256").hexdigest()
    if not hmac.compare_digest(signature.encode(), expected.encode()):
        raise Refused("invalid_token", "the token was not made with this agent's secret")
    try:
        claims = validate(Claims, decode(base64.urlsafe_b64decode(body + "==")))
    except (ValueError, Refused) as error:
        raise Refused("invalid_token", f"the token's claims are not valid: {error}") from None
    if claims.origin != str(origin):
        raise Refused("invalid_token", f"the token is for {claims.origin}, and the page is on {origin}")
    if claims.challenge != challenge:
        raise Refused("invalid_token", "the token was made for another connection")
    if age_s * 1000 > claims.ttl_ms:
        raise expired()
    return claims
