"""Reads the settings that are typed `Secret`, from where the owner keeps them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._api.schemas import settings_schema
from .._policy.config import absolute
from ..protocol import ConfigError, schema_branches
from ..support import keep_secret
from ..support.processes import take_variable
from .config import AgentConfig
from .discovery import Plugin, blaming

_MAX_BYTES = 64 * 1024


def read_secrets(config: AgentConfig, plugins: Sequence[Plugin]) -> tuple[AgentConfig, list[Path]]:
    """``config`` with the value of each ``{env = ...}`` and ``{file = ...}``, and those files."""
    reader, tables = _Reader(config.file), dict(config.plugins)
    enabled = {plugin.name: plugin for plugin in plugins}
    for name, table in config.plugins.items():
        if name not in enabled:
            reader.guard(table)
        elif table and (model := getattr(enabled[name].module, "Settings", None)):
            with blaming(enabled[name], "accept its settings"):
                schema = settings_schema(model)
                tables[name] = reader.fill(table, [schema], schema, f"plugins.{name}")
    return config.model_copy(update={"plugins": tables}), reader.files


def _source(value: Any) -> tuple[str, str] | None:
    match value:
        case {"env": str(name), **rest} if name and not rest:
            return "env", name
        case {"file": str(path), **rest} if path and "\0" not in path and not rest:
            return "file", path
    return None


class _Reader:
    def __init__(self, settings_file: Path | None) -> None:
        self._settings_file = settings_file
        self.files: list[Path] = []

    def guard(self, value: Any) -> None:
        """For a plugin that is not loaded, and so cannot say which of its settings are secret."""
        if source := _source(value):
            take_variable(source[1]) if source[0] == "env" else self._note_file(source[1])
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.guard(item)

    def fill(
        self, value: Any, schemas: list[Any], root: Mapping[str, Any], key: str, *, is_secret: bool = False
    ) -> Any:
        """``value``, which fits one of ``schemas``, with its secrets read and noted."""
        branches = [branch for schema in schemas for branch in schema_branches(schema, root)]
        is_secret = is_secret or any(branch.get("writeOnly") for branch in branches)
        kinds = {branch.get("type") for branch in branches if isinstance(branch.get("type"), str)}
        if isinstance(value, dict) and is_secret and kinds and kinds.isdisjoint({"object", "array"}):
            try:
                value = self._read(value)
            except ValueError as error:
                raise ConfigError(f"{self._settings_file or 'settings'}: {key}: {error}") from None
        if isinstance(value, dict):
            return {
                name: self.fill(item, _of_key(branches, name), root, f"{key}.{name}", is_secret=is_secret)
                for name, item in value.items()
            }
        if isinstance(value, list):
            inner = [each for b in branches for each in (b.get("items"), *b.get("prefixItems", ()))]
            return [
                self.fill(item, inner, root, f"{key}.{index}", is_secret=is_secret)
                for index, item in enumerate(value)
            ]
        if is_secret and isinstance(value, str):
            keep_secret(value)
        return value

    def _note_file(self, name: str) -> Path:
        folder = self._settings_file.parent if self._settings_file else Path()
        self.files.append(path := absolute(folder / os.path.expanduser(name)))
        return path

    def _read(self, table: dict[str, Any]) -> str:
        if (source := _source(table)) is None:
            raise ValueError('give the secret itself, or { env = "NAME" }, or { file = "PATH" }')
        kind, name = source
        if kind == "file":
            return _read_file(self._note_file(name))
        if not (value := take_variable(name)):
            raise ValueError(f"the variable {name} is {'not set' if value is None else 'empty'}")
        return value


def _of_key(branches: list[Mapping[str, Any]], name: str) -> list[Any]:
    return [b.get("properties", {}).get(name, b.get("additionalProperties")) for b in branches]


def _read_file(path: Path) -> str:
    """Without the white space that editors and `echo` leave. Several lines, as of a key, keep one final break."""
    try:
        if path.stat().st_size > _MAX_BYTES or not path.is_file():
            raise ValueError(f"{path} is not a regular file of up to {_MAX_BYTES // 1024} KiB")
        text = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # Which is also how UTF-16 looks.
        raise ValueError(f"{path} is not UTF-8 text; save it with that encoding")
    if not text:
        raise ValueError(f"{path} is empty")
    return f"{text}\n" if "\n" in text else text
