"""The plugin's settings, and the guard that holds ``exec`` to the listed programs."""

import fnmatch
import json
import re
from typing import Annotated

from pydantic import Field

from cheetah_core import Command, Guard, Model, PolicyDenied, hookimpl
from cheetah_core.protocol import shorten

from ._params import ExecParams

_RULE = "plugins.console-exec.programs"
_CLIMB = re.compile(r"\.\.(?:/|$)")


class Settings(Model):
    """``[plugins.console-exec]``."""

    programs: list[Annotated[list[str], Field(min_length=1)]] | None = Field(
        default=None,
        description="If set, only these argument vectors run: no shell, and no caller's env or cwd.",
    )
    inherit_env: list[str] = Field(
        default=[], description="Globs of variables to pass on though they look like secrets."
    )
    max_output_bytes: int = Field(
        default=4 * 1024**3, gt=0, description="A program that prints more is stopped, to spare the disks."
    )
    kill_after_s: float = Field(default=2, ge=0, le=10, description="The time between TERM and KILL.")


def _matches(pattern: str, argument: str) -> bool:
    if "*" not in pattern:
        return pattern == argument
    # A wildcard stands for a value. It must not become an option, or climb out of a folder.
    if argument.startswith("-") and not pattern.startswith("-"):
        return False
    if len(_CLIMB.findall(argument)) > len(_CLIMB.findall(pattern)):
        return False
    return fnmatch.fnmatchcase(argument, pattern.replace("[", "[[]").replace("?", "[?]"))


@hookimpl
def cheetah_register_guards(settings: Settings) -> list[Guard]:
    programs = settings.programs
    if programs is None:
        return []

    def only_listed_programs(command: Command, params: object) -> None:
        if not isinstance(params, ExecParams):
            return
        argv = params.argv
        if argv is None:
            raise PolicyDenied(f"{_RULE} is set, so there is no shell; pass argv", rule=_RULE)
        if params.terminal:  # Pagers and editors offer a shell to whoever has one.
            raise PolicyDenied(f"{_RULE} is set, so there is no terminal", rule=_RULE)
        if params.env:
            raise PolicyDenied(f"{_RULE} is set, so callers cannot give env", rule=_RULE)
        if not any(len(allowed) == len(argv) and all(map(_matches, allowed, argv)) for allowed in programs):
            raise PolicyDenied(f"{shorten(json.dumps(argv), 300)} is not listed in {_RULE}", rule=_RULE)
        if params.cwd is not None:  # It would choose which ./script, Makefile or .git/config is meant.
            raise PolicyDenied(f"{_RULE} is set, so callers cannot give cwd", rule=_RULE)

    return [only_listed_programs]
