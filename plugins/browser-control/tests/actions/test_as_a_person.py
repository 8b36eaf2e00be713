"""Actions and snapshots see, reach and change what a person would, in every driver."""

import pytest

LOG = "<pre id=log></pre><script>const say = (text) => { log.textContent += text + ';' }</script>"


def test_actions_take_the_visible_copy(show):
    form = """<form {0} oninput=say('{1}')><input name=mail><select><option>a<option>b</select>
        <button type=button onclick=say('{1}')>go</button></form>"""
    page = show(LOG + form.format("hidden", "no") + form.format("", "yes"))
    page.do("type", selector="[name=mail]", text="a")
    page.do("press_key", selector="[name=mail]", key="b")
    page.do("select_option", selector="select", label="b")
    page.do("click", selector="button")
    assert page.text("#log") == "yes;" * 4


@pytest.mark.drivers("launched")
def test_every_action_and_the_snapshot_agree_on_what_is_visible(show):
    hidden = [
        "<button style=visibility:hidden>{}</button>",
        "<p style=opacity:0><button>{}</button></p>",
        "<p style='height:0;overflow:hidden'><button>{}</button></p>",
        "<button style='position:absolute;left:-9999px'>{}</button>",
        "<p style='position:fixed;left:100%;overflow:auto'><button>{}</button></p>",
        "<details><summary></summary><button>{}</button></details>",
    ]
    shown = [
        "<button style=display:contents>{}</button>",
        "<p style='height:0;overflow:hidden'><button style='position:fixed;right:0;top:90px'>{}</button></p>",
        "<p style='height:30px;overflow:auto'><button style=margin-top:2000px>{}</button></p>",
        "<button aria-hidden=true>{}</button>",
    ]
    cases = list(enumerate(hidden + shown))
    page = show("".join(html.format(f"word{n}").replace("<button", f"<button id=b{n}") for n, html in cases))
    snapshot = page.do("get_snapshot")["snapshot"]
    for n, html in cases:
        at = {"selector": f"#b{n}", "timeout_ms": 0}
        verdicts = [
            page.do("get_element_info", **at)["visible"],
            page.run("wait_for_element", state="visible", **at).status == "applied",
            page.run("click", **at).status == "applied",
            f"word{n}" in snapshot,
        ]
        assert verdicts == [html in shown] * 4, html


@pytest.mark.drivers("launched", "cooperative")
def test_a_hidden_checkbox_is_worked_by_its_label(show):
    page = show("<label><input type=checkbox hidden>Agree</label>")
    page.do("click", selector="input")
    assert page.do("get_snapshot")["snapshot"].startswith('- checkbox "Agree" checked @e')


@pytest.mark.drivers("launched", "cooperative")
def test_a_link_in_a_boxs_label_does_not_take_its_click(show):
    page = show("""<label style=display:inline-block><input type=checkbox hidden>I accept
        <a href=/terms>the terms and conditions</a> here.</label>""")
    page.do("set_checked", selector="input", checked=True)
    (page.workdir / "a").write_text("a")
    assert page.run("upload_files", selector="label", paths=["a"]).code == "element_not_editable"
    assert page.do("get_value", selector="input")["checked"]


@pytest.mark.drivers("launched", "cooperative")
def test_a_field_is_waited_for_until_it_is_enabled_and_has_the_option(show):
    page = show("""<input id=a readonly><select id=b disabled><option>x</select><select id=c></select><script>
        const steps = [() => a.readOnly = false, () => b.disabled = false, () => c.add(new Option("y"))];
        onclick = () => setTimeout(steps.shift(), 150)</script><button>next</button>""")
    for action, params, code in [
        ("type", {"selector": "#a", "text": "t"}, "element_not_editable"),
        ("select_option", {"selector": "#b", "label": "x"}, "element_not_editable"),
        ("select_option", {"selector": "#c", "label": "y"}, "option_not_found"),
    ]:
        assert page.run(action, timeout_ms=0, **params).code == code
        page.do("click", selector="button")
        page.do(action, timeout_ms=10_000, **params)


@pytest.mark.drivers("launched")
def test_nothing_is_entered_behind_a_modal_until_it_goes(show):
    page = show(f"""{LOG}<input oninput=say(value)><select oninput=say(value)><option>a<option>b</select>
        <dialog id=d><button onclick="setTimeout(() => d.close(), 200)">ok</button></dialog>
        <script>d.showModal()</script>""")
    assert page.run("type", selector="input", text="x", timeout_ms=0).code == "element_not_interactable"
    assert (
        page.run("select_option", selector="select", index=1, timeout_ms=0).code == "element_not_interactable"
    )
    page.do("click", selector="button")
    page.do("type", selector="input", text="y")
    assert page.text("#log") == "y;"


@pytest.mark.drivers("launched", "cooperative")
def test_type_says_what_the_field_took(show):
    page = show("""<input id=short maxlength=4><input id=loud oninput="value = value.toUpperCase()">
        <input id=deaf oninput="value = ''"><input id=shut onbeforeinput="return false">
        <p id=editor contenteditable oninput="queueMicrotask(() => this.textContent = 'a')">a</p>""")
    assert page.do("type", selector="#short", text="abc😀")["truncated"]
    assert "truncated" not in page.do("type", selector="#short", text="d")
    assert 'value="abcd"' in page.do("get_snapshot")["snapshot"]
    assert page.do("type", selector="#loud", text="a")["value"] == "A"
    assert "value" not in page.do("type", selector="#loud", text="b", secret=True)
    for field in ("#short", "#deaf", "#shut", "#editor"):
        result = page.run("type", selector=field, text="x")
        assert (result.status, result.code) == ("failed", "invalid_value"), field


@pytest.mark.drivers("launched")
def test_a_choice_that_the_page_undoes_fails(show):
    page = show("<select onchange='selectedIndex = 0'><option>a<option>b</select>")
    assert page.run("select_option", selector="select", label="b").code == "invalid_value"


@pytest.mark.drivers("launched", "cooperative")
def test_a_click_avoids_what_its_own_pointer_reveals(show):
    row = "<div id={0} onclick=say(id)>Row<button style='inset:0 {1}' onclick=say('delete')>Delete</button></div>"
    page = show(f"""<style>div {{position:relative;height:40px}} button {{display:none;position:absolute;width:auto}}
        div:hover button {{display:block}} #full button {{width:100%}} #part button {{width:40%}}</style>
        {row.format("part", "30%")}{row.format("full", "0")}{LOG}""")
    page.do("click", selector="#part")
    page.do("click", selector="#part")
    if not page.cooperative:  # Its pointer is made up, and reveals nothing.
        assert "<button>" in page.run("click", selector="#full", timeout_ms=0).error.message
    assert page.text("#log") == "part;part;"


def test_a_click_on_a_wrapper_reaches_the_link_that_it_stands_for(tabbed, site):
    html = f"{LOG}<span style=padding:9px><a href=# onclick=say('next')>Next</a></span>"
    tabbed.do("navigate", url=site.serve(html))
    tabbed.do("click", selector="span")
    assert tabbed.text("#log") == "next;"


@pytest.mark.drivers("launched")
def test_a_click_waits_for_aria_disabled(show):
    page = show(f"""{LOG}<p id=p role=button aria-disabled=true onclick=say(ariaDisabled)><b>b</b></p>
        <button onclick="setTimeout(() => p.ariaDisabled = false, 200)">on</button>""")
    for selector in ("#p", "b"):
        assert "disabled" in page.run("click", selector=selector, timeout_ms=0).error.message
    page.do("click", selector="button")
    page.do("click", selector="#p")
    assert page.text("#log") == "false;"


@pytest.mark.drivers("launched")
def test_scroll_finds_the_pane_that_holds_the_content(show):
    pane = "<div id={} style='flex:{};overflow:auto'><p style=height:5000px>text</p></div>"
    page = show(
        f"<main style=display:flex;height:100vh>{pane.format('side', 1)}{pane.format('wide', 4)}</main>"
    )
    assert page.do("scroll", y=300) == {"x": 0, "y": 300}
    assert page.do("get_element_info", selector="#wide p")["rect"]["y"] < -250
    assert page.do("scroll", selector="#side p", y=50) == {"x": 0, "y": 50}
    page.do("scroll", y=0, absolute=True)
    assert page.do("scroll", y=-10)["moved"] is False


def test_a_launched_browser_has_a_mouse(browser, site):
    style = "a {display:none} @media (hover: hover) and (pointer: fine) {nav:hover a {display:block}}"
    browser.do("navigate", url=site.serve(f"<style>{style}</style><nav>Menu<a href=#in>In</a></nav>"))
    browser.do("hover", selector="nav")
    browser.do("click", selector="a")
    assert browser.do("get_page_info")["url"].endswith("#in")


@pytest.mark.drivers("launched", "cooperative")
def test_a_snapshot_has_every_word_state_and_control(show):
    many = "".join(f"<option>o{n}" for n in range(60))
    page = show(f"""<div id=d style=cursor:pointer>Open</div><ul><li style=cursor:pointer><b>Row</b></ul>
        <label>Shown <input aria-label=Other></label><label for=gone>Orphan</label><input id=gone hidden>
        <button aria-label=Close aria-expanded=false aria-pressed=true>Dismiss</button>
        <a href=#>{"long " * 50}end</a><select multiple><option value=1 selected>One<option selected>Two</select>
        <select id=many>{many}</select>{LOG}<script>d.addEventListener('click', () => say('open'))</script>""")
    snapshot = page.do("get_snapshot")["snapshot"]
    for part in [
        '- generic "Open" @e',
        "- listitem @e",
        '- "Shown"',
        '- "Orphan"',
        'button "Close" pressed collapsed',
        '- "Dismiss"',
        "long end",
        'selected=["One","Two"]',
        "more_options=10",
    ]:
        assert part in snapshot
    assert snapshot.count("Open") == 1
    assert '"o59"' in page.do("get_snapshot", selector="#many")["snapshot"]
    page.do("click", selector=snapshot.splitlines()[0].split()[-1])
    assert page.text("#log") == "open;"


@pytest.mark.drivers("launched")
def test_a_long_snapshot_is_read_in_parts(show):
    page = show("<button>😀😀😀😀</button>" * 20 + f"<p>{'word ' * 100}</p>")
    whole = page.do("get_snapshot")
    parts = [page.do("get_snapshot", max_chars=200)]
    while parts[-1]["truncated"]:
        parts.append(page.do("get_snapshot", max_chars=200, offset=parts[-1]["next_offset"]))
    assert "".join(part["snapshot"] for part in parts) == whole["snapshot"]
    assert max(len(part["snapshot"]) for part in parts) <= 200


def test_no_driver_has_an_error_page_parsed(show):
    page = show(lambda request: request.reply(b"<p>Back soon</p>", 503))
    definition = {"imprint": 1, "id": "p", "version": "1", "fields": {"text": "p"}}
    parser = {"engine": "imprint", "parser_id": "p", "version": "1", "output_key": "p"}
    evidence = page.do("get_page_info", capture={"parsers": [{**parser, "definition": definition}]})[
        "_capture"
    ]
    assert evidence["parsers"]["p"]["error"]["code"] == "http_error"
