"""What a person would read from the page, with no option set."""

import pytest


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("$24<sup>95</sup>", 24.95),
        ("<sup>$</sup><b>1,024</b> <sup><i>95</i></sup>", 1024.95),
        ("1.024,<sup>95 €</sup>", 1024.95),
        ("24<sup>.95</sup>", 24.95),
        ("24€<sup>95</sup>", 24.95),
        ("2 for 24<sup>95</sup> €", 24.95),
        ("$24<sup>1</sup>", 24),
        ("$24.95<sup>12</sup>", 24.95),
        ("$24 <sup>10% off</sup>", 24),
        ("<sup>1</sup>24 €", 24),
        ("<del>$30</del> <ins>$24</ins>", 24),
        ("<s>30</s>24", 24),
        ("$<strike>30<sup>50</sup></strike> 24<sup>95</sup>", 24.95),
        ("<span style='text-decoration: line-through'>$30</span> $24", 24),
        ("<del>$30<sup>50</sup></del> -20%", 30.5),
        ("<del>$30</del> 2 left", 30),
        ("<s>$30</s> (4 reviews)", 30),
        ("<s>$30</s> 24", 24),
        ("<s>$30</s> 24.50 each", 24.5),
        ("<s>30</s> 24 each", 24),
        *((text, -5) for text in ("-€ 5,00", "-R$ 5,00", "-US$5", "-CHF 5.00", "\u20135,00 €")),
        *((text, 5) for text in ("Tea - $5", "Tea \u2013$5", "-ab 5 €", "A-USD 5")),
        *((text, 5) for text in ("$5, 20 left", "$5. 20 in stock", "$5 100 sold", "€5 100+ Sold")),
        *((text, 1200) for text in ("$1 200 100 sold", "$1 200 per month", "$1 200 CAD", "1 200 kronor")),
        ("€ 5, 20 inkl. MwSt.", 5.2),
        ("$20 000 deposit", 20000),
        ("2 for $5", 5),
        ("3 Hefte für 14,85 EUR", 14.85),
        ("2 for CHF 5.50", 5.5),
        ("2 szt. 15 zł", 15),
        ("2 Stück 15,- €", 15),
        ("Pack of 2 $5", 5),
        ("5 € 2 pieces", 5),
        ("From 26 to 50 €", 26),
        ("10-20 €", 10),
        ("50 - $2.00 100 - $2.75", 2),
        ("$<sup>24</sup>", 24),
        ("$24<sup>10% off</sup>", 24),
        ("ALL 3 for $5", 5),
        ("20 EUR ($22)", 20),
        ("2 BIG ones, 5 €", 5),
        ("($12)", -12),
        ("($2.50 / kg)", 2.5),
    ],
)
def test_a_price_is_the_one_to_pay(value, inside, expected):
    assert value({"css": "p", "type": "price"}, f"<p>{inside}</p>") == expected


@pytest.mark.parametrize("text", ["$5, 20 colours", "$20 100 points"])
def test_digits_that_may_be_a_count_make_a_price_ambiguous(run, warnings, text):
    rule = {"css": "p", "type": "price"}
    assert warnings(run({"v": rule}, f"<p>{text}")) == [("ambiguous_number", "/v")]
    assert "or count what follows" in run({"v": {**rule, "required": True}}, f"<p>{text}")["error"]["message"]


@pytest.mark.parametrize(
    ("css", "page", "expected", "warned"),
    [
        ("b", "<del><b>$30</b></del><ins><b>$24</b></ins>", 24, []),
        (".p", "<s class=p>$40</s><b class=p><s>$30</s></b><b class=p></b><b class=p>$24</b>", 24, []),
        ("del b", "<del><b>$30</b></del><b>$24</b>", 30, []),
        ("del, b", "<del>$30</del><b>$24</b>", 30, []),
        (".was", "<del class=was>$30</del><b>$24</b>", 30, []),
        (
            "b",
            "<div><del><b>$30</b></del></div><div><h2>Mug</h2><b>$4</b></div>",
            30,
            [("struck_price", "/v")],
        ),
    ],
)
def test_a_struck_match_gives_way_to_the_current_price(run, warnings, css, page, expected, warned):
    result = run({"v": {"css": css, "type": "price"}}, page)
    assert (result["data"]["v"], warnings(result)) == (expected, warned)


def test_raised_cents_hold_under_a_locale_and_a_regex(value):
    page = "<p>Früher <del>1.030<sup>50</sup></del>,\n jetzt 1.024<sup>95</sup> €"
    rules = [{}, {"regex": "jetzt(.*)"}, {"regex": "Früher ([0-9.]+)"}]
    found = [value({"css": "p", "type": "price", **rule}, page, locale="de-DE") for rule in rules]
    assert found == [1024.95, 1024.95, 1030.5]
    assert value({"css": "del", "type": "price"}, page) == 1030.5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1,200.00)", -1200),
        ("( 1.200,50 € )", -1200.5),
        ("$(12)", -12),
        ("(12.5%)", -12.5),
        ("(-3.5)", -3.5),
        ("(12)", 12),
        ("(4.5 stars)", 4.5),
        ("Rated (4.5)", 4.5),
        ("(1.5) or (2.5)", 1.5),
        ("12<sup>1</sup>", 12),
    ],
)
def test_brackets_round_an_amount_make_it_negative(value, text, expected):
    assert value({"css": "p", "type": "number"}, f"<p>{text}</p>") == expected


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<html lang=en><p>1.250 kg", 1.25),
        ("<html lang=de><p>1.250 kg", 1250),
        ("<html lang=de-DE-x-shop><p>1,250 kg", 1.25),
        ("<html lang=en><div lang=de><p>1.250 kg", 1250),
        ("<html lang=de><p>1.25 kg", 1.25),
    ],
)
def test_lang_settles_an_ambiguous_number(value, page, expected):
    assert value({"css": "p", "type": "number"}, page) == expected


@pytest.mark.parametrize("html", ["", "<html lang=''>", "<html lang='{{ lang }}'>", "<html lang=und>"])
def test_an_ambiguous_number_is_invalid_without_lang(run, warnings, html):
    fields = {kind: {"css": "p", "type": kind} for kind in ("number", "integer", "price")}
    result = run(fields, f"{html}<p>1.250 kg")
    assert result["data"] == {"number": None, "integer": 1250, "price": 1250}
    assert warnings(result) == [("ambiguous_number", "/number")]


@pytest.mark.parametrize(
    "hiding",
    [
        "hidden",
        "style='color: red; DISPLAY : none !important; display: block'",
        "style='visibility:/* for now */hidden'",
    ],
)
def test_hidden_descendants_are_left_out_unless_asked_for(value, hiding):
    page = f"<p>a<span {hiding}>b<i>c</i></span>d"
    assert value("p", page) == "ad"
    assert value({"css": "p", "hidden": True}, page) == "abcd"
    assert value({"first_of": [{"jsonld": "X"}, "p"], "hidden": True}, page) == "abcd"
    assert value("span", page) == "bc"
    assert value({"label": "Size"}, f"<dt>Size<i {hiding}>help</i><dd>L") == "L"


@pytest.mark.parametrize("style", ["", "display: none; display: inline", "backface-visibility: hidden"])
def test_other_styles_hide_nothing(value, style):
    assert value("p", f"<p>a<b style='{style}'>b") == "ab"


TOP, BOTTOM = "<th colspan=2>Rain<th colspan=2>Sun", "<th>May<th>June<th>May<th>July"


@pytest.mark.parametrize(
    "head",
    [
        f"<thead><tr><th rowspan=2>City{TOP}<tr>{BOTTOM}</thead>",
        f"<tr><th rowspan=2>City{TOP}<tr>{BOTTOM}",
        f"<tr><th>City{TOP}<tr><td>{BOTTOM}",
        f"<tr><th colspan=5>Weather<tr><td>{TOP}<tr><th>City{BOTTOM}",
        f"<tr><th>City<th>Rain<th>Rain<th>Sun<th>Sun<tr><th>{BOTTOM}",
        f"<tr><th rowspan=2>City{TOP}<tr>{BOTTOM}".replace("<th", "<td"),
        f"<tr><th rowspan=2>City{TOP}<tr>{BOTTOM.replace('<th', '<td')}",
        f"<tr><th>City{TOP}<tr><td>{BOTTOM.replace('<th', '<td')}",
        f"<tr><th>City{TOP}<tr><td>{BOTTOM}".replace("<th", "<td"),
        f"<tr><th>City<th>Rain<th>Rain<th>Sun<th>Sun<tr><td>{BOTTOM.replace('<th', '<td')}",
    ],
)
def test_a_column_is_named_by_all_its_headers(value, head):
    names = ("City", "Rain / May", "sun / may", "June", "May")
    rule = {"table": "table", "fields": {name: {"column": name} for name in names}}
    (row,) = value(rule, f"<table>{head}<tr><th>Graz<td>1<td>2<td>3<td>4</table>")
    assert list(row.values()) == ["Graz", "1", "3", "2", None]


@pytest.mark.parametrize("second", ["<th colspan=2>x", "<th>x<td>", "<th>x<th>$1,200"])
def test_a_section_title_an_empty_row_or_a_total_is_no_header(value, second):
    page = f"<table><tr><th>A<th>B<tr>{second}<tr><td>1<td>2"
    assert value({"table": "table", "fields": {"a": {"column": "A"}}}, page) == [{"a": "x"}, {"a": "1"}]


@pytest.mark.parametrize("second", ["<td>Graz<td>dry<td>wet", "<td><td>n/a<td>n/a", "<td><td>3 mm<td>4 mm"])
def test_data_below_a_shared_header_stays_data(value, second):
    page = f"<table><tr><th>City<th colspan=2>Rain<tr>{second}<tr><td>Linz<td>1<td>2"
    assert len(value({"table": "table", "fields": {"a": {"column": 1}}}, page)) == 2


def test_a_header_over_a_unit_names_its_column(value):
    page = "<table><tr><th>Weight<th>Load<tr><th>kg<th>kg<tr><td>1<td>2"
    fields = {name: {"column": name} for name in ("Weight", "Load / kg", "kg")}
    assert value({"table": "table", "fields": fields}, page) == [
        {"Weight": "1", "Load / kg": "2", "kg": None}
    ]


def weights(
    run, head, second, below="<tr><td>Box<td>1<td>2<tr><td>Bag<td>n/a<td>4", names=("Item", "A", "B")
):
    rule = {"table": "table", "fields": {name: {"column": name} for name in names}}
    result = run({"rows": rule}, f"<table>{head}<tr>{second}{below}</table>")
    warnings = [each["code"] for each in result["details"]["warnings"] if each["path"] == "/rows"]
    return [list(row.values()) for row in result["data"]["rows"]], warnings


HEADS = ["<tr><th>Item<th>A<th>B", "<thead><tr><th>Item<th>A<th>B</thead>", "<tr><td>Item<td>A<td>B"]


@pytest.mark.parametrize("head", HEADS)
def test_a_row_of_units_is_a_header(run, head):
    for units in [
        *(
            "<td><td>kg<td>kg",
            "<td><td>(mm)<td>[°C]",
            "<td>Unit<td>km/h<td>%",
            "<th>Units:<td>m<sup>2</sup><td>",
        ),
        *(
            "<td>-<td>EUR<td>$ million",
            "<td><td>in years<td>per 1,000",
            "<td><td>µg/m³<td>V",
            "<td><td>(V)<td>-",
        ),
    ]:
        assert weights(run, head, units) == ([["Box", "1", "2"], ["Bag", "n/a", "4"]], []), units
    assert weights(run, head, "<td><td>kg<td>cm", names=("A / kg", "cm"))[0][0] == ["1", "2"]


def test_units_need_no_column_of_names_and_may_stand_beside_a_tall_header(run):
    assert weights(run, "<tr><th>A<th>B", "<td>kg<td>m", "<tr><td>1<td>2", "AB") == ([["1", "2"]], [])
    assert weights(run, "<tr><th rowspan=2>Item<th>A<th>B", "<td>kg<td>m")[0][0] == ["Box", "1", "2"]


@pytest.mark.parametrize("second", ["<td><td>bales<td>crates", "<td>Tin<td>kg<td>m", "<td><td>T<td>M"])
def test_a_row_that_may_be_units_stays_data_with_a_warning(run, second):
    rows, warnings = weights(run, HEADS[0], second)
    assert (len(rows), warnings) == (3, ["ambiguous_header"])


def test_a_first_row_of_data_is_not_taken_for_units(run):
    for second in [
        "<td>Tin<td>free<td>sold out",
        "<td><td>n/a<td>-",
        "<td><td>3 kg<td>4 m",
        "<td>Tin<td>5<td>kg",
    ]:
        rows, warnings = weights(run, HEADS[0], second)
        assert (len(rows), warnings) == (3, []), second
    assert weights(run, "<tr><th>A", "<td>kg", "<tr><td>m2<tr><td>m3", "A") == ([["kg"], ["m2"], ["m3"]], [])
    assert weights(run, "<tr><th>A", "<td>EUR", "", "A") == ([["EUR"]], [])


CARD = """<x-card id=c><template shadowrootmode=open><style>p {}</style>Now <h2><slot name=t>none</slot></h2>
<dl><dt>Size<dd><slot></slot></dl><x-tag><template shadowrootmode=open><b>$5</b></template></x-tag>
<template><b>inert</b></template></template>L<i slot=t>Kettle</i><u slot=gone>unseen</u></x-card><b>light</b>"""


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("x-card", "Now Kettle Size L $5"),
        ({"css": "x-card", "hidden": True}, "Now Kettle Size L $5 unseen"),
        ("h2", "Kettle"),
        ({"css": "b", "many": True}, ["light", "$5"]),
        ({"css": "#c >>> x-tag>>>b", "many": True}, ["$5"]),
        ({"css": "#c", "then": [{"find": "b"}]}, "$5"),
        ({"css": "x-tag", "fields": {"cost": "b"}}, {"cost": "$5"}),
        ({"label": "Size"}, "L"),
        ("[title='>>>']", None),
        (
            {"css": "x-tag", "html": True},
            '<x-tag><template shadowrootmode="open"><b>$5</b></template></x-tag>',
        ),
    ],
)
def test_shadow_roots_are_read_as_they_are_shown(value, rule, expected):
    assert value(rule, CARD) == expected
