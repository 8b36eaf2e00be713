"""Schemas and snapshots made short, with no process."""

import jsonschema
import pytest

from cheetah_mcp._pages import changes, terse
from cheetah_mcp._schemas import of_params, of_result

PROSE = "".join(f'- "Paragraph number {n} of the page."\n' for n in range(9))
PAGE = f'- heading "Shop" @e1\n{PROSE}- checkbox "Gift" @e2\n- list @e3\n  - listitem\n    - "Bolt"\n'
MENU = "".join(f'- option "{n}" @e{n}\n' for n in range(4, 10))


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        (PAGE, PAGE, ""),
        (PAGE, PAGE.replace('"Gift"', '"Gift" checked'), '+checkbox "Gift" checked @e2'),
        (PAGE, PAGE.replace("Bolt", "Nut"), '=list @e3\n- "Bolt"\n+ "Nut"'),
        (PAGE + MENU, PAGE, '-option "4" @e4\n-... 4 more lines, to\n-option "9" @e9'),
        (PAGE, PAGE.replace("@e", "@e1"), None),
        (PAGE, '- heading "Thanks" @e1\n', None),
    ],
)
def test_changes_say_what_and_where_unless_the_page_is_the_better_answer(before, after, told):
    assert changes(before, after) == told


def test_only_a_link_with_a_name_loses_its_address():
    assert terse('- link "A \\" href=" current href="/a\\"b" @e1') == ['link "A \\" href=" current @e1']
    assert terse('- link href="/cart" @e2') == ['link href="/cart" @e2']


def test_a_row_keeps_one_line_for_each_column():
    row = '- row\n  - cell\n    - checkbox @e1\n  - cell\n  - cell\n    - "a"\n    - button @e2\n'
    assert terse(row) == ["row", "", " checkbox @e1", " cell", " cell", '  "a"', "  button @e2"]


@pytest.mark.parametrize("rebuild", [of_params, of_result])
@pytest.mark.parametrize(
    "schema",
    [
        None,
        {"$ref": "#/$defs/a", "$defs": {"a": {"type": "array", "items": {"$ref": "#/$defs/a"}}}},
        {"$ref": "other.json"},
        {"type": ["text", {}], "required": 3, "properties": [], "enum": [], "anyOf": [], "description": 1},
        {"type": "array", "prefixItems": [{"type": "array"}], "items": {"type": "string"}},
        {"oneOf": [{"type": "array"}, {"type": "array", "maxItems": 0}]},
        {
            "$ref": "#/$defs/0",
            "$defs": {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 50} for n in range(50)},
        },
    ],
)
def test_any_schema_comes_out_small_well_formed_and_no_stricter(rebuild, schema):
    rebuilt = rebuild(schema)
    assert "$ref" not in str(rebuilt)
    assert len(str(rebuilt)) < 20_000
    jsonschema.validate([[]], rebuilt)


def test_null_stays_only_where_it_means_something():
    number = {"anyOf": [{"type": "number"}, {"type": "null"}], "title": "Limit"}
    assert of_params(number | {"default": None}) == {"type": "number"}
    assert of_params(number | {"default": 30}) == {"type": ["number", "null"], "default": 30}
    assert of_result(number | {"default": None}) == {"type": ["number", "null"]}
