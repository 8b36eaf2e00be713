"""What the core's actions return."""

from typing import Any

from pydantic import Field

from ..protocol import Model, TargetId


class Pong(Model):
    timestamp: int = Field(description="The agent's clock, in milliseconds since 1970.")


class Offered(Model):
    actions: list[dict[str, Any]] = Field(description="A descriptor for each action, in order of name.")


class InstalledPlugin(Model):
    name: str = Field(description="Its entry point's.")
    distribution: str | None = Field(description="The package that it came in.")
    version: str | None = Field(description="That package's.")


class Abilities(Model):
    plugins: list[InstalledPlugin] = Field(description="In the order that they were opened.")
    targets: list[str] = Field(description="The kinds of target.")
    capture_providers: list[str] = Field(description="The kinds of target that can be captured.")
    parser_engines: list[str] = Field(description="What a parser request may give as its engine.")
    transports: list[str] = Field(description="The URL schemes by which it can reach a server.")


class HeldTarget(Model):
    target: dict[str, TargetId] = Field(description="Its kind and id.")
    holder: str = Field(description="A command's id, or `lease N` with a held lease's fence.")
    waiting: int = Field(description="How many commands wait for it.")


class RunningCommand(Model):
    id: str = Field(description="The command's.")
    action: str = Field(description="Its action's name.")
    started: bool = Field(description="Whether its handler has begun.")


class State(Model):
    targets: dict[str, list[dict[str, Any]]] = Field(description="The open ones by kind, each with its `id`.")
    leases: list[HeldTarget] = Field(description="The targets that are held.")
    running: list[RunningCommand] = Field(description="The other commands that have not ended.")


class Policy(Model):
    allow: list[str] = Field(description="Actions, globs or `plugin:NAME`.")
    deny: list[str] = Field(description="The same forms. It wins over `allow`.")
    roots: list[str] = Field(description="Folders in which file actions may read and write.")
    read_only_roots: list[str] = Field(description="Folders in which they may only read.")
    origins: list[str] = Field(description="The web origins that may be reached.")
    workdir: str = Field(description="Where relative paths start.")


class Ruling(Model):
    allowed: bool = Field(description="Whether the command would be let start.")
    code: str | None = Field(description="The error's code, if it would not.")
    reason: str = Field(description="For people.")


class Restarting(Model):
    restarting: bool = Field(description="Always true.")


class Renewed(Model):
    ttl_ms: int = Field(description="How long the lease lasts from now, unless renewed.")


class Acquired(Renewed):
    token: str = Field(description="For the `lease` of commands, and to renew or release it.")
    fence: int = Field(description="Greater than that of any earlier lease in this run of the agent.")


class Released(Model):
    released: bool = Field(description="Always true.")
