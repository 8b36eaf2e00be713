"""Own text, `contains`, microdata, columns by position, times, month names and JSON documents."""

import pytest

from cheetah_imprint_parser._results import Fault


def test_own_text_leaves_out_children(value):
    assert value({"css": "p", "own_text": True}, "<p>Copper <b>new</b> kettle<br>2 l") == "Copper kettle 2 l"


def test_contains_keeps_candidates_before_they_move(value):
    page = "<table><tr><th>Net\n weight<td>1<tr><th>Size<i hidden>Net weight</i><td>2</table>"
    assert value({"css": "th", "contains": "Net weight", "then": [{"next": "td"}], "many": True}, page) == [
        "1"
    ]
    assert value({"css": "tr", "contains": "Size", "fields": {"n": "td"}}, page) == {"n": "2"}
    assert value({"css": "th", "contains": "Colour"}, page) is None


def test_columns_by_position(value):
    page = "<table><thead><tr><th>a<th>b<th>c<tbody><tr><td colspan=2>1<td>2</table>"
    rule = {"table": "table", "fields": {"x": {"column": 0}, "y": {"column": 2}, "z": {"column": 3}}}
    assert value(rule, page) == [{"x": "1", "y": "2", "z": None}]
    assert [row["y"] for row in value({**rule, "header": False}, page)] == ["c", "2"]


ITEM = """<html lang=de><div itemscope itemtype="https://schema.org/Product" itemref=more id=p>
<p itemprop=brand itemscope itemtype=http://schema.org/Brand><b itemprop=name>Acme</b></p>
<h1 itemprop=name>Kettle</h1><img itemprop=image src=/k.png><i itemprop=weight>1.250 g</i>
<p itemprop=offers itemscope><span itemprop=price content=1.250>1,25</span></p>
<p itemprop=offers itemscope><span itemprop=price>1.024<sup>95</sup></span></p></div>
<time id=more itemprop="releaseDate made" datetime=2024-02-29>then</time>"""


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"path": "name"}, "Kettle"),
        ({"path": "brand.name"}, "Acme"),
        ({"microdata": "Brand", "path": "name"}, "Acme"),
        ({"path": "offers.price", "type": "price", "many": True}, [1.25, 1024.95]),
        ({"path": "offers.1", "fields": {"n": {"path": "price", "type": "price"}}}, {"n": 1024.95}),
        ({"path": "weight", "type": "number"}, 1250),
        ({"path": "image", "type": "url"}, "https://shop.test/k.png"),
        ({"path": "made", "type": "date"}, "2024-02-29"),
        ({"path": "price"}, None),
    ],
)
def test_microdata_is_walked_like_json_ld(value, rule, expected):
    assert value({"microdata": "Product", **rule}, ITEM, url="https://shop.test/") == expected


@pytest.mark.parametrize(
    ("text", "date_format", "expected"),
    [
        ("2024-02-29T23:59:01.5-11:00", None, "2024-02-29T23:59:01.500000-11:00"),
        ("2024-02-29 00:10z", None, "2024-02-29T00:10:00+00:00"),
        ("20240229T0010", None, "2024-02-29T00:10:00"),
        ("2024-02-29", None, None),
        ("2024-02-29T10.5", None, None),
        ("9 März 2024, 1:05 PM +0530", "%d %B %Y, %I:%M %p %z", "2024-03-09T13:05:00+05:30"),
        ("9.3.2024 25:00", "%d.%m.%Y %H:%M", None),
    ],
)
def test_a_datetime_keeps_its_offset(value, text, date_format, expected):
    rule = {"css": "p", "type": "datetime", **({"format": date_format} if date_format else {})}
    assert value(rule, f"<p>{text}", locale="de") == expected


@pytest.mark.parametrize(
    ("locale", "month", "day"),
    [("de", "MÄRZ", "03-09"), ("fr", "févr.", "02-09"), ("ru", "мая", "05-09"), ("pl", "lipca", "07-09")],
)
def test_month_names_follow_the_locale_or_else_the_page(value, locale, month, day):
    rule = {"css": "p", "type": "date", "format": "%d %B %Y"}
    assert value(rule, f"<p>9 {month} 2024", locale=locale) == f"2024-{day}"
    assert value(rule, f"<p lang={locale}>9 {month} 2024") == f"2024-{day}"
    assert value(rule, f"<p>9 {month} 2024") is None
    assert value(rule, "<p>9 October 2024", locale=locale) == "2024-10-09"


DOCUMENT = '{"items": [{"name": "a <b> &amp;", "cost": 1.250}, {"name": "pot", "cost": "$2"}]}'


@pytest.mark.parametrize(
    "source", [DOCUMENT, f"<html><body><pre>{DOCUMENT.replace('&', '&amp;').replace('<', '&lt;')}</pre>"]
)
def test_a_json_document_is_read_bare_or_as_a_tab_shows_it(run, source):
    fields = {
        "first": {"path": "items.0.name"},
        "costs": {"path": "items.cost", "type": "price", "many": True},
        "pot": {"path": "items", "contains": "pot", "fields": {"cost": {"path": "cost"}}},
    }
    expected = {"first": "a <b> &amp;", "costs": [1.25, 2], "pot": {"cost": "$2"}}
    assert run(fields, source, input="json")["data"] == expected


@pytest.mark.parametrize("source", ["", DOCUMENT[:-1], "<h1>Bad gateway", "[" * 100_000], ids=len)
def test_what_is_not_json_fails(run, source):
    assert run({"a": {"path": "items"}}, source, input="json")["error"]["code"] == "invalid_input"


@pytest.mark.parametrize(
    ("rule", "at"),
    [
        ("a >>>", ""),
        ({"attr": "id", "hidden": True}, "/hidden"),
        ({"attr": "id", "own_text": True}, "/attr"),
        ({"contains": " "}, "/contains"),
        ({"css": "table", "header": False}, "/header"),
        ({"table": "table", "fields": {"b": {"column": -1}}}, "/fields/b/column"),
        ({"table": "table", "header": False, "fields": {"b": {"column": "A"}}}, "/fields/b/column"),
        ({"type": "datetime", "format": "%Y-%m-%d"}, "/format"),
        ({"type": "datetime", "format": "%Y-%m-%d %I:%M"}, "/format"),
    ],
)
def test_a_key_that_cannot_work_is_refused(run, rule, at):
    with pytest.raises(Fault) as refusal:
        run({"a": rule}, "")
    assert refusal.value.path == f"/fields/a{at}"
