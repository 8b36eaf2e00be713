"""Pages that hang, or run no script."""

import pytest

DEEP = (
    "let n = document.body; for (let i = 0; i < 40000; i++) n = n.appendChild(document.createElement('div'))"
)


@pytest.mark.parametrize(
    "html",
    [
        None,
        "<script>for (;;);</script>",
        "<script>setInterval(() => { for (;;); })</script><img src=/never>",
        "<script>for (;;) alert(1)</script>",
        "<div>" * 40_000,
        f"<body><script>{DEEP}</script>",
    ],
    ids=["never-loads", "loops", "loops-again", "alerts", "deep-markup", "deep-script"],
)
def test_a_hostile_page_costs_one_command(browser, site, html):
    never = site.serve(lambda _: site.closing.wait(), "/never")
    browser.do("navigate", url=site.serve("before"))
    url = site.serve(html) if html else never
    result = browser.run(
        "navigate", url=url, timeout_s=0.7, capture={"screenshot": True, "dom_content": True}
    )
    assert result.code in (["timeout"] if "div" not in (html or "") else [None, "timeout", "tab_crashed"])
    browser.do("navigate", url=site.serve("after"), timeout_s=10)
    assert browser.text() == "after"


def test_a_click_that_loops_forever_leaves_the_page_usable(browser, site):
    browser.do("navigate", url=site.serve("<p onclick='for (;;);'>still here</p>"))
    assert browser.run("click", selector="p", timeout_s=0.5).code == "timeout"
    assert browser.text() == "still here"


def test_actions_and_settling_work_where_scripts_are_off(browser, site):
    headers = {"Content-Security-Policy": "sandbox"}
    browser.do(
        "navigate", url=site.serve(lambda request: request.reply(b"<input type=checkbox>", 200, **headers))
    )
    assert browser.run("click", selector="input", timeout_s=8).status == "applied"
    assert browser.do("query_selector_all", selector=":checked")["count"] == 1
    assert browser.do("wait_settled", timeout_ms=10_000) == {"settled": True}
