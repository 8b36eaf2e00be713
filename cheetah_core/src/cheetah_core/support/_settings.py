"""Reads TOML settings, with errors that name the file and the key."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..protocol import ConfigError, M, schema_branches
from ._text import did_you_mean

MAX_FILE_BYTES = 1024 * 1024


def read_toml(path: Path) -> dict[str, Any]:
    """The tables of a UTF-8 TOML file. Raises `ConfigError`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: a settings file may hold at most {MAX_FILE_BYTES:,} bytes")
        text = data.decode("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: the file is not UTF-8; save it with that encoding") from None
    except ValueError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}{_cause(text, error)}") from None
    except RecursionError:
        raise ConfigError(f"{path}: the file is nested too deeply") from None


def _cause(text: str, error: ValueError) -> str:
    """What the parser's message leaves out, if anything."""
    if not (place := re.search(r"line (\d+), column (\d+)", str(error))):
        return ""
    line, column = text.replace("\r\n", "\n").split("\n")[int(place[1]) - 1], int(place[2]) - 1
    before, rest = line[:column].rstrip(), line[column:]
    wants_key = "for a key part" in str(error) and before.endswith(("{", ","))
    if rest[:1] in ("", "#") and (wants_key or "Unclosed inline table" in str(error)):
        return (
            "; a table in { } must end on the line where it starts, so put it on one line, "
            "or drop the braces and give each key a line of its own, as in params.path = ..."
        )
    return _unseen_culprit(rest)


def _unseen_culprit(rest: str) -> str:
    """Name the character at a fault if it does not look like what it is, as pasted spaces and quotes do not."""
    if not rest or (rest[0].isascii() and rest[0].isprintable()):
        return ""
    name = (
        "a carriage return with no line feed" if rest[0] == "\r" else unicodedata.name(rest[0], repr(rest[0]))
    )
    return f"; the character there is {name}"


def check_settings(model: type[M], table: Any, source: str, *, under: tuple[str, ...] = ()) -> M:
    """Validate ``table``, found at the keys ``under`` in ``source``. An unknown key is an error."""
    try:
        return model.model_validate(table, strict=False, extra="forbid")
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful of the two to report.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = ".".join(map(str, (*under, *fault["loc"])))
    if fault["type"] == "extra_forbidden":
        raise ConfigError(f"{source}: unknown key {key!r}{_nearest_key(model, fault['loc'])}")
    raise ConfigError(f"{source}: {key}: {fault['msg'].removeprefix('Value error, ')}")


def _nearest_key(model: type[BaseModel], location: tuple[int | str, ...]) -> str:
    known = _dotted_keys(model.model_json_schema())
    word = str(location[-1])
    if misplaced := [key for key in known if key.rpartition(".")[2] == word]:
        return f"; did you mean {misplaced[0]!r}?"
    table = ".".join(step for step in location[:-1] if isinstance(step, str))
    siblings = [key.rpartition(".")[2] for key in known if key.rpartition(".")[0] == table]
    return did_you_mean(word, siblings or [key.rpartition(".")[2] for key in known], cutoff=0)


def _dotted_keys(root: Mapping[str, Any]) -> list[str]:
    keys, tables = [], [("", root)]
    for prefix, table in tables:
        for name, schema in table.get("properties", {}).items():
            keys.append(prefix + name)
            if prefix.count(".") < 3:
                for part in (schema, schema.get("items"), schema.get("additionalProperties")):
                    tables += [(f"{prefix}{name}.", branch) for branch in schema_branches(part, root)]
    return keys
