"""What every driver must do. Each test gets its page through ``show``."""

import hashlib

import pytest
from support.deployment import until

LOG = "<pre id=log></pre><script>const say = (text) => { log.textContent += text + ';' }</script>"


@pytest.mark.drivers("launched")
def test_text_is_text_content_or_the_start_of_what_is_visible(show):
    page = show(f"<p id=p>a<b hidden>b</b></p><p>{'😀' * 6000}</p>")
    assert page.text("#p") == "ab"
    assert page.do("get_text") == {"text": "a\n\n" + "😀" * 4997, "truncated": True}


def test_the_readers_describe_the_page(show):
    page = show("<title>T</title><p id=a class='x y' style='width:40px;height:9px'> hi </p><p hidden></p>")
    info = page.do("get_element_info", selector="p")
    rect = info.pop("rect")
    assert (rect["width"], rect["height"]) == (40, 9)
    assert info == {"tag": "p", "id": "a", "class": "x y", "text": "hi", "visible": True}
    found = page.do("query_selector_all", selector="p")
    assert (found["count"], [each["visible"] for each in found["elements"]]) == (2, [True, False])
    assert page.do("query_selector_all", selector="p", limit=1)["truncated"]
    assert page.do("query_selector_all", selector="q")["count"] == 0
    assert page.do("get_attribute", selector="p", attribute="class") == {"value": "x y"}
    assert page.do("get_attribute", selector="p", attribute="none") == {"value": None}
    assert page.do("get_dom", selector="[hidden]")["html"] == '<p hidden=""></p>'
    assert page.do("get_dom")["html"].startswith("<!DOCTYPE html><html><head><title>T")
    assert page.do("get_page_info")["title"] == "T"


@pytest.mark.drivers("launched", "cooperative")
def test_bad_params_have_their_own_codes(show):
    page = show("<p>x</p><input readonly><input id=n type=number value=1>")
    for code, action, params in [
        ("element_not_found", "get_text", {"selector": "#none"}),
        ("element_not_found", "click", {"selector": "#none", "timeout_ms": 0}),
        ("invalid_selector", "click", {"selector": "p["}),
        ("invalid_selector", "wait_for_element", {"selector": "q >>> ["}),
        ("missing_param", "type", {"selector": "p"}),
        ("element_not_editable", "type", {"selector": "p", "text": "x"}),
        ("element_not_editable", "type", {"selector": "input", "text": "x", "timeout_ms": 0}),
        ("invalid_value", "type", {"selector": "#n", "text": "x"}),
        ("invalid_key", "press_key", {"key": "Ctrl+a"}),
        ("frame_not_found", "get_text", {"frame": "p"}),
        ("frame_not_found", "get_text", {"frame": "iframe"}),
    ]:
        assert page.run(action, **params).code == code, (action, params)


def test_lone_surrogates_spoil_no_payload(show):
    page = show(r"<p id=p></p><script>document.title = p.textContent = 'a\ud800b😀'</script>")
    assert page.text("#p") == page.do("get_page_info")["title"] == "a\ufffdb😀"
    assert page.do("list_tabs")["count"]


@pytest.mark.drivers("launched")
def test_selectors_reach_into_open_shadow_roots(show):
    card = (
        "<div id={0}><template shadowrootmode=open><button onclick=say('{0}')>{0}</button></template></div>"
    )
    page = show(LOG + card.format("a") + card.format("b") + "<i title='x >>> y'>i</i>")
    assert page.do("query_selector_all", selector="button")["count"] == 2
    page.do("click", selector="#b >>> button")
    assert page.text("#log") == "b;"
    assert page.text("[title='x >>> y']") == "i"
    assert '<div id="a"><template shadowrootmode="open"><button' in page.do("get_dom")["html"]


@pytest.mark.parametrize(
    "field", ["<input id=f value=a>", "<textarea id=f>a</textarea>", "<p id=f contenteditable>a</p>"]
)
@pytest.mark.drivers("launched", "cooperative")
def test_type_appends_or_replaces_with_one_input_then_one_change(show, field):
    listen = "addEventListener(type, () => say(`${type} ${document.activeElement.value ?? f.innerText}`))"
    page = show(f"{LOG}{field}<script>for (const type of ['input', 'change']) {listen}</script>")
    page.do("type", selector="#f", text="é")
    page.do("type", selector="#f", text="c", clear=True)
    assert page.text("#log") == "input aé;change aé;input c;change c;"


@pytest.mark.drivers("launched", "cooperative")
def test_type_reaches_the_state_of_a_react_input(show, site, react_bundle):
    site.serve(lambda request: request.reply(react_bundle, Content_Type="text/javascript"), "/react.js")
    page = show("""<div id=root></div><script src=/react.js></script><script>
        const {createElement: h, useState} = require("react");
        function App() {
          const [text, setText] = useState(""), [count, setCount] = useState(0);
          return [h("input", {value: text, onChange: (event) => setText(event.target.value)}),
                  h("button", {onClick: () => setCount(count + 1)}, "again"), h("p", {}, `${text} ${count}`)];
        }
        require("react-dom/client").createRoot(root).render(h(App));</script>""")
    page.do("wait_for_element", selector="input")
    page.do("type", selector="input", text="hello")
    page.do("click", selector="button")
    assert page.text("p") == "hello 1"
    assert 'value="hello"' in page.do("get_snapshot")["snapshot"]


@pytest.mark.drivers("launched", "cooperative")
def test_click_waits_until_the_element_is_uncovered_and_in_view(show):
    page = show(f"""{LOG}<div style='height:3000px'></div><button onclick=say(event.isTrusted)>b</button>
        <div id=cover style='position:fixed;inset:0' onclick='setTimeout(() => this.remove(), 200)'></div>""")
    refused = page.run("click", selector="button", timeout_ms=100)
    assert refused.code == "element_not_interactable"
    assert '<div id="cover">' in refused.error.message
    page.do("click", selector="#cover")
    assert page.do("click", selector="button") == {"clicked": True, "opened_tab_ids": []}
    assert page.text("#log") == ("false;" if page.cooperative else "true;")


@pytest.mark.drivers("launched")
def test_click_refuses_what_is_hidden_disabled_or_moving(show):
    page = show("""<style>@keyframes go {to {margin-left: 900px}}</style><button id=a hidden>a</button>
        <button id=b disabled>b</button><button id=c style='animation: go 9s linear infinite'>c</button>""")
    until(lambda: page.do("get_element_info", selector="#c")["rect"]["x"] > 60)  # The animation is under way.
    for selector, why in [("#a", "not visible"), ("#b", "disabled"), ("#c", "moving")]:
        assert why in page.run("click", selector=selector, timeout_ms=0).error.message


def test_only_the_addressed_frame_is_clicked(show, site, other_site):
    inner = LOG + "<button id=go onclick=say('go')>go</button><input>"
    nested = f"{inner}<div style='height:400px'></div><iframe src={site.serve(inner)}></iframe>"
    page = show(f"""{inner}<iframe id=same src={site.serve(inner)}></iframe><div style='height:2000px'></div>
        <iframe id=cross style='padding:20px' src={other_site.serve(nested)}></iframe>""")
    if page.cooperative:
        page.do("click", selector="#go")
        assert page.text("#log") == "go;"
        assert {page.run("click", selector="#go", frame=each).code for each in ("#same", "#cross")} == {
            "unsupported"
        }
        return
    frames = [None, "#same", "#cross", ["#cross", "iframe"]]
    for count, frame in enumerate(frames, 1):
        page.do("click", selector="#go", frame=frame)
        assert [page.text("#log", frame=each) for each in frames] == ["go;"] * count + [""] * (4 - count)
    page.do("press_key", selector="input", frame="#cross", key="a")
    assert page.run("press_key", key="a").code == "element_not_interactable"


def test_a_link_in_a_frame_is_followed_to_another_site(show, site, other_site):
    link = f"<a href={other_site.serve('<p>there</p>')}>go</a>"
    page = show(f"<iframe src={site.serve(link)}></iframe>")
    if page.cooperative:
        assert page.run("get_text", frame="iframe").code == "unsupported"
        return
    page.do("click", selector="a", frame="iframe")
    assert page.text("p", frame="iframe") == "there"


def test_a_dialog_is_answered_and_reported(show):
    page = show(f"{LOG}<p id=a onclick=alert('hi')>a</p><p id=b onclick=say(confirm('sure'))>b</p>")
    assert page.do("click", selector="#a")["dialogs"] == [
        {"type": "alert", "message": "hi", "accepted": False}
    ]
    assert "dialogs" not in page.do("get_page_info")
    assert page.do("get_state", target={})["leases"] == []
    page.do("click", selector="#b", dialog="accept")
    page.do("click", selector="#b")
    assert page.text("#log") == "true;false;"


def test_a_submitted_form_is_posted_once_and_the_new_page_is_captured(show, site):
    def slowly(request):
        site.closing.wait(0.2)
        request.reply(b"<h1>Thanks</h1>")

    page = show(f"<form method=post action={site.serve(slowly, '/post')}><button>Send</button></form>")
    capture = {"dom_content": True, "settle_strategy": "wait_complete"}
    evidence = page.do("click", selector="button", capture=capture)["_capture"]
    assert ("Thanks" in evidence["dom_content"], evidence["settle_status"]) == (True, "settled")
    assert site.requests.count(("POST", "/post")) == 1


@pytest.mark.drivers("launched")
def test_click_can_wait_for_new_rows(show):
    page = show("""<p id=row>1</p>
        <button onclick="row.className = 'stale'; setTimeout(() => row.textContent++, 200)">next</button>""")
    page.do("click", selector="button", wait_for={"selector": "#row", "state": "changed"})
    assert page.text("#row") == "2"
    late = page.run(
        "click", selector="button", wait_for={"selector": "#row", "state": "gone", "timeout_ms": 50}
    )
    assert (late.code, late.payload["clicked"]) == ("timeout", True)


def test_waits(show):
    page = show("""<body><script>let n = 0, timer = setInterval(() => {
        document.body.innerHTML = ++n < 15 ? `<i>${n}</i>` : (clearInterval(timer), '<b>done</b>') }, 30)</script>""")
    assert page.do("wait_settled", timeout_ms=50) == {"settled": False}
    assert page.do("wait_for_element", selector="b")["found"]
    assert page.do("wait_settled") == {"settled": True}
    page.do("wait_for_element", selector="i", state="gone")
    assert page.run("wait_for_element", selector="i", timeout_ms=50).code == "timeout"


@pytest.mark.drivers("launched")
def test_scroll_moves_the_page_or_one_element(show):
    page = show(
        "<div style='height:50px;overflow:auto'><p style='height:900px'></div><p style='height:5000px'>"
    )
    page.do("scroll", y=100)
    assert page.do("scroll", y=100) == {"x": 0, "y": 200}
    assert page.do("scroll", y=30, absolute=True)["y"] == 30
    assert page.do("scroll", selector="div", y=70)["y"] == 70
    assert page.do("get_page_info")["scroll"]["y"] == 30


def test_focus_blur_hover_and_keys(show, site):
    page = show(f"""{LOG}<p onmouseenter=say('over')>p</p><form action={site.serve("sent")}><input name=q
        onfocus=say('focus') onblur=say('blur') onkeydown=say(event.key+event.ctrlKey)></form>""")
    assert page.do("focus", selector="input") == {"focused": True}
    page.do("press_key", key="Control++")
    page.do("blur")
    page.do("hover", selector="p")
    assert page.text("#log").endswith("focus;+true;blur;over;")
    page.do("press_key", selector="input", key="Shift+x")
    page.do("press_key", key="Enter")
    assert page.do("get_page_info")["url"].endswith("?q=X")


@pytest.mark.drivers("launched", "cooperative")
def test_select_option(show):
    page = show(
        f"{LOG}<select onchange=say(this.value)><option value=a>A<option value=b>B<option disabled>C</select>"
    )
    assert page.do("select_option", selector="select", label="B") == {"values": ["b"]}
    page.do("select_option", selector="select", value="a")
    page.do("select_option", selector="select", index=1)
    assert page.text("#log") == "b;a;b;"
    assert page.run("select_option", selector="select", label="C", timeout_ms=0).code == "option_not_found"
    assert page.run("select_option", selector="select").code == "missing_param"


def test_uploads_come_whole_and_only_from_the_roots(show, tmp_path):
    page = show(f"""{LOG}<input type=file onchange="const [file] = this.files; file.arrayBuffer()
        .then((data) => crypto.subtle.digest('SHA-256', data))
        .then((hash) => say([file.name, file.type, new Uint8Array(hash).toHex()]))">""")
    data = bytes(range(256)) * 5000
    (page.workdir / "é.png").write_bytes(data)
    page.do("upload_files", selector="input", paths=["é.png"])
    page.do("wait_for_element", selector="#log:not(:empty)")
    assert page.text("#log") == f"é.png,image/png,{hashlib.sha256(data).hexdigest()};"
    outside = page.run("upload_files", selector="input", paths=[str(tmp_path / "x")])
    assert (outside.status, outside.started) == ("denied", False)
    assert page.run("upload_files", selector="input", paths=["absent"]).code == "read_error"


def test_snapshot_references_work_as_selectors_on_their_own_page_only(show):
    html = f"{LOG}<h1>Shop</h1>Hi<label>Qty <input value=2></label><p hidden>no</p><button onclick=say(1)>Buy</button>"
    page = show(html)
    lines = page.do("get_snapshot")["snapshot"].splitlines()
    outline = ['- heading "Shop" level=1', '- "Hi"', '- textbox "Qty" value="2"', '- button "Buy"']
    assert [line.partition(" @")[0] for line in lines] == outline
    page.do("click", selector=lines[-1].split()[-1])
    assert page.text("#log") == "1;"
    show(html).do("get_snapshot")
    assert page.run("get_text", selector=lines[-1].split()[-1]).code == "element_not_found"


@pytest.mark.drivers("launched")
def test_a_value_that_the_input_would_alter_is_refused(show):
    page = show("<input id=r type=range><input id=c type=color>")
    assert page.run("type", selector="#r", text="7").code == "invalid_value"
    assert page.run("type", selector="#c", text="#ff0000").code == "invalid_value"
    page.do("type", selector="#r", text="7", clear=True)
    page.do("type", selector="#c", text="#FF0000", clear=True)
    assert 'slider value="7"' in page.do("get_snapshot")["snapshot"]


@pytest.mark.drivers("launched")
def test_an_action_can_wait_for_its_element(show):
    page = show("<button onclick=\"setTimeout(() => this.outerHTML = '<p>late</p>', 200)\">go</button>")
    page.do("click", selector="button")
    assert page.do("get_text", selector="p", timeout_ms=10_000) == {"text": "late"}


@pytest.mark.drivers("launched", "cooperative")
def test_fields_named_like_properties_and_content_shown_inside_hidden_content_are_outlined(show):
    fields = "".join(f"<input name={name}>" for name in ("labels", "matches", "shadowRoot"))
    page = show(
        f"<form>{fields}</form><p style=visibility:hidden>no<button style=visibility:visible>yes</button>"
    )
    snapshot = page.do("get_snapshot")["snapshot"]
    assert (snapshot.count("textbox"), 'button "yes"' in snapshot, '"no"' in snapshot) == (3, True, False)
    assert fields.replace("=", '="').replace(">", '">') in page.do("get_dom")["html"]


@pytest.mark.drivers("launched")
def test_a_field_is_named_by_the_labels_that_it_has_now(show):
    page = show("""<label for=a>One</label><label>Two<input id=a></label><input id=b>
        <button onclick="document.querySelector('label').htmlFor = 'b'">move</button>""")
    assert 'textbox "One Two"' in page.do("get_snapshot")["snapshot"]
    page.do("click", selector="button")
    assert 'textbox "One"' in page.do("get_snapshot", selector="#b")["snapshot"]
