"""Finding candidates among elements."""

import pytest


def every(**rule):
    return {"many": True, **rule}


def test_a_page_is_parsed_as_a_browser_parses_it(value):
    assert value(every(css="body > p"), "<!doctype html><p>one<p>two<table><p>fostered<tr><td>x") == [
        "one",
        "two",
        "fostered",
    ]
    assert value("table > tbody > tr > td", "<table><tr><td>cell") == "cell"


def test_candidates_come_in_document_order_each_once(value):
    page = "<i class=a>1</i><b>2</b><i>1</i>"
    assert value(every(css="b, i, .a"), page) == ["1", "2", "1"]


def test_the_scope_itself_never_matches(value):
    rule = {"css": "#outer", "fields": {"divs": every(css="div, #outer")}}
    assert value(rule, "<div id=outer>a<div>b</div></div>") == {"divs": ["b"]}


def test_a_selector_may_mention_what_is_outside_the_scope(value):
    rule = {"css": "li", "fields": {"inside": "main ul b", "outside": "h1"}}
    assert value(rule, "<h1>t</h1><main><ul><li><b>x</b>") == {"inside": "x", "outside": None}


def test_the_root_element_is_a_descendant_of_the_document(value):
    assert value({"css": "html", "attr": "lang"}, "<html lang=cy>") == "cy"


def test_the_scope_pseudo_class_names_the_scope_and_leaves_no_trace(value):
    page = '<ul><li title=":scope">a<ul><li>b</li></ul></li></ul>'
    fields = {"own": every(css=":scope > li"), "quoted": '[title=":scope"]', "html": {"html": True}}
    assert value({"css": "ul", "fields": fields}, page) == {"own": ["a b"], "quoted": "a b", "html": page}
    assert value(":scope > body", page) == "a b"


def test_template_content_is_not_searched(value):
    assert value(every(css="b"), "<template><b>inert</b></template><b>live</b>") == ["live"]


def test_with_no_source_the_candidate_is_the_scope(value):
    rule = {"css": "a", "fields": {"text": {}, "link": {"attr": "href"}}}
    assert value(rule, "<a href=/x>Go</a>") == {"text": "Go", "link": "/x"}
    assert value({}, "<title>T</title><p>whole page") == "T whole page"
    assert value({"attr": "id"}, "<p id=x>the document has no attributes") is None


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<dt>Net weight</dt> <dd>2 kg</dd>", ["2 kg"]),
        ("<dt> NET\xa0 weight: </dt><dd>2 kg</dd>", ["2 kg"]),
        ("<dt>Net weight :</dt><dd>2 kg</dd>", ["2 kg"]),
        ("<dt>Net weight::</dt><dd>2 kg</dd>", []),
        ("<dt>Net weight of box</dt><dd>2 kg</dd>", []),
        ("<dt>Netweight</dt><dd>2 kg</dd>", []),
        ("<dt><b>N</b>et <i>weight</i></dt><dd>2 kg</dd>", ["2 kg"]),
        ("<dt>Net<br>weight<script>x()</script></dt><dd>2 kg</dd>", ["2 kg"]),
        ("<div><p><b>Net weight</b><i></i></p><p>outer</p></div>", []),
        ("<p><b>Net weight:</b> 2 <!-- c -->kg <i>approx.</i></p>", ["2 kg"]),
        ("<p><b>Net weight</b> 2 kg</p><p>other</p>", ["2 kg"]),
        ("<p><b>Net weight</b>\u200b <!-- c --> <i>2 kg</i></p>", ["2 kg"]),
        ("<table><tr><th><b>Net weight</b> </th><td>2 kg</td></tr></table>", ["2 kg"]),
        ("<div><p><b>Net weight</b></p>2 kg</div>", ["2 kg"]),
        ("<div><p><b>Net weight</b></p></div><p>too far</p>", []),
        ("<dt>Net weight<dd>1 kg<dt>Colour<dd>red<dt>net weight<dd>2 kg", ["1 kg", "2 kg"]),
    ],
)
def test_a_label_gives_what_follows_it(value, page, expected):
    assert value(every(label="Net weight"), page) == expected


def test_a_label_is_compared_by_unicode_case_and_may_be_written_with_its_colon(value):
    assert value({"label": "Größe:"}, "<b>GRÖSSE</b><i>M</i>") == "M"


def test_a_label_matches_however_its_accents_are_encoded(value):
    assert value({"label": "E\u0301te\u0301"}, "<b>été</b>warm") == "warm"
    assert value({"label": "été"}, "<b>E\u0301te\u0301</b>warm") == "warm"


def test_a_label_never_takes_its_value_from_the_next_scope(value):
    rule = every(css="li", fields={"size": {"label": "Size"}})
    assert value(rule, "<li><b>Size</b></li><li><b>Size</b> L</li>") == [{"size": None}, {"size": "L"}]


def test_the_text_after_a_label_has_no_attributes_or_descendants(value):
    fields = {"text": {}, "html": {"html": True}, "id": {"attr": "id"}, "inner": "b", "again": {"label": "A"}}
    expected = {"text": "a<b", "html": " a&lt;b", "id": None, "inner": None, "again": None}
    assert value({"label": "Rule", "fields": fields}, "<p><b>Rule</b> a&lt;b</p>") == expected


def test_labels_and_text_are_found_however_deep_they_lie(value):
    assert value({"label": "Size"}, "<b>Size</b>" + "<span>" * 40_000 + "L") == "L"
    assert value({"label": "Size"}, "<span>" * 40_000 + "S") is None


STEPS_PAGE = """
<section id=s1><h2>A</h2>text<i>1</i><b>2</b><i>3</i><section id=s2><b>4</b></section></section>
<section id=s3><h2>B</h2><b>5</b></section>
"""


@pytest.mark.parametrize(
    ("start", "steps", "expected"),
    [
        ("h2", [{"next": "b"}], ["2", "5"]),
        ("h2", [{"next": "i"}], ["1"]),
        ("i", [{"next": "i"}], ["3"]),
        ("b, i", [{"prev": "h2"}], ["A", "B"]),
        ("h2", [{"prev": "*"}], []),
        ("#s2", [{"closest": "section"}, {"find": "h2"}], ["A"]),
        ("section", [{"find": "b"}], ["2", "4", "5"]),
        ("#s2", [{"find": "section"}], []),
        ("#s1", [{"find": ":scope > b"}], ["2"]),
        ("#s1, #s2", [{"find": ":scope > b"}], ["2", "4"]),
        ("h2", [{"next": ":has(b)"}], ["4"]),
    ],
)
def test_steps_move_each_candidate_and_drop_dead_ends(value, start, steps, expected):
    assert value(every(css=start, then=steps), STEPS_PAGE) == expected


def test_moved_candidates_are_put_back_in_document_order(value):
    page = "<div id=outer><div id=inner><b>1</b></div><b>2</b></div>"
    assert value(every(css="b", then=[{"closest": "div"}], attr="id"), page) == ["outer", "inner"]


def test_steps_may_leave_the_scope(value):
    rule = every(css="p", fields={"group": {"then": [{"prev": "h2"}]}})
    groups = value(rule, "<p>0<h2>A</h2><p>1<p>2<h2>B</h2><p>3")
    assert [item["group"] for item in groups] == [None, "A", "A", "B"]
