"""Back, forward and reload; sessions; and the old rules that cover the new actions."""

from functools import partial

import pytest


def test_back_forward_and_reload_move_through_the_history(show, site):
    second = site.serve(
        "<h1>second</h1><a href=#part>part</a><p onclick=\"history.pushState(0, '', '?app')\">push</p>"
    )
    page = show(f"<h1>first</h1><a href={second}>on</a>")
    for selector in ("a", "a", "p"):
        page.do("click", selector=selector)
    assert page.run("go_forward").code == "no_history"
    assert [page.do("go_back")["url"] for _ in range(2)] == [f"{second}#part", second]
    page.do("go_back")
    assert page.text("h1") == "first"
    assert (page.do("go_forward")["url"], page.text("h1")) == (second, "second")
    site.routes[second.removeprefix(site.origin)] = "<h1>renewed</h1>"
    assert page.do("reload")["status"] == (None if page.cooperative else 200)
    assert page.text("h1") == "renewed"


def test_going_back_in_a_frame_is_waited_for(tabbed, site):
    inner = site.serve(f"<a href={site.serve('<p>two</p>')}>one</a>")
    tabbed.do("navigate", url=site.serve(f"<iframe src={inner}></iframe>"))
    tabbed.do("click", selector="a", frame="iframe")
    tabbed.do("go_back")
    assert tabbed.text(frame="iframe") == "one"


def test_a_reload_sends_a_form_again_only_if_told_to(tabbed, site):
    tabbed.do(
        "navigate", url=site.serve(f"<form method=post action={site.serve('paid', '/pay')}><button>Pay")
    )
    tabbed.do("click", selector="button")
    assert tabbed.run("reload").code == "form_resubmission"
    assert site.requests.count(("POST", "/pay")) == 1
    tabbed.do("reload", dialog="accept")
    assert site.requests.count(("POST", "/pay")) == 2


def test_going_back_to_a_forms_answer_that_was_not_kept_fails_and_says_why(browser, site):
    answer = site.serve(lambda request: request.reply(b"paid", Cache_Control="no-store"), "/once")
    browser.do("navigate", url=site.serve(f"<form method=post action={answer}><button>Pay"))
    browser.do("click", selector="button")
    browser.do("navigate", url=site.serve("next"))
    result = browser.run("go_back")
    assert (result.code, "answered a form" in result.error.message) == ("navigation_failed", True)
    assert site.requests.count(("POST", "/once")) == 1


def test_a_reload_that_is_redirected_out_of_policy_leaves_the_page(tabbed, site, unlisted_site):
    tabbed.do("navigate", url=site.serve("<p>here</p>", "/moves"))
    site.redirect(unlisted_site.serve("no"), "/moves")
    assert tabbed.run("reload").code == "policy_denied"
    assert tabbed.text("p") == "here"


def test_a_persons_earlier_site_is_neither_entered_nor_named(chrome, person, site, unlisted_site, eventually):
    tab = person.open(unlisted_site.serve("private"), newWindow=True)
    url = site.serve("<p>shared</p>")
    person.run(tab, f"location.href = '{url}'")
    eventually(lambda: person.targets()[tab] == url)
    person.press("#share")
    chrome.aim(url)
    result = chrome.run("go_back")
    assert (result.code, str(unlisted_site.server_port) in str(result)) == ("policy_denied", False)
    assert chrome.text("p") == "shared"


def test_going_back_shows_no_secret_that_was_typed_there(browser, site):
    browser.do("navigate", url=site.serve(f"<form action={site.serve('sent')}><input name=q type=password>"))
    browser.do("type", selector="input", text="hunter2")
    browser.do("press_key", key="Enter")
    browser.do("navigate", url=site.serve("elsewhere"))
    assert browser.do("go_back")["url"].endswith("?q=********")


def test_a_session_shares_its_cookies_with_its_own_tabs_alone(browser, site, private_site):
    def whoami(request):
        request.reply(f"<p>{request.headers['Cookie']}</p><a href=/whoami target=_blank>again</a>".encode())

    def open_in(session, url):
        return {"tab_id": browser.do("create_tab", url=url, session=session)["tab_id"]}

    who = site.serve(whoami, "/whoami")
    for name in ("ann", "bob"):
        open_in(name, site.serve(lambda request, name=name: request.reply(b"", Set_Cookie=f"user={name}")))
    tabs = {name: open_in(name, who) for name in ("ann", "bob", None)}
    seen = [browser.text("p", target=tab) for tab in tabs.values()]
    assert (seen[:2], "user=" in seen[2]) == (["user=ann", "user=bob"], False)

    (popup,) = browser.do("click", selector="a", target=tabs["ann"])["opened_tab_ids"]
    assert browser.text("text=user", target={"tab_id": popup}) == "user=ann"
    (item,) = browser.do("download_files", url=who, target=tabs["bob"], suggested_dir="session")["items"]
    assert "user=bob" in (browser.workdir / item["path"]).read_text()

    # The same policy holds as in any other tab.
    browser.do("navigate", url=site.serve(f"<img src={private_site.origin}>"), target=tabs["bob"])
    assert (
        browser.run("navigate", url=site.redirect(private_site.origin), target=tabs["bob"]).code
        == "policy_denied"
    )
    assert private_site.connections == 0

    anns = [tab["id"] for tab in browser.tabs() if tab.get("session") == "ann"]
    assert browser.do("close_session", session="ann") == {"session": "ann", "closed_tab_ids": anns}
    assert (len(anns), {tab.get("session") for tab in browser.tabs()} - {None}) == (3, {"bob"})
    assert browser.run("close_session", session="ann").code == "session_not_found"
    assert browser.text("p", target=open_in("ann", who)) == "None"


def test_the_extension_has_no_sessions(chrome):
    assert chrome.run("create_tab", session="ann").code == "unsupported"
    assert chrome.run("close_session", session="ann").code == "unsupported"


@pytest.mark.parametrize(
    ("old", "covered"),
    [
        ("click", {"set_checked": {"selector": "p", "checked": True}, "drag": {"selector": "p", "to": "p"}}),
        ("navigate", {"go_back": {}, "go_forward": {}, "reload": {}}),
        ("get_attribute", {"get_value": {"selector": "p"}, "get_requests": {}, "get_console": {}}),
        ("get_dom", {"get_value": {"selector": "p"}, "get_requests": {}, "get_console": {}}),
        ("close_tab", {"close_session": {"session": "a"}}),
        ("press_key", {"type": {"selector": "p", "text": "a\n", "keys": True}}),
    ],
)
async def test_denying_an_old_action_denies_the_new_ways_to_its_effect(open_agent, old, covered):
    async with open_agent(deny=[old]) as agent:
        for action, params in covered.items():
            result = await agent.run(action, params)
            assert (result.status, result.started) == ("denied", False), action


def test_an_effect_that_the_server_withholds_is_denied_and_the_plain_action_is_not(browser, site):
    (browser.workdir / "a").write_text("a")
    html = "<input type=file><textarea></textarea><input id=on oninput=b.focus()><button id=b onclick=remove()>Pay"
    browser.do("navigate", url=site.serve(html))
    for action, params, code in [
        ("upload_files", {"selector": "input", "paths": ["a"]}, None),
        ("upload_files", {"selector": "button", "paths": ["a"]}, "policy_denied"),
        ("type", {"selector": "textarea", "text": "a\n"}, None),
        ("type", {"selector": "textarea", "text": "b", "keys": True}, None),
        ("type", {"selector": "textarea", "text": "c\n", "keys": True}, "policy_denied"),
        ("type", {"selector": "#on", "text": "d ", "keys": True}, "invalid_value"),
    ]:
        withheld = browser.harness.descriptors[action]["traits"]["may_also"]
        result = browser.call(partial(browser.harness.run, action, params, withheld=withheld))
        assert result.code == code, params
        assert code != "policy_denied" or result.error.details == {"by": "central_policy", "rule": "also"}
    assert (browser.text("button"), browser.do("get_value", selector="textarea")["value"]) == ("Pay", "a\nb")


async def test_an_upload_clicks_a_button_only_where_clicks_are_allowed(open_agent, site, tmp_path):
    (tmp_path / "a").write_text("a")
    async with open_agent(tmp_path, deny=["click"]) as agent:
        await agent.run("navigate", {"url": site.serve("<input type=file><button onclick=this.remove()>Pay")})
        results = [
            await agent.run("upload_files", {"selector": each, "paths": ["a"]})
            for each in ("input", "button")
        ]
        assert [result.code for result in results] == [None, "policy_denied"]
        assert (await agent.run("get_text", {"selector": "button"})).payload == {"text": "Pay"}
