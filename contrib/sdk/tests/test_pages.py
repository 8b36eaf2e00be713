"""Page tokens, in the format that the manual gives. The browser plugin's tests take them to an agent."""

import base64
import hmac
import json

import pytest

from cheetah_sdk import ConfigError, Refused, page_token

SECRET = "s" * 43
GOOD = {"origin": "https://shop.example", "challenge": "c"}


def test_a_token_is_signed_claims_about_one_origin_and_one_challenge():
    token = page_token(SECRET, origin="HTTPS://Shop.example:443/", challenge="c", label="é")
    body, signature = token.split(".")
    assert json.loads(base64.urlsafe_b64decode(body + "==")) == {**GOOD, "ttl_ms": 30_000, "label": "é"}
    assert signature == hmac.digest(SECRET.encode(), body.encode(), "sha256").hex()


def test_a_secret_as_an_editor_saves_it_gives_the_same_token():
    assert page_token(f"\ufeff{SECRET}\r\n", **GOOD) == page_token(SECRET, **GOOD)


@pytest.mark.parametrize(
    ("error", "bad"),
    [
        (ConfigError, {"secret": ""}),
        (ConfigError, {"origin": "shop.example"}),
        (ConfigError, {"ttl_s": 61}),
        (ConfigError, {"ttl_s": 0}),
        (ConfigError, {"label": "x" * 201}),
        (Refused, {"challenge": None}),
        (Refused, {"challenge": "x" * 201}),
        (Refused, {"challenge": "\ud800"}),
    ],
)
def test_the_sites_mistakes_are_told_from_the_visitors(error, bad):
    with pytest.raises(error):
        page_token(**{"secret": SECRET, **GOOD, **bad})
