"""``[plugins.native-bridge]``."""

from typing import Annotated

from pydantic import Field, field_validator

from cheetah_core import Model

_Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class BridgeSettings(Model):
    """One program, and the patience that it gets."""

    command: list[_Text] = Field(min_length=1, description="The program and its arguments. No shell is used.")
    prefix: str = Field(
        default="",
        pattern=r"^([A-Za-z][A-Za-z0-9_.-]{0,31})?$",
        description="Put before the names of its actions, target kinds and events.",
    )
    cwd: _Text = Field(default=".", description="Relative to `workdir`, or else to where the agent runs.")
    env: dict[Annotated[str, Field(pattern=r"^[^\x00=]+$")], _Text] = {}
    startup_timeout_s: float = Field(default=10, gt=0, description="To describe itself.")
    grace_s: float = Field(default=3, gt=0, le=10, description="To answer a cancel, or to exit.")
    max_message_bytes: int = Field(default=16 * 1024 * 1024, ge=1024, le=512 * 1024 * 1024)

    @field_validator("command", mode="before")
    @classmethod
    def _not_a_shell_line(cls, command: object) -> object:
        if isinstance(command, str):
            raise ValueError('give the program and its arguments as a list, like ["node", "bridge.js"]')
        return command


class Settings(Model):
    inherit_env: list[str] = Field(
        default=[], description="Globs of variables that bridges get though they look like secrets."
    )
    bridges: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")], BridgeSettings] = {}
