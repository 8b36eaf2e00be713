"""The plugin's settings, and the guard that holds ``exec`` to the listed programs."""

import fnmatch
import json
from typing import Annotated

import trio
from pydantic import Field

from cheetah_core import Command, Guard, Host, Model, PolicyDenied, hookimpl, shorten

from ._params import ExecParams

_RULE = "plugins.console-exec.programs"


class Settings(Model):
    """``[plugins.console-exec]``."""

    programs: list[Annotated[list[str], Field(min_length=1)]] | None = Field(
        default=None, description="If set, only these argument vectors run: no shell, and no caller's env."
    )
    max_output_bytes: int = Field(
        default=4 * 1024**3, gt=0, description="A program that prints more is stopped, to spare the disks."
    )
    kill_after_s: float = Field(default=2, ge=0, le=10, description="The time between TERM and KILL.")


def _matches(pattern: str, argument: str) -> bool:
    if "*" not in pattern:
        return pattern == argument
    # A wildcard stands for a value. It must not become an option, or climb out of a folder.
    if (argument.startswith("-") and not pattern.startswith("-")) or ".." in argument.replace("=", "/").split(
        "/"
    ):
        return False
    return fnmatch.fnmatchcase(argument, pattern.replace("[", "[[]").replace("?", "[?]"))


@hookimpl
def cheetah_register_guards(settings: Settings, host: Host) -> list[Guard]:
    programs = settings.programs
    if programs is None:
        return []

    async def only_listed_programs(command: Command, params: object) -> None:
        if not isinstance(params, ExecParams):
            return
        argv = params.argv
        if argv is None:
            raise PolicyDenied(f"{_RULE} is set, so there is no shell; pass argv", rule=_RULE)
        if params.env:
            raise PolicyDenied(f"{_RULE} is set, so callers cannot give env", rule=_RULE)
        if not any(len(allowed) == len(argv) and all(map(_matches, allowed, argv)) for allowed in programs):
            raise PolicyDenied(f"{shorten(json.dumps(argv), 300)} is not listed in {_RULE}", rule=_RULE)
        if params.cwd is not None:
            if "/" in argv[0] and not argv[0].startswith("/"):
                raise PolicyDenied(f"cwd would change which program {argv[0]!r} in {_RULE} is", rule=_RULE)
            await trio.to_thread.run_sync(host.files.resolve, params.cwd, abandon_on_cancel=True)

    return [only_listed_programs]
