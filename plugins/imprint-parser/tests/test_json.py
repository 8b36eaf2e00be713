"""The `jsonld` and `json` sources, and `path`."""

import json

import pytest

NAMES = {"jsonld": "Book", "path": "name", "many": True}
BOOK = '{"@type": "Book", "name": "Emma"}'


def book(name, kind="Book"):
    return {"@type": kind, "name": name}


@pytest.fixture
def from_json(value):
    def from_json(content, **rule):
        text = content if isinstance(content, str) else json.dumps(content)
        return value({"json": "script", **rule}, f"<script>{text}</script>")

    return from_json


def test_objects_are_found_at_the_top_in_arrays_and_in_graphs(value, ld):
    page = (
        ld(book("1"))
        + ld([book("2", ["Thing", "Book", "Book"]), [book("3", "https://schema.org/Book")], 7])
        + ld({"@graph": [book("4", "http://schema.org/Book"), book("no", "Bookshop"), {"@type": 5}]})
        + ld({"@type": "Review", "about": book("nested, so not found"), "@graph": book("5")})
        + f"<script type=application/json>{BOOK}</script>"
        + f'<script type="Application/LD+JSON; charset=utf-8">{BOOK}</script>'
    )
    assert value(NAMES, page) == ["1", "2", "3", "4", "5", "Emma"]


def test_jsonld_reads_the_whole_document_from_any_scope(value, ld):
    page = ld(BOOK) + "<p>x</p>"
    assert value({"css": "p", "fields": {"names": NAMES}}, page) == {"names": ["Emma"]}
    assert value({"jsonld": "Book", "fields": {"names": NAMES}}, page) == {"names": ["Emma"]}


@pytest.mark.parametrize(
    "text",
    [
        '{"@type": "Book", "name": "\tEmma\n"}',
        '{"@type": "Book",\x0b"name": "Emma"}',
        f"<![CDATA[{BOOK}]]>",
        f"//<![CDATA[\n[{BOOK}]\n//]]>",
        f"<![CDATA[[{BOOK}]]]>",
        f"<!-- {BOOK} -->",
        f'window["state"] = {BOOK}; start({{}});',
    ],
)
def test_untidy_json_is_tolerated(value, ld, text):
    assert value(NAMES, ld(text)) == ["Emma"]
    assert value({"json": "script", "path": "name"}, ld(text)) == "Emma"


@pytest.mark.parametrize("text", ["", "{name: 1}", f'{{"a": {BOOK},}}', '{"a": NaN}', "[" * 100_000], ids=len)
@pytest.mark.parametrize("source", [{"jsonld": "Book"}, {"json": "script"}])
def test_a_script_that_cannot_be_read_is_skipped_with_one_warning(run, ld, warnings, source, text):
    result = run({"name": {**source, "path": "name"}}, ld(text) + ld(text) + ld(BOOK))
    assert result["data"] == {"name": "Emma"}
    assert warnings(result) == [("bad_json", "/name")]


def test_json_reads_every_matching_element(value):
    page = '<pre>{"a": "x &amp; y"}</pre><pre>{"a": 2}</pre>'
    assert value({"json": "pre", "path": "a", "many": True}, page) == ["x & y", "2"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("shelves.0.name", ["top"]),
        ("shelves.name", ["top", "low"]),
        ("shelves.tags", ["a", "b", "c"]),
        ("shelves.tags.1", ["b"]),
        ("shelves.2.name", []),
        ("shelves.name.more", []),
        ("years.1999", ["old"]),
        ("grid.x", ["1", "2"]),
        ("absent.0", []),
    ],
)
def test_a_path_moves_each_candidate(from_json, path, expected):
    content = {
        "shelves": [{"name": "top", "tags": ["a", "b"]}, {"name": "low", "tags": ["c"]}],
        "years": {"1999": "old"},
        "grid": [[{"x": 1}], [{"x": 2}]],
    }
    assert from_json(content, path=path, many=True) == expected


def test_an_array_needs_no_path_to_be_listed_or_indexed(from_json):
    content = [{"n": 1}, None, {"n": 2}]
    assert from_json(content, many=True, fields={"n": {"path": "n"}}) == [{"n": "1"}, {"n": "2"}]
    assert from_json(content, fields={"last": {"path": "2.n"}}) == {"last": "2"}


def test_scalars_read_as_their_json_text_and_only_null_and_empty_are_dropped(from_json):
    content = '{"a": [0, false, null, "", " ", 1.10, 12345678901234567890, true, {"b": 1}, [1]]}'
    expected = ["0", "false", "1.10", "12345678901234567890", "true", None, None]
    assert from_json(content, path="a", many=True) == expected
    assert from_json("42", type="integer") == 42


def test_json_strings_are_tidied_but_their_entities_are_left(from_json):
    assert from_json({"a": " R&amp;D\u200b \xa0lab\n"}, path="a") == "R&amp;D lab"


def test_half_a_surrogate_pair_becomes_the_replacement_character(from_json):
    assert from_json(r'{"a": "cut \ud83d"}', path="a", regex="cut.*") == "cut \ufffd"
