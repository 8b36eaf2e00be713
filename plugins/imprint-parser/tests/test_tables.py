import pytest


@pytest.fixture
def rows(value):
    def rows(inside, *columns):
        rule = {"table": "table", "fields": {name: {"column": name} for name in columns}}
        return [tuple(row.values()) for row in value(rule, f"<table>{inside}</table>")]

    return rows


def test_the_first_row_is_the_header_when_there_is_no_thead(rows):
    assert rows("<tr><td>A<td> b: <tr><th>1<td>2<tr><td>3", "B", "a", "C") == [
        ("2", "1", None),
        (None, "3", None),
    ]


def test_the_header_is_the_last_row_of_thead(rows):
    head = "<thead><tr><th rowspan=2>Name<th colspan=2>Size<tr><th>W<th>H</thead>"
    assert rows(f"{head}<tr><td>box<td>3<td>4", "Name", "H", "Size") == [("box", "4", None)]


def test_footers_and_nested_tables_give_no_rows(rows):
    nested = "<table><tr><td>x<tr><td>y</table>"
    inside = f"<tfoot><tr><td>sum</tfoot><tbody><tr><th>A<tr><td>{nested}</tbody><tbody><tr><td>2</tbody>"
    assert rows(inside, "A") == [("x y",), ("2",)]


def test_a_repeated_header_means_its_first_column(rows):
    assert rows("<tr><th colspan=2>A<th>A<tr><td>1<td>2<td>3", "A") == [("1",)]


def test_a_cell_fills_every_slot_it_spans(rows):
    inside = "<tr><th>A<th>B<th>C<tr><td>1<td rowspan=2 colspan=2>2<tr><td>3<tr><td colspan=2>4<td>5"
    assert rows(inside, "A", "B", "C") == [("1", "2", "2"), ("3", "2", "2"), ("4", "4", "5")]


def test_cells_shift_past_those_that_hang_from_above(rows):
    inside = "<tr><th>A<th>B<th>C<tr><td>1<td rowspan=3>2<td>3<tr><td rowspan=2>4<td>5<tr><td>6"
    assert rows(inside, "A", "B", "C") == [("1", "2", "3"), ("4", "2", "5"), ("4", "2", "6")]


@pytest.mark.parametrize("span", ["0", "-2", "2.5", "2px", "", "wide"])
def test_a_span_that_is_not_a_positive_integer_is_one(rows, span):
    inside = f'<tr><th>A<th>B<tr><td colspan="{span}" rowspan="{span}">1<td>2<tr><td>3<td>4'
    assert rows(inside, "A", "B") == [("1", "2"), ("3", "4")]


def test_colspan_stops_at_a_thousand(rows):
    inside = f"<tr><th colspan=1000>A<th>B<tr><td colspan={'9' * 5000}>1<td>2"
    assert rows(inside, "A", "B") == [("1", "2")]


def test_rowspan_stops_at_its_row_group(rows):
    inside = "<thead><tr><th rowspan=9>A<th>B<tbody><tr><td rowspan=9>1<td>2<tbody><tr><td>3<td>4"
    assert rows(inside, "A", "B") == [("1", "2"), ("3", "4")]


@pytest.mark.parametrize("inside", ["", "<tr><th>A"])
def test_a_table_without_body_rows_is_missing(rows, inside):
    assert rows(inside, "A") == []


def test_only_the_first_matching_table_is_read(value):
    page = "<div class=t></div>" + "".join(f"<table class=t><tr><th>A<tr><td>{n}</table>" for n in (1, 2))
    assert value({"table": ".t", "fields": {"a": {"column": "A"}}}, page) == [{"a": "1"}]


def test_a_row_is_a_scope_for_any_rule(value):
    fields = {
        "id": {"attr": "id"},
        "link": {"column": "Item", "then": [{"find": "a"}], "attr": "href"},
        "name": "a",
        "cost": {"type": "price", "first_of": [{"column": "Price"}, {"column": "Cost"}]},
        "group": {"fields": {"item": {"column": "Item"}}},
    }
    page = "<table><tr><th>Item<th>Cost<tr id=r1><td><a href=/k>Kettle</a><td>$8</table>"
    assert value({"table": "table", "fields": fields}, page) == [
        {"id": "r1", "link": "/k", "name": "Kettle", "cost": 8, "group": {"item": "Kettle"}}
    ]
