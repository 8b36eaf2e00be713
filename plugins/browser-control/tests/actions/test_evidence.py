"""browser-capture's requests, console and framed screenshots, through each of this package's drivers."""

import base64
import json
import struct
import zlib

import pytest


def answer_json(value, **headers):
    return lambda request: request.reply(
        json.dumps(value).encode(), Content_Type="application/json", **headers
    )


def test_requests_are_listed_for_allowed_origins_without_their_credentials(show, site, unlisted_site):
    api = site.serve(answer_json({"price": "9 €"}, Set_Cookie="jar=biscuit"), "/api")
    inner = unlisted_site.serve(
        f"<script>fetch('{api}?theirs').finally(() => parent.postMessage(1, '*'))</script>"
    )
    page = show(f"""<iframe src={inner}></iframe><script>onmessage = async () => {{
        await fetch("{unlisted_site.origin}/other", {{mode: "no-cors"}});
        const post = {{method: "POST", body: "posted", headers: {{Authorization: "Bearer b"}}}};
        await (await fetch("/api?mine&token=abcdef", post)).text();
        await (await fetch("/api-missing")).text();
        document.body.append("done") }}</script>""")
    page.do("wait_for_element", selector="text=done")
    listed = page.do("get_requests", limit=500)
    assert not [
        word
        for word in ("biscuit", "Bearer", "posted", "abcdef", "theirs", unlisted_site.origin)
        if word in str(listed)
    ]
    made, missing = page.do("get_requests", url="/api", type="fetch")["requests"][-2:]
    assert (made["url"], made["status"], missing["status"]) == (f"{api}?mine&token=********", 200, 404)
    assert made["method"] == (None if page.cooperative else "POST")
    assert page.do("get_requests", limit=1)["truncated"]
    assert page.run("get_requests", body_of=10**6).code == "request_not_found"
    result = page.run("get_requests", body_of=made["id"])
    if page.cooperative:
        assert result.code == "unsupported"
    else:
        assert json.loads(result.payload["body"]) == {"price": "9 €"}


def test_a_redirect_out_of_policy_gives_no_body(tabbed, site, unlisted_site):
    away = site.redirect(
        unlisted_site.serve(answer_json("classified", Access_Control_Allow_Origin="*")), "/away"
    )
    tabbed.do(
        "navigate", url=site.serve(f"<script>fetch('{away}').then(() => document.write('done'))</script>")
    )
    tabbed.do("wait_for_element", selector="text=done")
    hop = tabbed.do("get_requests", url="/away")["requests"][-1]
    assert (hop["status"], tabbed.run("get_requests", body_of=hop["id"]).code) == (302, "body_unavailable")


def test_the_console_has_messages_and_uncaught_errors_of_allowed_documents(show, unlisted_site):
    inner = unlisted_site.serve("<script>console.log('classified'); parent.postMessage(1, '*')</script>")
    page = show(f"""<iframe src={inner}></iframe><script>onmessage = () => document.body.append("ready")</script>
        <button onclick="console.warn('%s of %d', 'one', 2, [3]); Promise.reject('late'); null.x">b</button>""")
    page.do("wait_for_element", selector="text=ready")
    page.do("click", selector="button")
    warning, error, rejection = page.do("get_console", levels=["warning", "uncaught"])["messages"][-3:]
    assert (warning["level"], warning["text"]) == ("warning", "one of 2 [3]")
    assert (error["level"], error["text"][:9], rejection["text"]) == ("uncaught", "TypeError", "late")
    assert "classified" not in str(page.do("get_console", limit=500))


@pytest.mark.drivers("launched", "cooperative")
def test_the_journal_is_bounded(show):
    page = show(
        "<p onclick=\"for (let n = 0; n < 600; n++) console.log(n, n < 599 ? '' : 'x'.repeat(1e5))\">p</p>"
    )
    page.do("click", selector="p")
    said = page.do("get_console", limit=500)
    assert (len(said["messages"]), said["truncated"], said["messages"][0]["text"]) == (500, True, "100 ")
    assert len(said["messages"][-1]["text"]) <= 2000


def test_the_journal_never_shows_a_typed_secret_or_its_beginning(show, site):
    site.serve(lambda request: answer_json({"got": request.body.decode()})(request), "/echo")
    page = show("""<input type=password oninput="console.log(value, {value});
        fetch('/echo?q=' + encodeURIComponent(value), {method: 'POST', body: value}).then((got) => got.text())">""")
    page.do("type", selector="input", text="sésame/ouvre", keys=True)
    page.do("wait_settled")
    echoes = page.do("get_requests", url="/echo")["requests"][-9:]
    seen = (
        [] if page.cooperative else [page.do("get_requests", body_of=each["id"])["body"] for each in echoes]
    )
    assert set(seen) <= {'{"got": "********"}'}
    if not page.cooperative:
        show("elsewhere")
    assert {
        each["url"].partition("?")[2] for each in page.do("get_requests", url="/echo")["requests"][-9:]
    } == {"q=********"}
    said = str(page.do("get_console"))
    assert ("********" in said, "sésa" in said) == (True, False)


def picture(result):
    """The size of a capture's PNG and its first pixel, which no filter alters."""
    png, data, at = base64.b64decode(result["_capture"]["screenshot"]), b"", 8
    while at < len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        data += png[at + 8 : at + 8 + size] if kind == b"IDAT" else b""
        at += size + 12
    return struct.unpack_from(">II", png, 16), tuple(zlib.decompressobj().decompress(data, 4)[1:4])


def test_a_screenshot_shows_the_full_page_or_one_element(show):
    page = show("""<body style="margin:0"><div style="height:2000px;background:#f00"></div>
        <div style="height:100px;overflow:auto"><div style=height:900px></div>
        <div data-testid=deep style="width:60px;height:30px;background:#00f"></div></div>
        <div id=tall style="width:50px;height:1500px;background:#0f0"></div>""")

    def fault(**capture):
        return page.do("capture", capture=capture)["_capture"]["capture_errors"][0]["code"]

    if page.cooperative:
        assert (fault(screenshot_full_page=True), fault(screenshot_selector="#tall")) == ("unsupported",) * 2
        return
    page.do("scroll", y=500)
    (_, height), colour = picture(
        page.do("capture", capture={"screenshot": True, "screenshot_full_page": True})
    )
    assert (height, colour) == (3600, (255, 0, 0))
    assert picture(page.do("capture", capture={"screenshot_selector": "testid=deep"})) == (
        (60, 30),
        (0, 0, 255),
    )
    assert picture(page.do("capture", capture={"screenshot_selector": "#tall"})) == ((50, 1500), (0, 255, 0))
    assert page.do("get_page_info")["scroll"]["y"] == 500
    assert (fault(screenshot_selector="#none"), fault(screenshot_selector="body >> div")) == (
        "element_not_found",
        "ambiguous_selector",
    )
    show("<div style=height:900000px>")
    assert fault(screenshot_full_page=True) == "too_large"


async def test_the_journal_is_granted_by_its_own_names_and_not_by_capture(open_agent):
    for allow, granted in [
        (["capture", "plugin:browser-control"], False),
        (["plugin:browser-capture"], True),
    ]:
        async with open_agent(allow=[*allow, "check_policy"]) as agent:
            for action in ("get_requests", "get_console"):
                assert (await agent.run("check_policy", {"action": action})).payload["allowed"] is granted
