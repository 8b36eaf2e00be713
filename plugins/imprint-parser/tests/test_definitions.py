"""What makes a definition or a definition file invalid, and where the error points."""

import json

import pytest

from cheetah_core import ActionError
from cheetah_imprint_parser._compile import compile_definition
from cheetah_imprint_parser._results import Fault


def refusal(definition, options=None):
    with pytest.raises(Fault) as caught:
        compile_definition(definition, options or {})
    return caught.value.code, caught.value.path


@pytest.mark.parametrize("key", ["imprint", "id", "version", "fields"])
def test_four_top_level_keys_are_required(define, key):
    definition = define({"a": "h1"})
    del definition[key]
    assert refusal(definition) == ("invalid_definition", f"/{key}")


@pytest.mark.parametrize(
    ("key", "bad"),
    [
        ("imprint", 2),
        ("imprint", True),
        ("imprint", "1"),
        ("id", ""),
        ("id", "a b"),
        ("id", "a\n"),
        ("id", "a" * 257),
        ("version", 1.1),
        ("fields", {}),
        ("fields", ["h1"]),
        ("locale", "xx-YY"),
        ("locale", "../de"),
        ("allow_empty", "yes"),
        ("name", "x"),
    ],
)
def test_a_bad_top_level_value_is_refused(define, key, bad):
    assert refusal({**define({"a": "h1"}), key: bad}) == ("invalid_definition", f"/{key}")


def test_identifiers_may_use_their_whole_alphabet_and_length(run):
    assert run({"a": "h1"}, "<h1>x", id="Az09._-:@", version="v" * 256)["success"]


@pytest.mark.parametrize(
    ("rule", "at"),
    [
        (None, ""),
        (["h1"], ""),
        ("h1 >", ""),
        ({"selector": "h1"}, "/selector"),
        ({"css": "p:contains(x)"}, "/css"),
        ({"css": 'p:lexbor-contains("x")'}, "/css"),
        ({"css": "p", "label": "x"}, "/label"),
        ({"label": " : "}, "/label"),
        ({"jsonld": 3}, "/jsonld"),
        ({"type": "float"}, "/type"),
        ({"type": ["string"]}, "/type"),
        ({"many": 1}, "/many"),
        ({"regex": "(a"}, "/regex"),
        ({"regex": r"(a)\1"}, "/regex"),
        ({"regex": "a(?=b)"}, "/regex"),
        ({"type": "number", "decimal": "'"}, "/decimal"),
        ({"decimal": ","}, "/decimal"),
        ({"type": "number", "format": "%Y%m%d"}, "/format"),
        ({"type": "date", "format": "%Y-%m"}, "/format"),
        ({"type": "date", "format": "%d %m %b %Y"}, "/format"),
        ({"type": "date", "format": "%Y-%m-%d %j"}, "/format"),
        ({"type": "date", "format": "%Y-%m-%d %"}, "/format"),
        ({"type": "exists", "many": True}, "/many"),
        ({"required": True, "default": None}, "/default"),
        ({"attr": "id", "html": True}, "/attr"),
        ({"fields": {"b": "b"}, "attr": "id"}, "/attr"),
        ({"fields": {"b": "b"}, "regex": "x"}, "/regex"),
        ({"fields": {"b": "b"}, "type": "string"}, "/type"),
        ({"fields": {"b/c": {"css": ""}}}, "/fields/b~1c/css"),
        ({"table": "table"}, "/table"),
        ({"table": "table", "fields": {"b": "b"}, "many": False}, "/many"),
        ({"column": "A"}, "/column"),
        (
            {"table": "t", "fields": {"b": {"css": "td", "fields": {"c": {"column": "A"}}}}},
            "/fields/b/fields/c/column",
        ),
        ({"then": {"next": "b"}}, "/then"),
        ({"then": [{"parent": "b"}]}, "/then/0/parent"),
        ({"then": [{"next": "b", "find": "i"}]}, "/then/0"),
        ({"then": [{"find": "b"}, {"next": "!"}]}, "/then/1/next"),
        ({"then": [{"next": ":scope + b"}]}, "/then/0/next"),
        ({"css": "p", "path": "a"}, "/path"),
        ({"json": "p", "path": "a..b"}, "/path"),
        ({"json": "p", "attr": "id"}, "/attr"),
        ({"jsonld": "Book", "html": True}, "/html"),
        ({"jsonld": "Book", "then": [{"find": "b"}]}, "/then"),
        ({"jsonld": "Book", "fields": {"b": "b"}}, "/fields/b"),
        ({"jsonld": "Book", "fields": {"b": {"label": "b"}}}, "/fields/b/label"),
        ({"jsonld": "Book", "fields": {"b": {"json": "b"}}}, "/fields/b/json"),
        ({"jsonld": "Book", "fields": {"b": {"table": "b", "fields": {"c": {}}}}}, "/fields/b/table"),
        ({"first_of": []}, "/first_of"),
        ({"first_of": ["b"], "attr": "id"}, "/attr"),
        ({"first_of": ["b"], "decimal": ","}, "/decimal"),
        ({"first_of": [{"type": "url"}], "type": "link"}, "/type"),
        ({"first_of": ["b", {"required": False}]}, "/first_of/1/required"),
        ({"first_of": [{"default": 1}]}, "/first_of/0/default"),
        ({"first_of": ["p", {"jsonld": "Book"}], "fields": {"b": "b"}}, "/fields/b"),
        ({"first_of": [{"fields": {"b": "b"}}], "fields": {"c": "!"}}, "/fields"),
    ],
    ids=str,
)
def test_a_bad_rule_is_refused_at_the_key_to_blame(define, rule, at):
    assert refusal(define({"a": rule})) == ("invalid_definition", f"/fields/a{at}")


@pytest.mark.parametrize("wrap", [lambda rule: {"fields": {"a": rule}}, lambda rule: {"first_of": [rule]}])
def test_rules_nest_sixteen_deep_and_no_deeper(run, define, wrap):
    rule = "h1"
    for _ in range(15):
        rule = wrap(rule)
    assert "deep" in json.dumps(run({"a": rule}, "<h1>deep")["data"])
    assert refusal(define({"a": wrap(rule)}))[0] == "invalid_definition"


def test_inherited_fields_are_not_compiled_once_for_every_route_to_them(value):
    rule = {}
    for _ in range(15):
        rule = {"first_of": [{}] * 10, "fields": {"a": rule}}
    assert "deep" in json.dumps(value(rule, "deep"))


@pytest.mark.parametrize("options", [{"timezone": "UTC"}, {"locale": "xx"}, {"locale": 5}, {"locale": ""}])
def test_a_known_locale_is_the_only_option(define, options):
    assert refusal(define({"a": "h1"}), options) == ("invalid_options", "")


HEAD = "imprint: 1\nid: shop.item\nversion: 2027-01-05\nfields:\n"
FILE = f"{HEAD}  größe:\n    label: No\n    default: [1, 010, 2.5, ~, true, '7', 1_000]\n"
BODY = {
    "imprint": 1,
    "id": "shop.item",
    "version": "2027-01-05",
    "fields": {"größe": {"label": "No", "default": [1, 10, 2.5, None, True, "7", "1_000"]}},
}


@pytest.mark.parametrize(
    "source",
    [
        FILE.encode(),
        FILE.encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        f"# Shoes\n---\n{FILE}---\n".encode(),
        json.dumps(BODY).encode(),
        json.dumps(BODY, indent="\t", ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["plain", "bom", "utf-16", "markers", "json", "json-tabs"],
)
async def test_a_file_reads_the_same_however_it_was_saved(engine, source):
    definition = engine.read_definition(source)
    assert (definition.parser_id, definition.version, definition.body) == ("shop.item", "2027-01-05", BODY)


async def test_json_escapes_of_astral_characters_are_joined(engine, define):
    body = define({"a": {"label": "\N{CHEESE WEDGE}"}})
    assert engine.read_definition(json.dumps(body).encode()).body == body


@pytest.mark.parametrize(
    ("rest", "path", "said"),
    [
        ("  a:\n    css: p\n    requird: true", "/fields/a/requird", "line 7: .*did you mean 'required'"),
        ("  a:\n    first_of:\n      - p\n      - p >", "/fields/a/first_of/1", "line 8: .*selector"),
        ("  a: #price", "/fields/a", "line 5: .*needs quotes"),
        ("  a: p\n  a: b", "/fields/a", "line 6: .*duplicate key, first used on line 5"),
        ("  a: !!str p", "/fields/a", "line 5: .*tags"),
        ("  a: !!python/object/apply:os.getcwd []", "/fields/a", "line 5: .*tags"),
        ("  a: &rule p\n  b: *rule", "/fields/a", "line 5: .*aliases"),
        ("  b: *rule", "/fields/b", "line 5: .*aliases"),
        ("  7: p", "/fields", "line 5: .*not a string"),
        ("  a: {default: .nan}", "/fields/a/default", "line 5: .*not a JSON number"),
        ("  a: {default: 1e999}", "/fields/a/default", "line 5: .*not a JSON number"),
        ("  a: {css: p\n  b: i", "", "line 6, column 4: .*from line 5"),
        ("\ta: p", "", "line 5, column 1"),
        ("  a: p\n---\nimprint: 1", "", "line 6: a file holds one definition"),
        ("  a: \udce9", "", "line 5: .*save it as UTF-8"),
        ("  a: \x00", "", r"U\+0000"),
        ("  a: {default: " + "[" * 5000, "/fields/a/default" + "/0" * 98, "nested more than 100 deep"),
        ("  a: p\n#" + "x" * 262_144, "", "262,144 bytes"),
    ],
    ids=lambda text: text[:24],
)
async def test_an_error_in_a_file_names_its_line(engine, rest, path, said):
    with pytest.raises(ActionError, match=said) as caught:
        engine.read_definition((HEAD + rest).encode(errors="surrogateescape"))
    assert (caught.value.code, caught.value.details) == ("invalid_definition", {"path": path})


@pytest.mark.parametrize(
    "source", [b"", b"# to do\n", b"[]", b"<html>", b"%YAML 1.9\n---\na: b", b'a: "\\U99999999"']
)
async def test_a_file_that_is_no_definition_is_refused(engine, source):
    with pytest.raises(ActionError) as caught:
        engine.read_definition(source)
    assert caught.value.code == "invalid_definition"
