"""The secrets of URLs, and params that may be secret."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cheetah_core import ActionError, action
from cheetah_core.protocol import MASK, mask_params, mask_urls
from cheetah_core.testing import open_harness


@pytest.mark.parametrize(
    "text",
    [
        "https://b.s3.test/k?X-Amz-Credential=<AKIA%2F2027>&X-Amz-Expires=60&X-Amz-Signature=<ab12>",
        "https://a.blob.test/c?sv=2024&sig=<a%2Bb/c=>",
        "https://app.test/back#access_token=<ey.J-a_b>&state=1",
        "https://app.test/?Token=<a>&user[password]=<b>&apiKey=<c>&client_secret=<d>",
        "https://maps.test/?key=<AIzaSyA1234567890abc>&code=US&sort_key=name",
        "curl -O 'https://me:<p@ss>$<w:rd>@files.test/a@b' && psql postgresql://:<x>@db/app",
        "git clone https://<ghp_0123456789abcdefghij>@git.test/a ssh://git@git.test/b",
        '<<a href="https://a.test/get?a=1&amp;token=<abc>">>',
        '{"next": "https://a.test/page?a=1\\u0026token=<abc>"}',
        "postgresql://app:<a^b>&<ä>(<c/d>@db:5432/shop",
        "https://a.test/?password=<a!b@c>$<d>|<e>&page=2",
        "jdbc:sqlserver://db:1433;user=app;password=<a!b>;encrypt=true",
        "https://a.test/in?next=https%3A%2F%2Fb.test%2F%3Ftoken%3D<abc>%26page%3D2",
        "https://a.test:8443/people/@someone http://[::1]:80/a@b",
        "curl https://a.test/?token=<abc>;reboot && curl https://a.test/&&pass=/srv /tmp/a?token=/../srv",
        "http://localhost:8000/a?design=1&tokens_left=3&author=me&bypass=1 me@example.com",
    ],
)
def test_just_the_secrets_are_masked(text):
    """Each secret is between angle brackets, which are doubled to stand for themselves."""
    pieces = text.replace("<<", "\0").replace(">>", "\1").replace(">", "<").split("<")
    real = "".join(pieces).translate({0: "<", 1: ">"})
    shown = "".join(MASK if odd % 2 else piece for odd, piece in enumerate(pieces)).translate(
        {0: "<", 1: ">"}
    )
    assert mask_urls(real) == mask_urls(shown) == shown


def test_output_is_masked_also_where_a_query_has_no_host_before_it():
    assert mask_urls("GET /a?b=1&token=abc HTTP/1.1", anywhere=True) == f"GET /a?b=1&token={MASK} HTTP/1.1"


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["x://", "a:", "@", "?token=", "&sig=", "b", *" ;|&`(<>'\"\\\n"]), max_size=12)
)
def test_a_mask_hides_no_shell_syntax_and_leaves_json_whole(pieces):
    text = "".join(pieces)
    for mark in " ;|&`(<>'\"\\\n":
        assert mask_urls(text).count(mark) == text.count(mark)
    assert isinstance(json.loads(mask_urls(json.dumps(text))), str)


DESCRIPTOR = {
    "schema": {
        "properties": {
            "argv": {"type": "array", "items": {"type": "string"}},
            "free": {},
            "env": {"writeOnly": True},
            "stdin": {"writeOnly": True},
            "text": {"x-secret-if": "secret"},
            "secret": {},
        }
    }
}


def test_a_url_is_masked_in_any_param():
    params = {"argv": ["curl", "http://a/?token=x"], "free": {"deep": ["http://u:p@a/"]}}
    assert mask_params(params, DESCRIPTOR) == {
        "argv": ["curl", f"http://a/?token={MASK}"],
        "free": {"deep": [f"http://u:{MASK}@a/"]},
    }


@pytest.mark.parametrize("descriptor", [DESCRIPTOR, None])
def test_an_outline_has_names_and_sizes_and_no_values(descriptor):
    shown = mask_params({"env": {"LD_PRELOAD": "/x.so"}, "stdin": "é" * 600}, descriptor, outline=True)
    assert shown == {"env": {"LD_PRELOAD": MASK}, "stdin": f"{MASK} (1,200 bytes)"}


def test_text_that_may_be_secret_shows_only_once_cleared():
    assert mask_params({"text": "a"}, DESCRIPTOR)["text"] == MASK
    assert mask_params({"text": "a"}, DESCRIPTOR, cleared=True)["text"] == "a"
    assert mask_params({"text": "a", "secret": True}, DESCRIPTOR, cleared=True)["text"] == MASK


async def test_a_commands_own_secrets_are_not_echoed_and_its_content_stays_exact():
    @action(summary="Fetch.", schema=False)
    async def fetch(ctx, params):
        url = params["url"]
        await ctx.progress({"item": {"url": url}})
        payload = {"items": [{"final_url": url}], "next_url": "http://a/?token=found", "text": url}
        raise ActionError("broken", f"cannot get {url}", payload=payload, details={"url": url})

    real, shown = "http://a/?token=sent", f"http://a/?token={MASK}"
    async with open_harness(actions=[fetch]) as harness:
        result = await harness.run("fetch", {"url": real})
    assert result.payload == {
        "items": [{"final_url": shown}],
        "next_url": "http://a/?token=found",
        "text": real,
    }
    assert result.progress == [{"item": {"url": shown}}]
    assert (result.error.message, result.error.details) == (f"cannot get {shown}", {"url": shown})


@pytest.mark.parametrize("as_json", [False, True])
def test_no_log_line_or_traceback_has_them(as_json):
    program = f"""
import logging, sys, cheetah_core.support
cheetah_core.support.log_to_stderr(as_json={as_json})
logging.getLogger("a.library").error("got %s", sys.argv[1], exc_info=ValueError(sys.argv[1]))
"""
    done = subprocess.run(
        [sys.executable, "-c", program, "http://a/?token=abc"], capture_output=True, text=True
    )
    assert (done.stderr.count(f"token={MASK}"), "abc" in done.stderr) == (2, False)
