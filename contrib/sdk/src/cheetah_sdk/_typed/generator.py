"""Writes a module of types from descriptors.

Descriptors are an agent's text. It reaches the module in three forms only: a name made of ASCII letters, digits and
underscores, a literal from `ascii`, and a docstring with every quote, backslash and unusual character escaped.
"""

import keyword
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .catalog import TAB, Catalog, Signature
from .results import Fields, Result
from .schema import Schema, python_names

_WIDTH = 110
_MAX_DEPTH = 8  # Of arrays and maps in one annotation.
_MAX_ANNOTATION = 2000
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_HOMES = {
    **dict.fromkeys(("bool", "dict", "float", "int", "list", "str"), "builtins"),
    **dict.fromkeys(("Mapping", "Sequence"), "collections.abc"),
    **dict.fromkeys(("AbstractAsyncContextManager", "AbstractContextManager"), "contextlib"),
    **dict.fromkeys(("Any", "Literal", "NotRequired", "TypedDict"), "typing"),
}
_FACES = ("Actions", "AsyncActions", "AsyncTab", "Tab")
_HEAD = '''"""Types for an agent's actions. `cheetah actions --python` generated this module, so do not edit it."""

# fmt: off
# ruff: noqa

from __future__ import annotations
'''


def write_module(descriptors: Iterable[Mapping[str, Any]]) -> str:
    catalog = Catalog(descriptors)
    # A member hides a type of the same name from its class's annotations. A first pass finds the members.
    trial = _Module(catalog, set())
    trial.source()
    return _Module(catalog, trial.members).source()


def _docstring(text: str, indent: str, notes: Iterable[str] = ()) -> list[str]:
    def wrapped(text: str, hanging: str) -> list[str]:
        text = " ".join(text.split()).replace(">>>", "> > >")  # Which doctest would run.
        lines = textwrap.wrap(text, _WIDTH - len(indent) - 6, subsequent_indent=hanging)
        return [line.encode("unicode_escape").decode().replace('"', r"\"") for line in lines]

    lines, more = wrapped(text, ""), [line for note in notes for line in wrapped(note, "    ")]
    lines += ["", *more] if more else []
    if len(lines) < 2:
        return [f'{indent}"""{line}"""' for line in lines]
    return [f'{indent}"""{lines[0]}', *(line and indent + line for line in lines[1:]), f'{indent}"""']


def _camel(text: str) -> str:
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))[:80]
    return name if name[:1].isalpha() else f"X{name}"


class _Module:
    def __init__(self, catalog: Catalog, hidden: set[str]) -> None:
        self.members: set[str] = set()
        self._catalog = catalog
        self._hidden = hidden
        self._imports: dict[str, set[str]] = {"typing": {"TYPE_CHECKING"}}
        self._taken = {*_FACES, *_HOMES, *keyword.kwlist, *hidden}
        self._classes: dict[object, str] = {}
        self._annotations: dict[object, str] = {}
        self._owed: list[tuple[str, Schema, str]] = []

    def source(self) -> str:
        faces = [block for prefix in ("", "Async") for block in self._faces(prefix)]
        shapes = []
        for name, schema, base in self._owed:  # It grows as nested shapes are met.
            shapes.append(
                self._params_class(name, schema) if base == "" else self._result_class(name, schema, base)
            )
        imports = [
            f"from {home} import {', '.join(sorted(names))}" for home, names in sorted(self._imports.items())
        ]
        head = "\n".join([_HEAD, *imports, "", "from cheetah_sdk import typed as _typed"])
        return "\n\n\n".join([head, *map("\n".join, [*shapes, *faces])]) + "\n"

    def _use(self, name: str) -> str:
        """How to spell one of Python's own types."""
        alias = f"_{name}" if name in self._hidden else name
        if alias != name or _HOMES[name] != "builtins":
            self._imports.setdefault(_HOMES[name], set()).add(name if alias == name else f"{name} as {alias}")
        return alias

    def _faces(self, prefix: str) -> Iterator[list[str]]:
        anywhere, plain, on_tab = [], [], []
        for method, action in self._catalog.methods.items():
            usual, tabbed = self._catalog.variant(action, None), self._catalog.variant(action, TAB)
            assert usual
            self.members.add(method)
            lines = self._method(method, usual, prefix)
            if usual is tabbed:
                anywhere += lines
            else:
                plain += lines
                on_tab += self._method(method, tabbed, prefix) if tabbed else []
        if creation := self._catalog.variant("create_tab", None):
            returns = f"{self._use(f'Abstract{prefix}ContextManager')}[{prefix}Tab]"
            summary = "Open a tab, hold its lease for the block, and close it afterwards."
            plain += self._function("def tab", creation, returns, summary)

        def face(name: str, bases: str, purpose: str, methods: list[str], *more: str) -> list[str]:
            checked = ["", "    if TYPE_CHECKING:", *methods] if methods else []
            return [f"class {name}{bases}:", f'    """{purpose}"""', *more, *checked]

        shared, tab = f"_{prefix}Anywhere", f"{prefix}Tab"
        yield face(shared, "", "The actions that are the same on a tab and off one.", anywhere)
        yield face(tab, f"({shared}, _typed.{tab}Base)", "A tab that is held, with its actions.", on_tab)
        yield face(
            f"{prefix}Actions",
            f"({shared}, _typed.{prefix}ActionsBase)",
            f"What `{prefix}Client.on` gives: a method for each action.",
            plain,
            "",
            f"    _tab_type = {tab}",
        )

    def _method(self, name: str, signature: Signature, prefix: str) -> list[str]:
        result, returns = signature.result, "_typed.AnyResult"
        if result and result.objects:
            returns = self._class(result, f"{_camel(signature.name)}Result", "Result")
        return self._function(f"{'async ' * bool(prefix)}def {name}", signature, returns, signature.summary)

    def _function(self, opening: str, signature: Signature, returns: str, summary: str) -> list[str]:
        schema, names = signature.params, {key: name for name, key in signature.keywords.items()}

        def param(key: str) -> str:
            default = "" if key in schema.required else " = ..."
            return f"{names[key]}: {self._annotation(schema.fields[key], key, is_param=True)}{default}"

        named = [key for key in names if key not in signature.positional]
        params = ["self", *map(param, signature.positional), *["*"] * bool(named), *map(param, named)]
        if not schema.is_closed or len(names) < len(schema.fields):
            params.append(f"**_others: {self._use('Any')}")
        indent = " " * 8
        head = [f"{indent}{opening}({', '.join(params)}) -> {returns}:"]
        if len(head[0]) > _WIDTH:
            head = [
                f"{indent}{opening}(",
                *(f"{indent}    {each}," for each in params),
                f"{indent}) -> {returns}:",
            ]
        notes = []
        for key in (*signature.positional, *named):
            field = schema.fields[key]
            default = "" if field.default is None else f" Default: {field.default!r}."
            notes += [f":param {names[key]}: {field.description}{default}"] if field.description else []
        return ["", *head, *_docstring(summary, f"{indent}    ", notes), f"{indent}    ..."]

    def _annotation(self, schema: Schema, hint: str, *, is_param: bool, depth: int = 0) -> str:
        key = (tuple(map(id, schema.typed)), is_param, depth)
        if key not in self._annotations:
            parts = (
                list(dict.fromkeys(self._choices(schema, hint, is_param, depth)))
                if depth < _MAX_DEPTH
                else []
            )
            text = " | ".join(sorted(filter(None, parts), key="None".__eq__))
            is_known = text and None not in parts and len(text) <= _MAX_ANNOTATION
            self._annotations[key] = text if is_known else self._use("Any")
        return self._annotations[key]

    def _choices(self, schema: Schema, hint: str, is_param: bool, depth: int) -> Iterator[str | None]:
        """None stands for what has no type."""

        def inner(part: Schema) -> str:
            return self._annotation(part, hint, is_param=is_param, depth=depth + 1)

        constants = schema.constants
        if literals := [ascii(each) for each in constants if isinstance(each, str | int)]:
            yield f"{self._use('Literal')}[{', '.join(dict.fromkeys(literals))}]"
        yield from ("None" if each is None else None for each in constants if not isinstance(each, str | int))
        for kind in schema.kinds:
            if kind == "array":
                items = inner(schema.items)
                # A str is a Sequence[str], and would pass for a list of words.
                sequence = "Sequence" if is_param and items != self._use("str") else "list"
                yield f"{self._use(sequence)}[{items}]"
            elif kind == "object" and schema.objects and (schema.is_closed or not is_param):
                yield self._class(schema, _camel(hint), "" if is_param else "Fields")
            elif kind == "object":
                values = self._use("Any") if schema.objects else inner(schema.values)
                yield f"{self._use('Mapping' if is_param else 'dict')}[{self._use('str')}, {values}]"
            else:
                yield "None" if kind == "null" else self._use(_SCALARS[kind]) if kind in _SCALARS else None

    def _class(self, schema: Schema, name: str, base: str) -> str:
        """The name of the class for an object. With no ``base`` it is a dict that a caller writes."""
        if (key := (tuple(map(id, schema.objects)), base)) not in self._classes:
            title = schema.objects[0].get("title")
            wanted = name = _camel(title) if isinstance(title, str) and base != "Result" else name
            number = 1
            while name in self._taken:
                name = f"{wanted}{(number := number + 1)}"
            self._taken.add(name)
            self._classes[key] = name
            self._owed.append((name, schema, base))
        return self._classes[key]

    def _params_class(self, name: str, schema: Schema) -> list[str]:
        lines = [f"{name} = {self._use('TypedDict')}({name!a}, {{"]
        for key, field in schema.fields.items():
            kind = self._annotation(field, key, is_param=True)
            kind = kind if key in schema.required else f"{self._use('NotRequired')}[{kind}]"
            lines.append(f"    {key!a}: {kind!a},")
        return [*lines, "})"]

    def _result_class(self, name: str, schema: Schema, base: str) -> list[str]:
        lines = []
        always = [] if base == "Result" and "null" in schema.kinds else schema.required
        for member, key in python_names(
            schema.fields, (Result if base == "Result" else Fields)._reserved
        ).items():
            self.members.add(member)
            field = schema.fields[key]
            kind = self._annotation(field, key, is_param=False)
            if key not in always and field.default is None and not kind.endswith(("| None", "Any")):
                kind = kind if kind == "None" else f"{kind} | None"
            lines += [f"    {member}: {kind}", *_docstring(field.description, "    ")]
        return [f"class {name}(_typed.{base}):", *(lines or ["    pass"])]
