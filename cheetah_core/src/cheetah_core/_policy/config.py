"""The ``[policy]`` table of agent.toml."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from ..protocol import ConfigError, Model
from .origins import check_pattern

Name = Annotated[str, Field(min_length=1)]


def absolute(path: Path) -> Path:
    try:
        return path.absolute()
    except FileNotFoundError:  # Any stand-in would give relative paths and roots another meaning.
        raise ConfigError(
            "the working directory has been deleted; change to another, or set workdir"
        ) from None


def _named_path(path: Path) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold NUL")
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path} names no user's home folder") from None


def _not_empty(value: Any) -> Any:
    if value == "":  # Most likely a template's unset variable, and it would mean the working directory.
        raise ValueError("a path cannot be empty")
    return value


Folder = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(_named_path)]


class PolicyConfig(Model):
    """What the machine's owner allows. The defaults allow nothing."""

    model_config = ConfigDict(strict=False)

    allow: list[Name] = Field(
        default=[], description="Actions, globs, `plugin:NAME` or `bridge:NAME`. `capture` allows evidence."
    )
    deny: list[Name] = Field(default=[], description="The same forms. It wins over `allow`.")
    roots: list[Folder] = Field(default=[], description="Folders in which file actions may read and write.")
    read_only_roots: list[Folder] = Field(
        default=[], description="Folders for reading. The innermost root decides."
    )
    origins: list[Annotated[str, AfterValidator(check_pattern)]] = Field(
        default=[],
        description="Web origins, such as `https://*.example.com` or `http://127.0.0.1:*`. "
        "`*` is every public one, and `any` includes private ones too.",
    )
