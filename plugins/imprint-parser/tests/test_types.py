import json

import pytest


@pytest.fixture
def convert(value):
    def convert(text, kind, *, locale=None, **rule):
        return value({"css": "p", "type": kind, **rule}, f"<p>{text}</p>", locale=locale)

    return convert


NUMBERS = {
    "about 17 or 18": 17,
    "7.50": 7.5,
    "7,5": 7.5,
    "7.00": 7,
    "8.": 8,
    "4.321": None,
    "4,321": None,
    "0.321": 0.321,
    "5432.321": 5432.321,
    "4.3210": 4.321,
    "7.654.321": 7654321,
    "7,654.321": 7654.321,
    "7.654,32": 7654.32,
    "76,54,321": 7654321,
    "7'654.32": 7654.32,
    "7\u2019654": 7654,
    "7 654\u202f321,5": 7654321.5,
    "7 65": 7,
    "7 6543": 7,
    "7654 321": None,
    "1.2.3": None,
    "7,65.4": None,
    "7'65": None,
    "7.654 321": None,
    "$.25": 0.25,
    ",25": 0.25,
    "No.25": 25,
    "wait...25": 25,
    "-6": -6,
    "\u22126.5": -6.5,
    "-€6": -6,
    "€-6": -6,
    "-.5": -0.5,
    "-0": 0,
    "- 6": 6,
    "-€€6": 6,
    "A-6": 6,
    "é-$6": 6,
    "15% off": 15,
    "64, 95": 64,
    "98765432109876543210": 98765432109876543210,
    "9" * 5000: None,
    "\u0663": None,
    "none": None,
}


@pytest.mark.parametrize("text", NUMBERS, ids=lambda text: text[:20])
def test_a_number_is_the_first_run_of_digits(convert, text):
    assert json.dumps(convert(text, "number")) == json.dumps(NUMBERS[text])


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("4.321", {"decimal": "."}, 4.321),
        ("4,321", {"decimal": ",", "locale": "en-US"}, 4.321),
        ("4,321", {"locale": "de-DE"}, 4.321),
        ("4.321", {"locale": "de_DE"}, 4321),
        ("4.321", {"locale": "de-CH"}, 4.321),
        ("4 321,5", {"locale": "fr"}, 4321.5),
        ("43,21", {"locale": "en-US"}, None),
        ("43.21", {"locale": "de-DE"}, None),
        (",321", {"locale": "en-US"}, None),
        ("4.3.2", {"decimal": "."}, None),
    ],
)
def test_the_decimal_mark_comes_from_the_rule_and_then_the_locale(convert, text, settings, expected):
    assert convert(text, "number", **settings) == expected


def test_the_requested_locale_overrides_the_definitions(value):
    rule = {"css": "p", "type": "number"}
    assert value(rule, "<p>4,321", locale="en-US", options={"locale": "de-DE"}) == 4.321


@pytest.mark.parametrize(
    ("text", "extra", "expected"),
    [
        ("4.321", {}, 4.321),
        ("-4.321", {}, -4.321),
        ("4.321 €", {}, 4321),
        ("4.321 €", {"regex": "[0-9.]+"}, 4321),
        ("4.321", {"decimal": ","}, 4321),
    ],
)
def test_a_plain_attribute_or_json_string_uses_a_point_in_any_locale(value, text, extra, expected):
    page = f'<p title="{text}">{{"n": "{text}"}}</p>'
    for source in ({"css": "p", "attr": "title"}, {"json": "p", "path": "n"}):
        assert value({**source, "type": "number", **extra}, page, locale="de-DE") == expected


@pytest.mark.parametrize(
    ("literal", "rule", "expected"),
    [
        ("4.321", {"decimal": ","}, 4.321),
        ("2e3", {}, 2000),
        ("-5.0", {}, -5),
        ("2e3", {"regex": ".+"}, 2),
        ("2.5", {"type": "integer"}, None),
        ("1e999", {}, None),
        ("1e-99999999999999999999", {"type": "integer"}, None),
        ("true", {}, None),
    ],
)
def test_a_json_number_is_taken_as_it_is(value, literal, rule, expected):
    found = value({"json": "p", "path": "n", "type": "number", **rule}, f'<p>{{"n": {literal}}}')
    assert json.dumps(found) == json.dumps(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Save 15%: £34", 34),
        ("-12,5 % 34,90 €", 34.9),
        ("64, 95 €", 64.95),
        ("$2,064. 95", 2064.95),
        ("64, 9", 64),
        ("64, 950", 64),
        ("$64, 20% off", 64),
        ("15%", None),
        ("Free", None),
    ],
)
def test_a_price_skips_percentages_and_closes_up_its_cents(convert, text, expected):
    assert convert(text, "price") == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("4,321 sold", 4321), ("4.00", 4), ("4.5", None), ("4.00000000000000000001", None)]
)
def test_an_integer_has_no_fraction(convert, text, expected):
    assert json.dumps(convert(text, "integer")) == json.dumps(expected)


def test_booleans(convert):
    assert [convert(text, "boolean") for text in ("TRUE", "Yes", "1")] == [True] * 3
    assert [convert(text, "boolean") for text in ("False", "nO", "0")] == [False] * 3
    assert [convert(text, "boolean") for text in ("on", "yes please", "2")] == [None] * 3


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"css": "p"}, True),
        ({"css": "h1"}, False),
        ({"css": "h1", "required": True}, False),
        ({"css": "p", "regex": "sold out"}, False),
        ({"css": "p", "attr": "id"}, False),
        ({"css": "img"}, False),
        ({"css": "img", "html": True}, True),
        ({"json": "script", "path": "offer"}, True),
        ({"first_of": ["h1", "p"]}, True),
        ({"first_of": ["h1", "h2"]}, False),
    ],
)
def test_exists_says_whether_a_candidate_is_left(value, rule, expected):
    assert value({**rule, "type": "exists"}, '<p>in stock</p><img><script>{"offer": {}}</script>') is expected


@pytest.mark.parametrize(
    ("head", "url", "href", "expected"),
    [
        ("", "https://shop.test/a/b", "../c?q=1#f", "https://shop.test/c?q=1#f"),
        ("", "https://shop.test/", "//cdn.test/é x", "https://cdn.test/%C3%A9%20x"),
        ("<base><base href=/1/><base href=/2/>", "http://shop.test/a", "c", "http://shop.test/1/c"),
        ("<base href=https://cdn.test/i/>", None, "c", "https://cdn.test/i/c"),
        ("<base href=http://[>", "http://shop.test/a", "c", "http://shop.test/c"),
        ("", None, "HTTP://Shop.test/c", "http://shop.test/c"),
        ("", "about:blank", "http://shop.test/c", "http://shop.test/c"),
        ("", None, "/c", None),
        ("", "file:///tmp/page.html", "c", None),
        ("", "https://shop.test/", "javascript:go()", None),
        ("", "https://shop.test/", "mailto:sales@shop.test", None),
        ("", "https://shop.test/", "http://shop.test:port/", None),
    ],
)
def test_a_url_is_resolved_and_must_be_http(value, head, url, href, expected):
    assert value({"css": "a", "attr": "href", "type": "url"}, f'{head}<a href="{href}">', url=url) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-02-29", "2024-02-29"),
        ("2024-02-29T23:59:60.5-11:00", "2024-02-29"),
        ("2024-02-29 00:10Z", "2024-02-29"),
        ("20240229T0010+0900", "2024-02-29"),
        ("2024-W09-4", "2024-02-29"),
        ("2023-02-29", None),
        ("2024-02-29T25:00", None),
        ("2024-02-29 or so", None),
        ("2024-02", None),
        ("01/02/2024", None),
    ],
)
def test_an_iso_date_gives_the_day_as_written(convert, text, expected):
    assert convert(text, "date") == expected


@pytest.mark.parametrize(
    ("text", "date_format", "expected"),
    [
        ("1/2/2024", "%d/%m/%Y", "2024-02-01"),
        ("MARCH 9,\xa02024", "%B %d, %Y", "2024-03-09"),
        ("09 Sep. 2024", "%d %b. %Y", "2024-09-09"),
        ("2024-09-09", "%d %b %Y", "2024-09-09"),
        ("31 Sep 2024", "%d %b %Y", None),
        ("on 9 Sep 2024", "%d %b %Y", None),
        ("9 März 2024", "%d %B %Y", "2024-03-09"),
        ("1/2/24", "%d/%m/%Y", None),
    ],
)
def test_a_format_must_match_the_whole_text(convert, text, date_format, expected):
    assert convert(text, "date", format=date_format, locale="de-DE") == expected
