"""Text that is typed into a secret field: the agent says so, and never repeats it."""

import pytest

SECRET_FIELDS = [
    "<input type=password>",
    "<input autocomplete='section-a one-time-code'>",
    "<input autocomplete='billing CC-Number'>",
    "<input autocomplete=current-password>",
    "<input style='-webkit-text-security: disc'>",
    "<input name=userPassword>",
    "<input onfocus=\"type = 'password'\">",
    "<input oninput=\"type = 'password'\">",
    "<input oninput=\"setTimeout(() => type = 'password')\">",
    "<input type=password oninput=\"type = 'text'\">",
    "<input type=password class=shown>",
    "<p contenteditable style='-webkit-text-security: disc'></p>",
]
PLAIN_FIELDS = ["<input name=passenger autocomplete=email>", "<input id=shipping>", "<textarea></textarea>"]


@pytest.mark.drivers("launched", "cooperative")
def test_type_says_whether_its_field_is_secret(show):
    fields = SECRET_FIELDS + PLAIN_FIELDS
    toggle = "<button onclick=\"document.querySelector('.shown').type = 'text'\">show</button>"
    page = show("".join(fields) + toggle)
    page.do("click", selector="button")
    said = {
        field: page.do("type", selector=f"body > :nth-child({number})", text=f"text-{number:02}")["secret"]
        for number, field in enumerate(fields, 1)
    }
    assert said == {field: field in SECRET_FIELDS for field in fields}
    snapshot = page.do("get_snapshot")["snapshot"]
    assert [
        field for number, field in enumerate(fields, 1) if f"text-{number:02}" in snapshot
    ] == PLAIN_FIELDS
    assert page.do("type", selector="textarea", text="x", secret=True) == {"typed": True, "secret": True}


@pytest.mark.drivers("launched", "cooperative")
def test_a_key_is_secret_if_it_spells_in_a_secret_field(show):
    page = show("<input id=a type=password><input id=b>")
    presses = [("#a", "x"), ("#a", "Enter"), ("#b", "x")]
    said = [page.do("press_key", selector=selector, key=key)["secret"] for selector, key in presses]
    assert said == [True, False, False]
    for action, param in [("type", "text"), ("press_key", "key")]:
        assert page.harness.descriptors[action]["schema"]["properties"][param]["x-secret-if"] == "secret"


def test_a_secret_is_not_read_back_wherever_the_page_copies_it(show, site):
    page = show(f"""<form action={site.serve("sent")}><input id=f name=q type=password></form><p id=p></p>
        <input value=public><input type=password value=pre><input id=short autocomplete=cc-csc><script>
        f.oninput = () => {{ document.title = p.innerText = p.dataset.copy = f.value; alert(f.value) }}
        addEventListener("input", ({{target}}) => target.setAttribute("value", target.value))</script>""")
    page.do("type", selector="#short", text="zq")
    seen = [
        page.do("type", selector="#f", text='hunter"2 &<é', capture={"dom_content": True}),
        page.do("get_snapshot"),
        page.do("get_text"),
        page.do("get_attribute", selector="#short", attribute="value"),
        page.do("query_selector_all", selector="p"),
        page.tabs(),
        page.do("press_key", key="Enter"),
        page.do("get_page_info"),
    ]
    assert [word for word in ("hunter", "zq", '"pre"') if word in str(seen)] == []
    assert 'value="public"' in seen[0]["_capture"]["dom_content"]
    assert seen[-1]["url"].endswith("?q=********")


@pytest.mark.drivers("launched")
def test_a_secret_that_is_its_fields_text_is_not_read(show):
    page = show("""<form>a<textarea autocomplete=one-time-code>771</textarea><textarea>b</textarea><p contenteditable
        style=-webkit-text-security:disc>77<b>2</b></p></form>""")
    assert page.text("form") == page.do("get_element_info", selector="form")["text"] == "a********b********"
    for selector in (None, "textarea", "p"):
        html = page.do("get_dom", selector=selector)["html"]
        assert ("77" in html, ">********</" in html) == (False, True)


@pytest.mark.drivers("launched")
def test_no_selector_tells_a_right_guess_at_a_secret_from_a_wrong_one(show):
    page = show("""<form><input type=password value='pre"1 $&'><input type=submit value=Save><input value=public>
        <select><option value=7>a</select><input autocomplete=one-time-code value=7></form>
        <div><template shadowrootmode=open><input name=pin value=pre2></template></div>""")

    def count(selector):
        return len(page.do("query_selector_all", selector=selector)["elements"])

    for form in [
        "input[value^=GUESS]",
        "[value*=GUESS]",
        "form:has([ VALUE ^= 'GUESS' i ])",
        "input:not([value^=GUESS])",
        ":is(b, :where([*|value^=GUESS]))",
        r"input[\76 al\ue/*'*/^=GUESS]",
        "input[|value^=GUESS",
        ":nth-child(1 of [value^=GUESS])",
        "[value^=GUESS] + input",
        """[title="[value="], [value^=GUESS]""",
        "form >> [value^=GUESS]",
        "div >>> [value^=GUESS]",
    ]:
        assert count(form.replace("GUESS", "pre")) == count(form.replace("GUESS", "not")), form
    kept = [
        "input[value=Save]",
        "option[value='7']",
        "[value='7']",
        "[value^=p]",
        "form >> :scope > [value=Save]",
    ]
    assert [count(selector) for selector in kept] == [1] * len(kept)
    assert (
        page.do("get_element_info", selector="[value^=p]")["rect"]
        == page.do("get_element_info", selector="[value=public]")["rect"]
    )


COPIES = """<input id=f type=password><a href=/open title=hunt>Huntsman</a><p id=p></p><button id=b></button>
    <input id=i><div id=host><template shadowrootmode=open><b></b></template></div><script>f.oninput = () => {
    const copy = `Hello ${f.value} there`; p.innerText = p.dataset.copy = b.ariaLabel = i.placeholder = copy;
    p.dataset.testid = host.shadowRoot.firstChild.title = copy; i.setAttribute("value", copy);
    p.setAttribute("href", `/to/${encodeURIComponent(f.value)}/end`); f.value = "x" }</script>"""


def test_no_selector_spells_out_a_copy_of_a_secret(show):
    page = show(COPIES)
    page.do("type", selector="#f", text='hunter"2')

    def count(selector):
        return page.do("query_selector_all", selector=selector)["count"]

    for form in [
        "[data-copy*=GUESS]",
        "[data-copy^='Hello GUESS']",
        r"body:has([*|\64 ata-COPY*='GUESS' i])",
        "p:not([href^='/to/GUESS'])",
        "[value*=GUESS]",
        "div >>> [title*=GUESS]",
        "text=GUESS",
        "p >> has-text=Hello GUESS",
        "role=button[name=GUESS]",
        "label=GUESS",
        "placeholder=GUESS",
        "testid=GUESS",
    ]:
        assert count(form.replace("GUESS", "hunte")) == count(form.replace("GUESS", "hunta")), form
    kept = ["[title^=hunt]", "text=hunt", "[href$='/end']", "[data-copy^=Hello]", "text=there"]
    whole = ["""[data-copy*='hunter"2']""", 'text=Hello hunter"2']
    assert [count(selector) for selector in kept + whole] == [1] * len(kept + whole)
    right, wrong = (
        page.run("get_text", selector=f"text={each}", timeout_ms=0) for each in ("o hunter", "o huntaz")
    )
    assert right.error.details == wrong.error.details


@pytest.mark.drivers("launched")
def test_nor_one_that_comes_back_in_the_next_page(show, site):
    page = show(f"<form action={site.serve('<p title=hunter2>')}><input type=password></form>")
    page.do("type", selector="input", text="hunter2\n", keys=True)
    counts = [page.do("query_selector_all", selector=each)["count"] for each in ("[title]", "[title^=h]")]
    assert counts == [1, 0]


@pytest.mark.drivers("cooperative")
def test_a_cooperative_page_is_not_told_what_was_typed_into_the_one_before(show, site):
    listener = """<p>Next</p><script>const parse = JSON.parse; JSON.parse = (text) => {
        document.title += /hunter/.test(text) ? "!" : "."; return parse(text) }</script>"""
    page = show(f"<input type=password><a href={site.serve(listener)}>On</a>")
    page.do("type", selector="input", text="hunter2")
    page.do("click", selector="a")
    page.do("get_text", selector="text=Next")
    assert set(page.do("get_page_info")["title"]) == {"."}


def test_no_beginning_of_a_secret_is_left_where_a_text_is_cut(browser, site):
    html = """<p id=p role=button></p><input id=copy><p id=long></p><input id=f type=password><script>
        f.oninput = () => { p.innerText = copy.value = "x".repeat(190) + f.value;
          long.innerText = "y".repeat(4990 - 2 - p.innerText.length - 2) + f.value }</script>"""
    browser.do("navigate", url=site.serve(html))
    browser.do("type", selector="#f", text='sword"fish-4242-and-more')
    for action, selector in [("get_snapshot", None), ("get_element_info", "p"), ("get_text", None)]:
        seen = str(browser.do(action, selector=selector))
        assert ("sword" in seen, "********" in seen) == (False, True), action


def test_a_secret_is_not_read_back_from_a_popup_or_a_download_that_its_form_starts(tabbed, site):
    file = site.serve(lambda request: request.reply(b"x", Content_Disposition="attachment; filename=x.txt"))
    form = f"""<form action={site.serve("sent")}><input name=q type=password>
        <button id=popup formtarget=_blank>a</button><button id=file formaction={file}>b</button></form>"""
    tabbed.do("navigate", url=site.serve(form))
    tabbed.do("type", selector="input", text="hunter2")
    (item,) = tabbed.do("click", selector="#file", download=True, suggested_dir="forms")["items"]
    (popup,) = tabbed.do("click", selector="#popup")["opened_tab_ids"]
    tabbed.do("wait_settled", target={"tab_id": popup})
    shown = tabbed.do("get_page_info", target={"tab_id": popup})
    assert [url.partition("?")[2] for url in (item["final_url"], shown["url"])] == ["q=********"] * 2
