"""Clicks of every kind, drags, real keys, boxes and file choosers, in every driver."""

import pytest

LOG = "<pre id=log></pre><script>const say = (text) => { log.textContent += text + ';' }</script>"


def test_a_click_has_a_button_a_count_keys_and_a_place(show):
    page = show(f"""<p id=p style='margin:0;width:200px;height:80px'>x</p>{LOG}<script>
        for (const type of ["click", "dblclick", "auxclick", "contextmenu"]) p.addEventListener(type, (event) => {{
          event.preventDefault();
          say([type, event.button, event.shiftKey && event.altKey, event.offsetX, event.offsetY].join(" ")) }})
        </script>""")
    page.do("click", selector="p", count=2)
    page.do("click", selector="p", button="middle", position={"x": 5, "y": 70})
    page.do("click", selector="p", modifiers=["Shift", "Alt"])
    page.do("click", selector="p", button="right")
    assert page.text("#log").split(";")[:6] == [
        *["click 0 false 100 40"] * 2,
        "dblclick 0 false 100 40",
        "auxclick 1 false 5 70",
        "click 0 true 100 40",
        "contextmenu 2 false 100 40",
    ]
    outside = page.run("click", selector="p", position={"x": 300, "y": 1}, timeout_ms=0)
    assert "is 200 by 80 pixels" in outside.error.message


@pytest.mark.drivers("launched")
def test_a_far_position_is_scrolled_to(show):
    page = show(f"""{LOG}<div style='height:200px;overflow:auto'>
        <p style='height:5000px' onclick=say(event.offsetY)></p></div>""")
    page.do("click", selector="p", position={"x": 5, "y": 4000})
    assert page.text("#log") == "4000;"


def test_a_press_that_would_miss_is_kept_from_the_page_and_made_again(tabbed, site):
    # The page's own listener comes first, and puts a cover up at the last moment.
    html = f"""{LOG}<button onclick=say('button')>b</button>
        <div id=cover hidden style='position:fixed;inset:0'></div><script>
        addEventListener("pointerdown", () => {{ cover.hidden = false; setTimeout(() => cover.remove(), 100) }},
          {{capture: true, once: true}});
        onclick = ({{target}}) => target.localName == "button" || say("stray")</script>"""
    tabbed.do("navigate", url=site.serve(html))
    tabbed.do("click", selector="button")
    assert tabbed.text("#log") == "button;"


def test_a_double_click_whose_element_moves_away_does_not_hit_what_takes_its_place(tabbed, site):
    html = f"<p id=p hidden onclick=say('stray')>other</p><p onclick=\"say('once'); p.hidden = false\">row</p>{LOG}"
    tabbed.do("navigate", url=site.serve(html))
    assert "the first click was made" in tabbed.run("click", selector="text=row", count=2).error.message
    assert tabbed.text("#log") == "once;"


@pytest.mark.drivers("launched")
def test_a_cover_is_named(show):
    page = show(
        "<button>b</button><p role=dialog aria-label=Cookies><b class=veil style='position:fixed;inset:0'>Hi"
    )
    message = page.run("click", selector="text=b", timeout_ms=0).error.message
    assert message.endswith('is covered by <b class="veil"> "Hi" in a dialog "Cookies"')


@pytest.mark.parametrize("how", [{"button": "middle"}, {"modifiers": ["Control"]}])
def test_a_link_that_is_opened_in_a_new_tab_is_reported_and_held_to_policy(
    tabbed, site, inner_site, unlisted_site, how
):
    # The extension lets a first request go to any origin that a page has been allowed to reach.
    forbidden = inner_site if tabbed.do("list_tabs").get("extension") else unlisted_site
    good, bad = site.serve("<p>there</p>"), forbidden.serve("no")
    tabbed.do("navigate", url=site.serve(f"<a href={good}>good</a> <a href={bad}>bad</a>"))
    (opened,) = tabbed.do("click", selector="text=good", **how)["opened_tab_ids"]
    assert tabbed.text("text=there", target={"tab_id": opened}) == "there"
    for refused in tabbed.do("click", selector="text=bad", **how)["opened_tab_ids"]:
        tabbed.run("wait_settled", target={"tab_id": refused})
    assert not [path for _, path in forbidden.requests if bad.endswith(path)]


def test_no_pointer_is_sent_into_a_frame_by_way_of_its_element(tabbed, site, unlisted_site):
    tabbed.do(
        "navigate", url=site.serve(f"<b>b</b><div><iframe src={unlisted_site.serve('x')}></iframe></div>")
    )
    inside = {"x": 50, "y": 50}
    for action, params in [
        ("click", {"selector": "div", "position": inside}),
        ("click", {"selector": "iframe", "position": inside}),
        ("drag", {"selector": "b", "to": "div", "to_position": inside}),
        ("drag", {"selector": "b", "to": "b", "to_position": {"x": 50, "y": 90}}),
    ]:
        assert "has a frame at that point" in tabbed.run(action, timeout_ms=0, **params).error.message


@pytest.mark.drivers("launched", "cooperative")
def test_a_pointer_drag_goes_from_point_to_point(show):
    page = show(f"""<style>p {{margin:0;width:100px;height:40px;user-select:none}}</style><p id=a>a</p>
        <div style=height:3000px></div><p id=b>b</p>{LOG}<script>
        onpointerdown = onpointerup = (event) => say([event.target.id, event.offsetX, event.offsetY])</script>""")
    assert page.do("drag", selector="#a", to="#b", position={"x": 3, "y": 4}) == {"dragged": True}
    page.do("drag", selector="#b", to="#b", to_position={"x": 90, "y": 2})
    assert page.run("drag", selector="#a", to="#none", timeout_ms=0).code == "element_not_found"
    assert page.text("#log") == "a,3,4;b,50,20;b,50,20;b,90,2;"


def test_drag_and_drop_carries_its_data_and_fails_if_nothing_takes_it(show):
    page = show(f"""<p draggable=true ondragstart="event.dataTransfer.setData('text', 'load')">crate</p><p>wall</p>
        <p ondragover="return false" ondrop="say(event.dataTransfer.getData('text')); return false">ship</p>{LOG}""")
    assert page.run("drag", selector="text=crate", to="text=wall").code == "drop_refused"
    page.do("drag", selector="text=crate", to="text=ship")
    assert page.text("#log") == "load;"


def test_keys_are_pressed_one_by_one(show):
    page = show(f"""<input value=x onkeydown="say([event.key, event.code, +event.shiftKey])" maxlength=6>
        <textarea>old</textarea><p contenteditable>a</p><input id=deaf onkeydown="return false">{LOG}""")
    assert page.do("type", selector="input", text="A-é😀", keys=True) == {
        "typed": True,
        "secret": False,
        "matches": 2,
    }
    assert page.text("#log") == "A,KeyA,1;-,Minus,0;é,,0;😀,,0;"
    assert page.run("type", selector="input", text="z", keys=True).code == "invalid_value"
    assert page.do("type", selector="input", text="1234567", keys=True, clear=True)["truncated"]
    page.do("type", selector="textarea", text="one\r\ntwo", keys=True, clear=True)
    page.do("type", selector="p", text="b c", keys=True)
    values = [page.do("get_value", selector=each)["value"] for each in ("input", "textarea", "p")]
    assert values == ["123456", "one\ntwo", "ab c"]
    assert page.run("type", selector="#deaf", text="a", keys=True).code == "invalid_value"


@pytest.mark.drivers("launched", "cooperative")
def test_the_boxes_of_a_code_are_all_secret(show):
    box = "<input maxlength=1 oninput=this.nextSibling.focus?.()>"
    page = show(f"<div>{box.replace('<input', '<input autocomplete=one-time-code')}{box * 3}<br></div>")
    assert page.do("type", selector="input", text="7391", keys=True)["secret"]
    assert page.do("get_snapshot")["snapshot"].count("filled") == 4


def test_keys_stop_where_the_focus_leaves_for_a_frame(tabbed, site):
    inner = site.serve(f"{LOG}<script>onkeydown = (event) => say(event.key)</script>")
    tabbed.do("navigate", url=site.serve(f"<input oninput=frames[0].focus()><iframe src={inner}></iframe>"))
    result = tabbed.run("type", selector="input", text="abc", keys=True)
    assert (result.code, "after 1 of 3" in result.error.message) == ("invalid_value", True)
    assert tabbed.text("#log", frame="iframe") == ""


@pytest.mark.parametrize("later", ["setTimeout({})", "setTimeout({}, 80)", "requestAnimationFrame({})"])
@pytest.mark.drivers("launched", "cooperative")
def test_what_the_page_puts_back_just_afterwards_has_failed(show, later):
    undo = later.format("() => this.form.reset()")
    page = show(f"""<form><input value=a oninput="{undo}"><select onchange="{undo}"><option>a<option>b</select>
        <input type=checkbox onchange="{undo}"></form>""")
    for action, params in [
        ("type", {"selector": "input", "text": "b"}),
        ("type", {"selector": "input", "text": "b", "keys": True}),
        ("select_option", {"selector": "select", "label": "b"}),
        ("set_checked", {"selector": "role=checkbox", "checked": True, "timeout_ms": 0}),
    ]:
        assert page.run(action, **params).code == "invalid_value", (action, params)


def test_set_checked_clicks_only_if_it_has_to(show):
    page = show(f"""{LOG}<label><input type=checkbox hidden onchange=say(checked)>Agree</label>
        <input type=radio checked><input id=shut type=checkbox onclick="return false">
        <p role=switch aria-checked=false onclick="setTimeout(() => this.ariaChecked = true, 300)">Slow</p>
        <input id=mixed type=checkbox><script>mixed.indeterminate = true</script>
        <label><input type=checkbox onchange=this.parentNode.remove()>Done</label>""")
    changes = [
        page.do("set_checked", selector="text=Agree", checked=each)["changed"] for each in (True, True, False)
    ]
    assert (changes, page.text("#log")) == ([True, False, True], "true;false;")
    assert page.do("set_checked", selector="role=switch", checked=True) == {"checked": True, "changed": True}
    assert page.do("get_value", selector="role=switch") == {"value": None, "checked": True}
    page.do("set_checked", selector="#mixed", checked=False)
    assert page.do("get_value", selector="#mixed") == {"value": "on", "checked": False}
    page.do("set_checked", selector="label=Done", checked=True)
    for selector, checked, code in [
        ("role=radio", False, "invalid_value"),
        ("#shut", True, "invalid_value"),
        ("#log", True, "element_not_editable"),
    ]:
        assert page.run("set_checked", selector=selector, checked=checked, timeout_ms=0).code == code


@pytest.mark.drivers("launched")
def test_a_box_is_told_from_its_like_in_a_list_that_is_drawn_anew(show):
    page = show("""<ul id=list></ul><script>let open = ["milk", "locked", "tea"];
        const draw = () => list.innerHTML = open.map((each) => `<li><input type=checkbox>${each}`).join("");
        onchange = ({target}) => {
          open = open.filter((each) => each == "locked" || each != target.parentNode.innerText); draw() };
        draw()</script>""")
    first = {"checked": True, "timeout_ms": 0}
    page.do("set_checked", selector="role=checkbox >> nth=0", **first)
    assert page.run("set_checked", selector="input", **first).code == "invalid_value"
    assert page.text("ul") == "lockedtea"


def test_get_value_gives_what_a_field_holds_now_but_no_secret(show):
    page = show("""<input id=a value=old><input id=p type=password value=pre>
        <input id=c autocomplete=cc-csc value=12>
        <select multiple><option selected>x<option>y<option selected>z</select><b role=slider aria-valuenow=4>s</b>
        <h1>h</h1><script>a.value = "new"</script>""")
    assert [page.do("get_value", selector=each) for each in ("#a", "#p", "#c", "select", "b")] == [
        {"value": "new"},
        {"value": None, "secret": True},
        {"value": None, "secret": True},
        {"value": "x", "values": ["x", "z"]},
        {"value": "4"},
    ]
    assert page.run("get_value", selector="h1").code == "element_not_editable"


def test_scroll_brings_an_element_into_view(show):
    page = show("<div style='height:99px;overflow:auto'><p style=height:2000px></p><b>deep</b></div>")
    assert page.do("scroll", selector="text=deep", into_view=True)["y"] > 1900
    assert 0 < page.do("get_element_info", selector="b")["rect"]["y"] < 110
    assert page.do("scroll", selector="text=deep", into_view=True)["moved"] is False
    assert page.run("scroll", into_view=True).code == "missing_param"


def test_files_go_to_the_chooser_that_a_button_opens(show, monkeypatch):
    page = show(f"""{LOG}<input id=kept type=file hidden><button onclick=kept.click()>Kept</button>
        <button onclick=make().click()>Made</button><button>Idle</button><script>
        const list = ({{target}}) => say([...target.files].map((file) => file.name + file.size));
        const tell = (input) => Object.assign(input, {{onchange: list}});
        const make = () => tell(Object.assign(document.createElement("input"), {{type: "file", multiple: true}}));
        tell(kept)</script>""")
    for name in ("a", "b"):
        (page.workdir / name).write_text("12")
    page.do("upload_files", selector="text=Kept", paths=["a"])
    page.do("upload_files", selector="text=Made", paths=["a", "b"])
    assert page.run("upload_files", selector="text=Kept", paths=["a", "b"]).code == "invalid_value"
    assert page.text("#log") == "a2;a2,b2;"
    if page.cooperative:  # The wait is the same for every driver.
        monkeypatch.setattr("cheetah_browser_control._actions.uploading._CHOOSER_S", 0.1)
        assert (
            page.run("upload_files", selector="text=Idle", paths=["a"], timeout_ms=0).code
            == "no_file_chooser"
        )


def test_a_prompt_gets_its_answer(show):
    page = show(
        f"{LOG}<p onclick=\"say(prompt(this.innerText, 'usual'))\">Name</p><b onclick=\"say(prompt('Password'))\">b</b>"
    )
    assert page.do("click", selector="p", dialog_text="Ann")["dialogs"][0]["accepted"]
    page.do("click", selector="p", dialog="accept")
    page.do("click", selector="p")
    page.do("click", selector="b", dialog_text="hunter2")
    assert page.text("#log") == "Ann;usual;null;********;"
    assert page.run("click", selector="p", dialog="dismiss", dialog_text="x").code == "invalid_param"


def test_a_snapshot_names_what_only_listens(show):
    page = show(f"""<div id=d>Open</div><span id=s>Close</span><span>plain</span><ul id=u><li>Item</ul>{LOG}
        <svg><circle id=c cx=9 cy=9 r=9><title>Dot</title></circle><rect x=50 width=9 height=9 /></svg>
        <script>addEventListener("load", () => {{
          for (const each of [d, c, u]) each.addEventListener("mousedown", () => say(each.id));
          s.onclick = () => {{ say("s"); s.onclick = null }} }})</script>""")
    page.do("wait_settled", quiet_ms=0)
    named = [line for line in page.do("get_snapshot")["snapshot"].splitlines() if "@e" in line]
    outline = ['- generic "Open"', '- generic "Close"', "- list", "  - listitem", '- generic "Dot"']
    assert [line.partition(" @")[0] for line in named] == outline
    for line in named:
        page.do("click", selector=line.split()[-1])
    assert page.text("#log") == "d;s;u;u;c;"
    assert 'generic "Close"' not in page.do("get_snapshot")["snapshot"]


@pytest.mark.drivers("launched")
def test_a_snapshot_has_words_as_they_read(show):
    page = show("""<style>i::before {content: "New"}</style><p><mark>Cas</mark>ablanca is <b>$24</b><sup>95</sup></p>
        <p><i></i></p><label>Town <input placeholder="Such as Oslo"></label>
        <table><tr><td>One<td><a href=#>Two</a></table>
        <div style="height:20px;overflow:auto"><p style=height:99px>Long</p></div>""")
    assert [line.partition(" @")[0] for line in page.do("get_snapshot")["snapshot"].splitlines()] == [
        '- "Casablanca is $24 95"',
        '- "New"',
        '- textbox "Town" placeholder="Such as Oslo"',
        "- table",
        "  - row",
        '    - cell "One"',
        "    - cell",
        '      - link "Two" href="#"',
        '- generic "Long" scrollable',
    ]


@pytest.mark.drivers("launched")
def test_what_a_page_draws_in_the_frame_after_an_input_is_there_for_the_next_action(show):
    page = show("""<button onclick=count() onkeydown=count()>Count</button><p id=p>0</p>
        <script>const count = () => requestAnimationFrame(() => p.textContent++)</script>""")
    for number, (action, params) in enumerate([("click", {}), ("press_key", {"key": "a"})] * 3, 1):
        page.do(action, selector="button", **params)
        assert page.text("p") == str(number)


@pytest.mark.drivers("launched")
def test_an_element_that_a_script_keeps_moving_is_not_clicked(show):
    page = show("""<button id=b style=width:300px onclick=remove()>Catch</button><script>let x = 0;
        (function step() { b.style.marginLeft = `${x++ % 20}px`; requestAnimationFrame(step) })()</script>""")
    refused = page.run("click", selector="button", timeout_ms=0)
    assert (refused.code, "keeps moving" in refused.error.message) == ("element_not_interactable", True)
    assert page.text("button") == "Catch"


@pytest.mark.drivers("launched")
def test_an_element_that_only_the_pointer_sets_moving_is_clicked_and_its_menu_stays_open(show):
    page = show(f"""<style>@keyframes sway {{ to {{ translate: 9px }} }} nav:not(:hover) button {{ display: none }}
        button:hover {{ font-size: 20px; animation: sway 1s linear infinite }}</style><p id=p>0</p>
        <nav onclick=p.textContent++><h1>Menu</h1>{"<button>Item</button>" * 10}</nav>
        <script>(function draw() {{ document.title = Math.random(); requestAnimationFrame(draw) }})()</script>""")
    for number in range(1, 11):  # The pointer arrives within the frame that is watched only some of the time.
        page.do("hover", selector="h1")
        page.do("click", selector=f"button:nth-of-type({number})", timeout_ms=0)
    assert page.text("p") == "10"
