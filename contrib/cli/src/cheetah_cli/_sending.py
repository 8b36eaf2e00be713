"""What ``run`` and ``exec`` share: their options, and the choice between a command, a job and a dry run."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import AGENT_NAME, ConfigError
from cheetah_sdk import AsyncClient, AsyncCommand, Record, Step

from . import _show
from ._connect import Duration, json_option, on_interrupt, sender
from ._follow import follow_job

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--on",
        metavar="SELECTOR",
        help="Names, globs, key=value labels and @facts, joined by commas. ! negates.",
    ),
    click.option("--local", is_flag=True, help="Run on this machine, though a server is configured."),
    click.option("--config", type=click.Path(path_type=Path), help="An agent.toml for an embedded run."),
    click.option("--queue", "queue_ms", type=Duration(), help="Wait this long for an agent that is offline."),
    click.option(
        "--batch", type=click.IntRange(1), metavar="N", help="Go through the agents this many at a time."
    ),
    click.option(
        "--max-failures", type=click.IntRange(1), metavar="N", help="Start no more agents after N fail."
    ),
    click.option("--tag", "tags", multiple=True, help="Mark it, to find it in history."),
    click.option(
        "--sensitive", is_flag=True, help="Erase params, payload and blobs once they have been read."
    ),
    click.option("--detach", is_flag=True, help="Print the id and leave it running."),
    click.option("--dry-run", is_flag=True, help="Show what each policy would decide, and run nothing."),
    json_option,
)

target_option = click.option("--target", metavar="KIND=ID", help="The tab or flow to hold, such as tab_id=3.")
timeout_option = click.option(
    "--timeout", "timeout_ms", type=Duration(), help="Stop it after this long, such as 2m."
)


def sending_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class Sending:
    on: str | None
    local: bool = False
    config: Path | None = None
    queue_ms: int | None = None
    batch: int | None = None
    max_failures: int | None = None
    tags: Sequence[str] = ()
    sensitive: bool = False
    detach: bool = False
    dry_run: bool = False
    as_json: bool = False

    @property
    def to_one_agent(self) -> bool:
        """By the selector's form and not by what it matches, so that scripts get one shape of output."""
        return self.on is None or bool(re.fullmatch(AGENT_NAME, self.on))

    def connect(self) -> tuple[AsyncClient, str]:
        client, on = sender(self.on, self.local, self.config)
        if self.detach and self.on is None:
            raise ConfigError("--detach needs a server, since an embedded run ends with this command")
        return client, on

    async def send(
        self,
        client: AsyncClient,
        on: str,
        steps: Sequence[Step],
        follow: Callable[[AsyncCommand], Awaitable[int]] | None = None,
        *,
        feed: Callable[[AsyncCommand], Awaitable[None]] | None = None,
        on_record: Callable[[Record], None] | None = None,
        on_failure: Sequence[Step] = (),
        vars: Mapping[str, str] | None = None,
    ) -> int:
        """Returns the exit status. ``follow`` presents a single command; without it, this is always a job.

        In a job, ``feed`` gives each command its input, and ``on_record`` hears how each ended.
        """
        if self.dry_run:
            return self._show_dry_run(await client.dry_run(on, steps, on_failure=on_failure, vars=vars))
        shared: dict[str, Any] = {"queue_ms": self.queue_ms, "tags": self.tags, "sensitive": self.sensitive}
        if follow is None or not self.to_one_agent:
            job = await client.start_job(
                on,
                steps,
                on_failure=on_failure,
                vars=vars,
                batch=self.batch,
                max_failures=self.max_failures,
                **shared,
            )
            if not self.detach:
                return await follow_job(
                    client,
                    job,
                    as_json=self.as_json,
                    embedded=self.on is None,
                    needs_reader=follow is not None,
                    feed=feed,
                    on_record=on_record,
                )
            echo_json(await job.get()) if self.as_json else click.echo(job.id)
            return 0
        (step,) = steps
        options = replace(step.options, **shared)
        sent = asyncio.ensure_future(client.send(on, step.action, step.params, options))

        async def cancel() -> None:
            await (await sent).cancel()

        with on_interrupt(cancel):  # Already now, since the command can start before the server has answered.
            command = await sent
            assert command.accepted
            try:
                if command.accepted.status == "pending_approval":
                    _show.say(f"waiting for someone else to run `cheetah approve {command.id}`")
                if not self.detach or command.accepted.error:
                    return await follow(command)
            except OSError:  # There is nowhere left to show it.
                await command.cancel()
                raise
        echo_json(command.accepted.to_json()) if self.as_json else click.echo(command.id)
        return 0

    def _show_dry_run(self, agents: list[dict[str, Any]]) -> int:
        steps = [(agent["name"], step) for agent in agents for step in agent["steps"]]
        if self.as_json:
            echo_json({"agents": agents})
        else:
            rows = [
                (name, _title(step), step["central"]["decision"], step["local"]["decision"], _reasons(step))
                for name, step in steps
            ]
            _show.table(("AGENT", "ACTION", "CENTRAL", "LOCAL", "WHY"), rows, empty="")
        return int(
            any(
                step["central"]["decision"] == "deny" or step["local"]["decision"] != "allow"
                for _, step in steps
            )
        )


def _title(step: dict[str, Any]) -> str:
    notes = [step.get("name"), "on_failure" if step.get("on_failure") else None]
    return str(step["action"]) + (f" ({', '.join(filter(None, notes))})" if any(notes) else "")


def _reasons(step: dict[str, Any]) -> str:
    sides = (step["central"], step["local"])
    return "; ".join(
        side["reason"] for side in [side for side in sides if side["decision"] != "allow"] or sides
    )
