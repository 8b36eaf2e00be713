"""``cheetah agents`` and ``cheetah actions``."""

import json
from typing import Any

import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import ConfigError
from cheetah_core.support import did_you_mean, find_login, printable
from cheetah_sdk import AsyncClient, path_segment

from . import _show
from ._connect import asynchronous, json_option, local_option, sender


@click.group(invoke_without_command=True)
@click.option("--on", metavar="SELECTOR", help="Only those that match.")
@json_option
@click.pass_context
def agents(ctx: click.Context, on: str | None, as_json: bool) -> None:
    """List the enrolled agents, label, rename or revoke them.

    \b
    Examples:
      cheetah agents --on role=web
      cheetah agents --on '@os=debian,zone!=a,!web-3'
      cheetah agents label web-1 role=web zone-
      cheetah agents revoke web-1
    """
    if ctx.invoked_subcommand is None:
        _list(on, as_json)


@asynchronous
async def _list(on: str | None, as_json: bool) -> None:
    async with AsyncClient() as client:
        found = await client.agents(on)
    if as_json:
        return echo_json(
            {
                "agents": [
                    {key: value for key, value in vars(agent).items() if key != "actions"} for agent in found
                ]
            }
        )
    rows = [
        (
            agent.name,
            ("online" if agent.online else "offline") + (" (suspended)" if agent.suspended else ""),
            _show.when_briefly(agent.seen_at) or "never connected",
            agent.version,
            " ".join(str(agent.facts[key]) for key in ("os", "os_version", "arch") if agent.facts.get(key)),
            _show.pairs(agent.labels),
        )
        for agent in found
    ]
    empty = "No agent is enrolled. `cheetah token join` makes a join string for one."
    return _show.table(("NAME", "STATUS", "SINCE", "VERSION", "SYSTEM", "LABELS"), rows, empty=empty)


@agents.command()
@click.argument("name")
@click.argument("changes", nargs=-1, required=True, metavar="KEY=VALUE|KEY-...")
@asynchronous
async def label(name: str, changes: tuple[str, ...]) -> None:
    """Set an agent's labels. KEY- removes one."""
    labels: dict[str, str | None] = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals and not key.endswith("-"):
            raise ConfigError(f"{change!r} is not KEY=VALUE, or KEY- to remove a label")
        labels |= {key: value} if equals else {key[:-1]: None}
    async with AsyncClient() as client:
        answer = await client.request("PATCH", f"/v1/agents/{path_segment(name)}", {"labels": labels})
    click.echo(printable(f"{name}: {_show.pairs(answer['labels']) or 'no labels'}"))


@agents.command()
@click.argument("name")
@asynchronous
async def revoke(name: str) -> None:
    """Void an agent's credential, cut its connection and free its name."""
    async with AsyncClient() as client:
        await client.request("DELETE", f"/v1/agents/{path_segment(name)}")
    click.echo(f"Revoked {name}.")


@agents.command()
@click.argument("old")
@click.argument("new")
@click.option("--force", is_flag=True, help="Also if other scopes or approval rules would then match it.")
@asynchronous
async def rename(old: str, new: str, force: bool) -> None:
    """Give an agent another name. It stays connected, and its labels and history follow."""
    async with AsyncClient() as client:
        answer = await client.request(
            "POST", f"/v1/agents/{path_segment(old)}/rename", {"name": new, "force": force}
        )
    click.echo(f"Renamed {old} to {new}." + "".join(f"\nIt is now {change}." for change in answer["changes"]))


@agents.command()
@click.argument("name")
@asynchronous
async def rotate(name: str) -> int:
    """Have an agent replace its credential, so that the old one stops working.

    An agent that is away does it when it returns. The exit status is 0 only if it is done.
    """
    async with AsyncClient() as client:
        answer = await client.request("POST", f"/v1/agents/{path_segment(name)}/rotate")
    if answer["rotated"]:
        click.echo(f"Rotated {name}'s credential. The old one no longer works.")
        return 0
    _show.say(
        f"{name} is out of touch, and rotates its credential when it returns; "
        f"the old one works until then, or until `cheetah agents revoke {name}`"
    )
    return 1


@agents.command()
@click.argument("selector")
@asynchronous
async def resume(selector: str) -> None:
    """Let agents take commands again after a restore. First revoke any that were revoked since the backup."""
    async with AsyncClient() as client:
        answer = await client.request("POST", "/v1/agents/resume", {"on": selector})
    click.echo(f"Resumed {_show.count(len(answer['agents']), 'agent')}.")


@click.command()
@click.argument("name", required=False)
@click.option("--on", metavar="SELECTOR", help="Whose actions.  [default: every agent's]")
@local_option
@json_option
@click.option("--python", "as_python", is_flag=True, help="Print a module that types them, for `client.on`.")
@asynchronous
async def actions(name: str | None, on: str | None, local: bool, as_json: bool, as_python: bool) -> None:
    """List the actions that agents offer, or show one with its params and its result.

    Being offered is not being allowed: `cheetah run --dry-run` says what policy would decide.

    \b
    Examples:
      cheetah actions --on web-1
      cheetah actions exec
      cheetah actions --on web-1 --python > web_actions.py
    """
    if as_json and as_python:
        raise ConfigError("give --json or --python, not both")
    client = AsyncClient() if on is None and not local and find_login() else sender(on, local)[0]
    offered: dict[str, dict[str, Any]] = {}
    async with client:
        for agent in {agent.description: agent for agent in await client.agents(on)}.values():
            offered |= {action["name"]: action for action in (await client.agent(agent.name)).actions or ()}
    if name is not None and name not in offered:
        raise ConfigError(f"no agent offers an action named {name!r}{did_you_mean(name, offered)}")
    if as_python:
        if not offered:
            raise ConfigError(
                f"no agent that matches {on or '*'!r} has connected, so there is nothing to type"
            )
        from cheetah_sdk.typed import python_module

        click.echo(python_module([offered[name]] if name else offered.values()), nl=False)
    elif as_json:
        echo_json(offered[name] if name else {"actions": [offered[key] for key in sorted(offered)]})
    elif name:
        _describe(offered[name])
    else:
        rows = [
            (key, offered[key]["metadata"].get("plugin"), offered[key]["summary"]) for key in sorted(offered)
        ]
        _show.table(("ACTION", "PLUGIN", "SUMMARY"), rows, empty="No agent has connected yet.")


def _describe(action: dict[str, Any]) -> None:
    schema = action.get("schema") or {}
    click.echo(printable(f"{action['name']}: {action['summary']}") + "\n")
    rows = [
        (
            key,
            _type_name(param),
            "required" if key in schema.get("required", ()) else json.dumps(param.get("default")),
            param.get("description"),
        )
        for key, param in schema.get("properties", {}).items()
        if isinstance(param, dict)
    ]
    empty = "It takes no params." if schema else "It does not declare its params."
    _show.table(("PARAM", "TYPE", "DEFAULT", "MEANING"), rows, empty=empty)
    result = action.get("result_schema")
    fields = result.get("properties") if isinstance(result, dict) else None
    if fields and isinstance(fields, dict):
        click.echo()
        shown = [
            (key, _type_name(field), field.get("description"))
            for key, field in fields.items()
            if isinstance(field, dict)
        ]
        _show.table(("RESULT", "TYPE", "MEANING"), shown, empty="")


def _type_name(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return "|".join(map(str, schema["enum"]))
    branches = [_type_name(branch) for branch in schema.get("anyOf", ()) if branch.get("type") != "null"]
    return "|".join(branches) or str(schema.get("type", "object"))
