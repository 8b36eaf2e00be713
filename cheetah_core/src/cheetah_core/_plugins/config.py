"""An agent's settings: agent.toml, or the same given in code."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, PrivateAttr

from .._policy.config import Folder, Name, PolicyConfig, absolute
from ..protocol import Model
from ..support import check_settings, read_toml


class AgentConfig(Model):
    """The tables of agent.toml."""

    model_config = ConfigDict(strict=False)

    name: Name | None = Field(default=None, description="Which enrolment to run. Default: the only one here.")
    workdir: Folder | None = Field(
        default=None,
        description="Where relative paths start. Default: where it runs, or from outside the roots the first one.",
    )
    enable: list[Name] | None = Field(
        default=None,
        description="The plugins to load, with what they require and the transport. Default: all.",
    )
    servers: list[Name] = Field(
        default=[], description="Addresses to fail over between, in place of the enrolled one."
    )
    max_commands: int = Field(
        default=256, ge=1, le=10_000, description="Held at once. More wait on the server."
    )
    drain_s: float = Field(default=10, ge=0, description="How long running commands get after SIGTERM.")
    policy: PolicyConfig = Field(default_factory=PolicyConfig)  # What the machine's owner allows.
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
