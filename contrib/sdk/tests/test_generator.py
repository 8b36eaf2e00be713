"""Descriptors are an agent's text. Whatever they hold, the module that is written from them only declares."""

import ast
import doctest
import sys
from types import ModuleType

from hypothesis import example, given, settings
from hypothesis import strategies as st

from cheetah_sdk.typed import python_module

AWKWARD = [
    *(
        '"""; raise SystemExit #',
        "'''\nraise SystemExit",
        "\\",
        '"',
        "\0",
        "\r",
        "\u202e",
        "\ud800",
        ">>> exit()",
    ),
    *(
        "self",
        "class",
        "None",
        "str",
        "list",
        "Any",
        "Tab",
        "TYPE_CHECKING",
        "_typed",
        "__init__",
        "a.b",
        "a-b",
        "",
    ),
    *("ｓelf", "1", "record", "tab", "create_tab", "_others", "Actions", "coding: rot13"),  # noqa: RUF001
]
texts = st.sampled_from(AWKWARD)
junk = st.none() | st.booleans() | st.integers() | st.floats() | texts | st.just([]) | st.just({})
kinds = st.sampled_from(["string", "integer", "null", "array", "object"])
schemas = st.recursive(
    junk,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": kinds | st.lists(kinds | junk, max_size=2) | junk,
            "properties": st.dictionaries(texts, inner, max_size=4) | junk,
            "required": st.lists(texts | junk, max_size=3) | junk,
            "additionalProperties": st.just(False) | inner,
            "items": inner,
            "anyOf": st.lists(inner, max_size=2) | junk,
            "enum": st.lists(junk, max_size=3) | junk,
            "$ref": st.sampled_from(["#", "#/items", "#/required/x", "http://127.0.0.1:9/"]),
            **dict.fromkeys(("title", "description", "default", "const"), junk),
        },
    ),
    max_leaves=8,
)


def closed(**more):
    fields = {text: {"enum": AWKWARD, "description": text, "default": text} for text in AWKWARD}
    return {"type": "object", "properties": fields | more, "additionalProperties": False, "title": AWKWARD[0]}


def descriptor(name, summary, schema, result_schema):
    return {
        "name": name,
        "summary": summary,
        "schema": schema,
        "result_schema": result_schema,
        "metadata": {},
    }


@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(st.builds(descriptor, texts, texts, schemas, schemas), max_size=3))
@example([descriptor(text, text, closed(inner=closed()), closed(inner=closed())) for text in AWKWARD[::4]])
@example([descriptor(text, text, None, None) for text in AWKWARD])
def test_the_module_only_declares(descriptors):
    source = python_module(descriptors)
    assert source.isascii() and all(line.isprintable() for line in source.split("\n"))
    tree = ast.parse(source)
    declarations = ast.ImportFrom | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.AnnAssign
    for node in ast.walk(tree):
        match node:
            case ast.Call(func):
                assert ast.unparse(func) in ("TypedDict", "_TypedDict")
            case ast.Expr(value):
                assert isinstance(value, ast.Constant)
                assert not doctest.DocTestParser().get_examples(str(value.value))
            case ast.stmt():
                assert isinstance(node, declarations | ast.Assign | ast.If | ast.Pass)
    module = ModuleType("generated")
    exec(source, vars(module))
    assert issubclass(module.Actions, sys.modules["cheetah_sdk.typed"].ActionsBase)


def test_shapes_that_hold_themselves_or_multiply_stay_small():
    layers = {
        f"n{depth}": {
            "anyOf": [{"type": kind, key: {"$ref": f"#/$defs/n{(depth + 1) % 30}"}} for kind, key in ways]
        }
        for ways in [[("array", "items"), ("object", "additionalProperties")] * 5]
        for depth in range(30)
    }
    schema = {"properties": {"deep": {"$ref": "#/$defs/n0"}, "again": {"$ref": "#"}}, "$defs": layers}
    source = python_module([descriptor("act", "", schema, schema)])
    assert len(source) < 20_000 and "again: Again | None" in source
