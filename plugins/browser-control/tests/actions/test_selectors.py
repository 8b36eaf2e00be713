"""Finding elements by what a person sees of them."""

import re

import pytest

LOG = "<pre id=log></pre><script>const say = (text) => { log.textContent += text + ';' }</script>"
SHOP = """<h1 id=h1>Tools</h1><div id=h2 role=heading aria-level=2>On sale</div>
    <table><tr id=r1><td>Bolt<td><button id=b1>Add</button><tr id=r2><td>Nut<td><button id=b2>Add</button></table>
    <button id=save>Save</button> <button id=all aria-expanded=true>Save  all</button> <button hidden>Save</button>
    <input id=send type=submit value=Send style=text-transform:uppercase>
    <a id=loud href=#><b style=text-transform:uppercase>Log</b> out</a>
    <details><summary>More</summary>folded</details><textarea>drafted</textarea><script>"scripted"</script>
    <p contenteditable style=-webkit-text-security:disc><b>dotted</b></p>
    <p id=marked><mark>Cas</mark>ablanca</p><p id=split>Don't <i hidden>not</i> <b>stop</b> "me"</p>
    <div id=blocks><div>one</div><div>two</div></div>
    <label>Email <input id=mail placeholder="you@example.com"></label><input id=alt aria-label="Other email">
    <input id=yes type=checkbox checked aria-labelledby=h1><input id=no type=checkbox><b id=sum data-testid=total>9</b>
    <div id=host><template shadowrootmode=open><button id=inner><slot></slot></button></template>Slotted</div>"""


def ids(page, selector):
    return " ".join(each["id"] for each in page.do("query_selector_all", selector=selector)["elements"])


@pytest.mark.drivers("launched")
def test_each_form_finds_what_it_says(show):
    page = show(SHOP)
    wanted = {
        "text=save": "save all",
        'text="Save"': "save",
        'text="save"': "",
        "text='Save all'": "all",
        "text=casablanca": "marked",
        "text=Don't stop >> nth=0": "split",
        r'text="Don\'t stop \"me\""': "split",
        **dict.fromkeys(("text=not", "text=folded", "text=drafted", "text=scripted", "text=dotted"), ""),
        "text=one two": "blocks",
        "text=onetwo": "",
        'text="SEND"': "send",
        "text=slotted": "host",
        'role=button[name="Save"]': "save",
        "role=button[name=SAVE]": "save all",
        'role=button[name="Send"]': "send",
        'role=button[name="Slotted"]': "inner",
        'role=link[name="LOG out"]': "loud",
        'role=link[name="Log out"]': "loud",
        'role=link[name="log out"]': "",
        "role=button[expanded]": "all",
        "role=heading[level=2]": "h2",
        "role=checkbox[checked][name=tools]": "yes",
        "role=checkbox[checked=false]": "no",
        "role=row[name=Nut] >> role=button": "b2",
        "label=email": "mail alt",
        'label="Email"': "mail",
        "label=Tools": "yes",
        "placeholder=example": "mail",
        "testid=total": "sum",
        "tr >> has-text=bolt >> button": "b1",
        'tr >> has-text="Nut Add"': "r2",
        "table >> text=Add >> nth=-1": "b2",
        "button >> nth=3": "all",
        "button >> nth=9": "",
        "#host >> role=button": "inner",
        "#host >>> button": "inner",
        '[placeholder=">>"], #sum': "sum",
    }
    assert {selector: ids(page, selector) for selector in wanted} == wanted


def test_a_bad_selector_names_the_place(browser, site):
    browser.do("navigate", url=site.serve(SHOP))
    for selector, place in [
        ("p[", "at character 2"),
        ("tr >> td > > b", "at character 10"),
        ("p >>> a:hovr", "at character 8"),
        ("xpath=//p", "at character 1, xpath= is not one of text="),
        ("role=buton", 'at character 6, "buton" is not an ARIA role'),
        ("role=button[nme=x]", "at character 13, expected one of name, checked"),
        ("role=button[name=x", 'at its end, expected "]"'),
        ("role=heading[level=two]", "at character 20"),
        ('text="Save', "at character 6, this quote is never closed"),
        ('text="Save" now', "at character 13"),
        ("text=", "at its end"),
        ("p >> nth=x", "at character 10"),
        ("p >>", "at its end"),
        ("nth=0", "at character 1"),
    ]:
        result = browser.run("click", selector=selector)
        assert (result.code, place in result.error.message) == ("invalid_selector", True), result.error


def test_several_matches_are_listed_with_references_that_work(show):
    page = show(LOG + SHOP + "<script>onclick = (event) => say(event.target.id)</script>")
    for action in ("click", "get_text", "get_snapshot"):
        error = page.run(action, selector="role=button[name=Add]").error
        assert error.code == "ambiguous_selector"
    assert re.search(r'button "Add" @e\d+ in "Bolt Add"; button "Add" @e\d+ in "Nut Add"', error.message)
    assert page.do("click", selector=error.details["matches"][1]["reference"]) == {
        "clicked": True,
        "opened_tab_ids": [],
    }
    assert page.do("click", selector="td button")["matches"] == 2
    assert page.text("#log") == "b2;b1;"
    stale = error.details["matches"][0]["reference"]
    assert stale + "\n" not in show(SHOP).do("get_snapshot")["snapshot"]


@pytest.mark.drivers("launched", "cooperative")
def test_a_selector_that_finds_nothing_says_what_is_near(show):
    page = show(SHOP + "<a href=#>Checkout</a><p hidden data-testid=gone>x</p>")
    for selector, hint in [
        ('role=button[name="Svae"]', 'nearest: role=button[name="S'),
        ("role=button[name=Checkout]", 'nearest: role=link[name="Checkout"]'),
        ("label=Emial", 'nearest: label="Email"'),
        ("text=Tols", 'nearest: text="Tools"'),
        ("testid=gone", "1 would match, but is not visible"),
        ("tr >> has-text=Bolts", '2 matched before `has-text=Bolts`; nearest: has-text="Bolt"'),
    ]:
        result = page.run("click", selector=selector, timeout_ms=0)
        assert (result.code, hint in result.error.message) == ("element_not_found", True), result.error


@pytest.mark.drivers("launched")
def test_only_plain_css_is_read_without_a_wait(show):
    page = show("<button onclick=\"setTimeout(() => this.outerHTML = '<p>late</p>', 1000)\">go</button>")
    page.do("click", selector="text=go")
    assert page.run("get_text", selector="p").code == "element_not_found"
    assert page.text("text=late") == "late"


@pytest.mark.drivers("launched")
def test_what_a_dialog_hides_from_assistive_tools_is_no_rival(show):
    page = show(
        "<main aria-hidden=true><button>OK</button></main><p role=dialog><button id=front>OK</button>"
    )
    assert ids(page, "role=button[name=OK]") == "front"
    show(
        "<button>OK</button><dialog id=d><button id=modal>OK</button></dialog><script>d.showModal()</script>"
    )
    assert ids(page, "role=button[name=OK]") == "modal"


def test_a_frame_is_found_by_any_form_and_its_origin_is_checked_first(tabbed, site, unlisted_site):
    inner, foreign = site.serve("<b>ours</b>"), unlisted_site.serve("<b>classified</b>")
    tabbed.do(
        "navigate", url=site.serve(f"<iframe title=A src={inner}></iframe><iframe title=B src={foreign}>")
    )
    assert tabbed.text("text=ours", frame='role=iframe[name="A"]') == "ours"
    assert tabbed.run("get_text", frame="role=iframe").code == "ambiguous_selector"
    refused = tabbed.run("click", selector="text=classifie", frame="role=iframe[name=B]")
    assert (refused.code, "classified" in str(refused)) == ("policy_denied", False)
    assert "classified" not in str(tabbed.run("click", selector="text=classify", timeout_ms=0))


@pytest.mark.parametrize("padding", [0, 72])
def test_no_error_repeats_a_secret_or_a_part_of_one(browser, site, padding):
    browser.do(
        "navigate",
        url=site.serve(f"""<label for=box>Keep <input id=f type=password></label><input id=box type=checkbox>
            <button id=a></button><button id=b></button><p id=cover style="position:fixed;inset:0;margin:0" hidden>
            <script>f.oninput = () => {{ cover.hidden = false;
            a.innerText = b.innerText = cover.innerText = "{"x" * padding} " + f.value }}</script>"""),
    )
    browser.do("type", selector="#f", text="swordfish-42")
    selectors = [
        "role=button",
        "role=button[name=q]",
        "text=sword-fish",
        "label=q",
        "role=checkbox[name=q]",
        "#a",
    ]
    results = [browser.run("click", selector=selector, timeout_ms=0) for selector in selectors]
    assert all(result.error for result in results)
    assert "swordf" not in str(results)
    assert ids(browser, "role=checkbox[name=swordfish]") == ""
