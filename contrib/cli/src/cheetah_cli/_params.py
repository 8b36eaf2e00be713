"""``key=text``, ``key:=json`` and ``key=@file`` arguments."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from cheetah_core.protocol import (
    MAX_MESSAGE_BYTES,
    ConfigError,
    Refused,
    decode,
    path_to_text,
    schema_branches,
    shorten,
)

_ARGUMENT = re.compile(r"([^=:]+)(:=|=)(.*)", re.DOTALL)
_JSON_TYPES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


def parse_params(arguments: Iterable[str], schema: Mapping[str, Any] | None) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for argument in arguments:
        if not (match := _ARGUMENT.fullmatch(argument)):
            raise ConfigError(f"{shorten(argument, 60)!r} is not key=text, key:=json or key=@file")
        key, sign, text = match.groups()
        if key in params:
            raise ConfigError(f'{key} is given twice; for a list, write {key}:=\'["a", "b"]\'')
        from_file = text.startswith("@")
        text = (
            read_text(text[1:])
            if from_file
            else path_to_text(text.removeprefix("\\") if text.startswith("\\@") else text)
        )
        types = set(_types((schema or {}).get("properties", {}).get(key), schema or {}))
        # A list with a slip in it is not a list of one.
        is_structure = "string" not in types and not types.isdisjoint({"array", "object"})
        if sign == ":=" or (is_structure and (from_file or text.lstrip().startswith(("[", "{")))):
            try:
                params[key] = decode(text.removeprefix("\ufeff"))
            except Refused as error:
                raise ConfigError(f"{key}: {error}") from None
        else:
            params[key] = _convert(text, types)
    return params


def read_bytes(path: str) -> bytes:
    """A file, or stdin for ``-``, that is to travel inside a command."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = file.read(MAX_MESSAGE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_MESSAGE_BYTES:
        raise ConfigError(
            f"{'stdin' if path == '-' else path} is over the 1 MiB that a command holds; use `cheetah cp`"
        )
    return data


def read_text(path: str) -> str:
    """Exactly the file's characters, so that writing them elsewhere gives the same bytes."""
    try:
        return read_bytes(path).decode()
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; copy it with `cheetah cp`") from None


def _types(schema: Any, root: Mapping[str, Any]) -> Iterator[str]:
    with suppress(KeyError, TypeError):
        for branch in schema_branches(schema, root):
            kind = branch.get("type", [])
            yield from [kind] if isinstance(kind, str) else kind
            yield from (_JSON_TYPES.get(type(value), "string") for value in branch.get("enum", ()))


def _convert(text: str, types: set[str]) -> Any:
    """Text stays text wherever the schema allows that. What fits no type is left for the agent to refuse."""
    if not types or "string" in types:
        return text
    bare = text.removeprefix("\ufeff")
    with suppress(Refused):
        value = decode(bare.lower() if bare.strip().lower() in ("true", "false") else bare)
        kind = _JSON_TYPES.get(type(value))
        if kind in types or (kind == "integer" and "number" in types):
            return value
    return [text] if "array" in types else text


def parse_target(text: str | None) -> dict[str, int | str] | None:
    if text is None:
        return None
    kind, equals, value = text.partition("=")
    if not (kind and equals and value):
        raise ConfigError(f"--target {text!r} is not KIND=ID, such as tab_id=3 or flow_id=1")
    return {kind: int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else value}
