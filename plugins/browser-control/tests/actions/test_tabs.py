"""Tabs, windows and the overlay, through each driver that opens tabs."""

import base64
import zlib

import pytest


def test_navigate_reports_the_final_url_and_status(tabbed, site):
    final = site.serve("<title>End</title>")
    went = tabbed.do("navigate", url=site.redirect(final))
    assert (went["url"], went["title"], went["status"]) == (final, "End", 200)
    assert tabbed.do("navigate", url=final + "#part")["url"] == final + "#part"
    assert tabbed.do("navigate", url=site.origin + "/absent")["status"] == 404
    empty = site.serve(lambda request: request.reply(b"", 500))
    assert tabbed.do("navigate", url=empty).items() >= {"url": empty, "status": 500}.items()
    assert tabbed.do("navigate", url=site.serve(f"<script>location = '{final}'</script>"))["url"] == final
    assert tabbed.do("navigate", url="about:blank")["status"] is None
    assert tabbed.run("navigate", url="http://absent.test/").code == "navigation_failed"


def test_navigate_can_return_before_the_images_load(tabbed, site):
    url = site.serve(f"<p>text</p><img src={site.serve(lambda _: site.closing.wait())}>")
    tabbed.do("navigate", url=url, wait_until="domcontentloaded")
    assert tabbed.do("get_page_info")["ready_state"] == "interactive"


def test_a_tab_is_made_listed_reported_focused_and_closed(tabbed, site):
    url = site.serve("<title>New</title>")
    made = tabbed.do("create_tab", url=url, capture={"dom_content": True})
    assert "<title>New" in made["_capture"]["dom_content"]
    target = {"tab_id": made["tab_id"]}

    async def reported():
        while not any(tab["url"] == url for tab in tabbed.harness.targets.get("tab_id", ())):
            await tabbed.harness.targets_reported.wait()

    tabbed.call(reported)
    listed = {
        "id": made["tab_id"],
        "url": url,
        "title": "New",
        "window_id": made["window_id"],
        "worker": False,
    }
    assert any(tab.items() >= listed.items() for tab in tabbed.tabs())
    assert tabbed.do("focus_tab", target=target)["focused"]
    assert tabbed.do("close_tab", target=target)["closed"]
    assert tabbed.run("get_text", target=target).code == "target_not_found"
    assert tabbed.run("close_tab").code == "missing_param"


def test_closing_a_tab_ends_its_held_lease(tabbed):
    target = {"tab_id": tabbed.do("create_tab")["tab_id"]}
    token = tabbed.do("acquire_lease", target=target)["token"]
    closed = tabbed.call(lambda: tabbed.harness.run("close_tab", target=target, lease=token))
    assert closed.status == "applied"
    assert tabbed.run("renew_lease", token=token).code == "lease_lost"


@pytest.mark.parametrize("opener", ["<a href={} target=_blank>go</a>", "<a onclick=window.open('{}')>go</a>"])
def test_click_reports_the_tab_that_it_opens(tabbed, site, opener):
    tabbed.do("navigate", url=site.serve(opener.format(site.serve("<p onclick=window.close()>popup</p>"))))
    (opened,) = tabbed.do("click", selector="a")["opened_tab_ids"]
    tabbed.target = {"tab_id": opened}
    tabbed.do("wait_for_element", selector="p")
    if "extension" not in tabbed.do("list_tabs", target={}):
        assert tabbed.do("get_page_info")["viewport"] == {"width": 1280, "height": 720}
    assert tabbed.do("click", selector="p")["clicked"]


def test_the_worker_window_takes_commands_with_no_target(tabbed, site):
    first = tabbed.do("navigate", url=site.serve("first"))["tab_id"]
    second = tabbed.do("create_worker_window", url=site.serve("second"))
    assert tabbed.text() == "second"
    assert tabbed.do("set_worker_window", target={"tab_id": first})["window_id"] != second["window_id"]
    assert tabbed.text() == "first"
    tabbed.do("set_worker_window", window_id=second["window_id"])
    assert tabbed.text() == "second"
    assert tabbed.run("set_worker_window", window_id=-1).code == "window_not_found"


def top_of(evidence):
    """A screenshot's first rows. Chrome's debugging bar moves after each navigation, so the height varies."""
    png, pixels, at = base64.b64decode(evidence["screenshot"]), b"", 8
    while at < len(png):
        size = int.from_bytes(png[at : at + 4])
        pixels += png[at + 8 : at + 8 + size] if png[at + 4 : at + 8] == b"IDAT" else b""
        at += size + 12
    return zlib.decompress(pixels)[:500_000]


def test_the_overlay_is_seen_but_is_in_neither_text_nor_dom(tabbed, site):
    strict = {"Content_Security_Policy": "default-src 'none'"}
    url = site.serve(lambda request: request.reply(b"<p>page</p>", **strict))
    capture = {"screenshot": True, "dom_content": True}
    plain = tabbed.do("navigate", url=url, capture=capture)["_capture"]
    tabbed.do("set_worker_overlay", text='"; } p { display: none')
    marked = tabbed.do("navigate", url=url, capture=capture)["_capture"]
    text = tabbed.text()
    hidden = tabbed.do("set_worker_overlay", visible=False, capture=capture)["_capture"]
    assert (text, marked["dom_content"]) == ("page", plain["dom_content"])
    assert top_of(marked) != top_of(plain) == top_of(hidden)


def test_a_page_that_asks_to_stay_holds_a_click_but_not_navigate(tabbed, site):
    away = site.serve("away")
    tabbed.do("navigate", url=site.serve(f"<body onbeforeunload='return 1'><a href={away}>stay</a>"))
    assert tabbed.do("click", selector="a", timeout_s=5)["dialogs"][0]["type"] == "beforeunload"
    assert tabbed.text() == "stay"
    assert tabbed.do("navigate", url=away)["url"] == away
