"""Missing values, alternatives, and the result object."""

import pytest

PAGE = "<h1>Kettle</h1><b>n/a</b><b>4</b><i>5</i><u>none</u>"


def error(result):
    assert (result["success"], result["data"]) == (False, None)
    return result["error"]["code"], result["error"]["path"]


def test_a_success_counts_its_data_as_compact_utf8(run):
    assert run({"név": "h1", "n": {"css": "i", "type": "price"}}, "<h1>€</h1><i>2.50</i>") == {
        "success": True,
        "data": {"név": "€", "n": 2.5},
        "details": {"timing_ms": 0, "output_size_bytes": 22, "warnings": []},
    }


def test_every_key_is_present_in_declared_order(run, warnings):
    fields = {
        "z": "h2",
        "list": {"css": "h2", "many": True},
        "given": {"css": "h2", "type": "number", "default": {"raw": ["1"]}},
        "quiet": {"css": "h2", "many": True, "default": None},
        "a/~": {"css": "b", "type": "number"},
        "replaced": {"css": "b", "type": "number", "default": "?"},
        "each": {"css": "b", "type": "number", "many": True},
    }
    result = run(fields, PAGE)
    assert list(result["data"]) == list(fields)
    assert list(result["data"].values()) == [None, [], {"raw": ["1"]}, None, None, "?", [None, 4]]
    assert warnings(result) == [
        ("missing", "/z"),
        ("missing", "/list"),
        ("invalid", "/a~1~0"),
        ("invalid", "/replaced"),
        ("invalid", "/each/0"),
    ]


@pytest.mark.parametrize(
    ("rule", "expected", "warned"),
    [
        ({"first_of": ["i", "b"]}, 5, []),
        ({"first_of": ["h2", "b", "i"]}, 5, ["fallback_used"]),
        ({"first_of": [{"first_of": ["h2", "i"]}]}, 5, ["fallback_used"]),
        ({"first_of": ["h2", {"first_of": ["h2", "i"]}]}, 5, ["fallback_used"]),
        ({"first_of": ["h2", {"css": "u", "type": "string"}]}, "none", ["fallback_used"]),
        ({"first_of": ["h2", "h3"]}, None, ["missing"]),
        ({"first_of": ["h2", "b", "h3"]}, None, ["invalid"]),
        ({"first_of": ["u", "b", "i"], "many": True}, [None, 4], ["fallback_used", "invalid"]),
        ({"first_of": ["u", "h2"], "many": True}, [], ["invalid"]),
    ],
)
def test_the_first_alternative_with_a_valid_value_wins(run, warnings, rule, expected, warned):
    result = run({"title": "h1", "n": {"type": "number", **rule}}, PAGE)
    assert result["data"]["n"] == expected
    assert [code for code, _ in warnings(result)] == warned


def test_alternatives_inherit_decimal_format_and_fields(value):
    page = "<b>4,321</b><p><i>2.1.2024</i></p>"
    assert value({"type": "number", "decimal": ",", "first_of": ["h2", "b"]}, page) == 4.321
    assert value({"type": "date", "format": "%d.%m.%Y", "first_of": ["h2", "i"]}, page) == "2024-01-02"
    assert value({"fields": {"day": "i"}, "first_of": ["h2", "p"]}, page) == {"day": "2.1.2024"}


def test_a_choice_of_tables_is_a_list_even_when_missing(value):
    assert value({"fields": {"a": {"column": "A"}}, "first_of": [{"table": "#x"}, {"table": "#y"}]}, "") == []


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"css": "h2"}, ("required_missing", "/n")),
        ({"css": "h2", "many": True}, ("required_missing", "/n")),
        ({"css": "b"}, ("required_invalid", "/n")),
        ({"css": "i, u", "many": True}, ("required_invalid", "/n/1")),
        ({"first_of": ["h2", "u"]}, ("required_invalid", "/n")),
    ],
)
def test_a_required_field_fails_the_parse_with_the_first_fault(run, rule, expected):
    fields = {"n": {**rule, "type": "number", "required": True}, "later": {"css": "h3", "required": True}}
    assert error(run(fields, PAGE)) == expected


def test_a_nested_rule_is_checked_only_where_its_parent_has_a_candidate(run):
    fields = {
        "title": "h1",
        "offers": {"css": "li", "many": True, "fields": {"p": {"css": "b", "required": True}}},
    }
    assert run(fields, PAGE)["data"]["offers"] == []
    assert error(run(fields, "<li><b>1</b><li><b>2</b><li>")) == ("required_missing", "/offers/2/p")


def test_a_page_on_which_nothing_matches_fails_unless_that_is_allowed(run):
    fields = {"a": "h2", "b": {"css": "h2", "default": 1}, "c": {"css": "h2", "type": "exists"}}
    assert error(run(fields, PAGE)) == ("nothing_matched", "")
    assert run(fields, PAGE, allow_empty=True)["data"] == {"a": None, "b": 1, "c": False}


@pytest.mark.parametrize("kind", ["exists", "boolean", "date"])
def test_a_true_exists_a_false_boolean_and_an_invalid_value_are_matches(run, kind):
    assert run({"a": {"css": "p", "type": kind}}, "<p>no")["success"]


def test_output_is_refused_one_byte_past_its_limit(run):
    text = "é" * ((524_288 - len('{"a":""}')) // 2)
    assert run({"a": "p"}, f"<p>{text}")["details"]["output_size_bytes"] == 524_288
    assert error(run({"a": "p"}, f"<p>{text}x")) == ("output_too_large", "")


def test_a_runaway_output_is_refused_before_it_is_built(run):
    # In full, this would be ten gigabytes.
    fields = {"all": {"css": "span", "many": True, "html": True}}
    assert error(run(fields, "<span>" * 40_000)) == ("output_too_large", "")
