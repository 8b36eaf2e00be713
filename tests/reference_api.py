"""The reference of the Python API, read from the source of each public name."""

import ast
import dataclasses
import inspect
import re
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

DOORS = ("cheetah_sdk", "cheetah_sdk.typed", "cheetah_core", "cheetah_core.testing")
# Callers reach it as `client.history`.
UNEXPORTED = {"cheetah_sdk": {"AsyncHistory": "cheetah_sdk._history"}}


@dataclass
class Entry:
    name: str
    signature: str
    text: str
    members: list = dataclasses.field(default_factory=list)


@cache
def _source(module):
    text = Path(sys.modules[module].__file__).read_text()
    return ast.parse(text), text.splitlines()


def _definition(module, name):
    """The module and the statement that define a name, through any imports and lazy doors."""
    import_module(module)
    tree, _ = _source(module)
    for node in tree.body:
        if getattr(node, "name", None) == name or _assigned(node) == name:
            return module, node, tree.body
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name:
                home = import_module("." * node.level + (node.module or ""), sys.modules[module].__package__)
                return _definition(home.__name__, alias.name)
    raise LookupError(f"{module} does not show where {name} is from")


def _assigned(node):
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    return ast.unparse(target).removeprefix("self.") if target else None


def _remark(module, node, block):
    """What is said of an assignment: in its field's description, a string below it, or a comment."""
    for call in ast.walk(node):
        if isinstance(call, ast.Call):
            said = [each.value for each in call.keywords if each.arg == "description"]
            said += call.args[:1] if ast.unparse(call.func) == "about" else []
            if said and isinstance(said[0], ast.Constant):
                return said[0].value
    match block[block.index(node) + 1 :]:
        case [ast.Expr(ast.Constant(str(text))), *_]:
            return inspect.cleandoc(text)
    lines = _source(module)[1]
    for line in lines[node.lineno - 1 : node.end_lineno]:
        if comment := re.search(r"  # (?!type:|noqa)(.*)", line):
            return comment[1]
    above = re.search(r"(?:^ *# .*\n)*\Z", "\n".join([*lines[: node.lineno - 1], ""]), re.MULTILINE)[0]
    return " ".join(line.strip().removeprefix("# ") for line in above.splitlines())


def _signature(node, name):
    arguments = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(node.args))
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    text = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{name}({arguments}){returns}"
    return re.sub(r"(: |-> )'([^']+)'", r"\1\2", text)


def _entry(module, node, block):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        signature = _signature(node, node.name)
        if any("property" in ast.unparse(each) for each in node.decorator_list):
            signature = signature.replace("() ->", ":")
        return Entry(node.name, signature, ast.get_docstring(node) or "")
    name = _assigned(node)
    signature = f"{name}: {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else name
    return Entry(name, signature.replace("'", ""), _remark(module, node, block))


def _members(cls, listed):
    """Those of its bases too, unless a base has an entry of its own."""
    found = {}
    ours = [each for each in cls.__mro__ if each.__module__.startswith("cheetah_")]
    covered = {base for each in ours[1:] if each in listed for base in each.__mro__}
    for each in reversed([each for each in ours if each not in covered]):
        module, definition, _ = _definition(each.__module__, each.__name__)
        for node in definition.body:
            block, nodes = definition.body, [node]
            if getattr(node, "name", None) == "__init__":
                block = node.body
                nodes = [line for line in block if _assigned(line) and ast.unparse(line).startswith("self.")]
            for line in nodes:
                name = getattr(line, "name", None) or _assigned(line) or "_"
                # A message's `type` is its tag on the wire.
                is_tag = name == "type" and not dataclasses.is_dataclass(cls)
                if not is_tag and name.isidentifier() and not name.startswith("_") and name != "model_config":
                    entry = _entry(module, line, block)
                    if not entry.text and re.search(rf"`{name}\b", each.__doc__ or ""):
                        entry.text = "See above."
                    if not entry.text and inspect.isroutine(method := getattr(cls, name, None)):
                        entry.text = inspect.getdoc(method) or ""  # That of the method that it overrides.
                    entry.text = entry.text or found.get(name, entry).text
                    found[name] = entry
    return list(found.values())


def _class_entry(cls, node, listed):
    bases = [each.__name__ for each in cls.__mro__[1:] if each in listed][:1]
    entry = Entry(
        node.name, f"class {node.name}{f'({bases[0]})' if bases else ''}", ast.get_docstring(node) or ""
    )
    for each in node.body:
        if getattr(each, "name", None) == "__init__" and (
            ":param" in entry.text or issubclass(cls, Exception)
        ):
            entry.signature += f"\n{_signature(each, node.name)}"
    if cls.__module__ == "cheetah_sdk.actions":
        entry.text += " [Actions](actions.md) has their params and results."
    elif cls.__module__ != "cheetah_sdk._blocking":  # Those have the members of the class that they name.
        entry.members = _members(cls, listed)
    return entry


def entries():
    """Each door's entries. A name that two doors have is under the last."""
    places = {}
    for door in DOORS:
        homes = dict.fromkeys(import_module(door).__all__, door) | UNEXPORTED.get(door, {})
        for name, home in sorted(homes.items(), key=lambda pair: pair[0].lower()):
            module, node, block = _definition(home, name)
            places.setdefault(node, (module, block, getattr(sys.modules[module], name), []))[3].append(door)
    listed = {value for node, (_, _, value, _) in places.items() if isinstance(node, ast.ClassDef)}
    by_door = {door: [] for door in DOORS}
    for node, (module, block, value, doors) in places.items():
        entry = (
            _class_entry(value, node, listed)
            if isinstance(node, ast.ClassDef)
            else _entry(module, node, block)
        )
        if isinstance(node, ast.Assign):
            entry.signature = ast.unparse(node)
        if entry.text and doors[1:]:
            entry.text += f"\n\nAlso in `{doors[0]}`."
        by_door[doors[-1]].append(entry)
    return {door: sorted(found, key=lambda entry: entry.name.lower()) for door, found in by_door.items()}


def _markdown(text):
    text = re.sub(r"^:param (\w+):", r"- `\1`:", text.replace("``", "`"), flags=re.MULTILINE)
    return text.strip()


def sections(table):
    for door, found in entries().items():
        yield f"## `{door}`\n\n{_markdown(import_module(door).__doc__)}"
        for entry in found:
            yield f"### `{entry.name}`\n\n```text\n{entry.signature}\n```\n\n{_markdown(entry.text)}"
            if entry.members:
                rows = [
                    (f"`{each.signature}`", _markdown(each.text).replace("\n- ", " "))
                    for each in entry.members
                ]
                yield table(["Member", "Meaning"], rows)
