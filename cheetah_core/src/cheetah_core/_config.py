"""An agent's settings: agent.toml, or the same given in code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PrivateAttr

from ._errors import ConfigError
from ._model import Model
from ._origins import check_pattern
from ._settings import check_settings, read_toml

_Name = Annotated[str, Field(min_length=1)]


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


_Path = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(_named_path)]


class PolicyConfig(Model):
    """What the machine's owner allows. The defaults allow nothing."""

    model_config = ConfigDict(strict=False)

    allow: list[_Name] = Field(
        default=[], description="Actions, globs or `plugin:NAME`. `capture` allows evidence."
    )
    deny: list[_Name] = Field(default=[], description="The same forms. It wins over `allow`.")
    roots: list[_Path] = Field(default=[], description="Folders in which file actions may read and write.")
    read_only_roots: list[_Path] = Field(
        default=[], description="Folders for reading. The innermost root decides."
    )
    origins: list[Annotated[str, AfterValidator(check_pattern)]] = Field(
        default=[],
        description="Web origins, such as `https://*.example.com` or `http://127.0.0.1:*`. "
        "`*` is every public one, and `any` includes private ones too.",
    )


class AgentConfig(Model):
    """The tables of agent.toml."""

    model_config = ConfigDict(strict=False)

    name: _Name | None = Field(
        default=None, description="Which enrolment to run. Default: the only one here."
    )
    workdir: _Path | None = Field(
        default=None, description="Where relative paths start. Default: where it runs."
    )
    enable: list[_Name] | None = Field(
        default=None,
        description="The plugins to load, with what they require and the transport. Default: all.",
    )
    servers: list[_Name] = Field(
        default=[], description="Addresses to fail over between, in place of the enrolled one."
    )
    max_commands: int = Field(
        default=256, ge=1, le=10_000, description="Held at once. More wait on the server."
    )
    drain_s: float = Field(default=10, ge=0, description="How long running commands get after SIGTERM.")
    policy: PolicyConfig = Field(default_factory=PolicyConfig)
    plugins: dict[str, dict[str, Any]] = Field(default={}, description="One table for each plugin, by name.")

    _file: Path | None = PrivateAttr(None)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a file, against whose folder a relative ``workdir`` is taken. Raises `ConfigError`."""
        path = Path(path)
        config = check_settings(cls, read_toml(path), str(path))
        if config.workdir is not None:
            config = config.model_copy(update={"workdir": path.absolute().parent / config.workdir})
        config._file = path.absolute()
        return config

    @property
    def file(self) -> Path | None:
        """The file that these settings came from."""
        return self._file

    def allowing(
        self, *, allow: Iterable[str] = (), roots: Iterable[Path | str] = (), origins: Iterable[str] = ()
    ) -> Self:
        """A copy that allows more. Relative ``roots`` start at the working directory."""
        policy = {
            **dict(self.policy),
            "allow": [*self.policy.allow, *allow],
            "roots": [*self.policy.roots, *(absolute(Path(root).expanduser()) for root in roots)],
            "origins": [*self.policy.origins, *origins],
        }
        return self.model_copy(update={"policy": check_settings(PolicyConfig, policy, "policy")})
