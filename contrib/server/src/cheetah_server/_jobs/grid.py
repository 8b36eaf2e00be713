"""A job as a grid of agents by steps, and one step's results with the identical ones grouped.

The columns are the job's `steps` and then its `on_failure`, and a step's number is its place among them, from 0.
`grid` gives a page of rows, by name. A row has one cell for each column: None if the agent has not come to that
step, and otherwise a `state` and the `attempts`, each a command. A row's `reason` says at which step and why the
agent did not succeed; that cell's last attempt has the command's own `error` and `exit_code`.

`groups` gives one column's last attempts, failures first and then by size, each with a sample of its output.
Both show of a command only what `visibility` lets the reader see. `_api/shapes.py` describes every field.
"""

import hashlib
from typing import Any

from cheetah_core.protocol import FINAL, Refused, decode

from .._access import visibility
from .._access.caller import Caller
from .._commands.records import has_succeeded, outcome
from .._protocol1 import traits_of
from .._store import Connection, Row, jobs
from .views import load, view

_OUTPUTS = ("stdout", "stderr")
_SAMPLE_CHARS = 4000
_OF_ATTEMPT = ("id", "status", "exit_code", "error")


def _state(command: Row) -> str:
    if command["status"] not in FINAL:
        return "running" if command["status"] in ("sent", "running") else "waiting"
    if command["status"] in ("cancelled", "unknown"):
        return str(command["status"])
    return "succeeded" if has_succeeded(command) else "failed"


def _attempt(command: Row, caller: Caller) -> Row:
    shown = outcome(command, caller)
    times = {key: command[key] for key in ("created_at", "finished_at")}
    return {key: shown[key] for key in _OF_ATTEMPT} | times


def _cell(member: Row, number: int, commands: dict[str, Row], caller: Caller) -> Row | None:
    attempts = [commands[each] for each in _ids(member, number) if each in commands]
    if not attempts:
        return None
    state, reason = _state(attempts[-1]), member["reason"]
    if member["state"] == "skipped":
        state = "skipped"
    elif member["due_at"] and number == member["steps"][-1]:
        state = "restarting" if state == "succeeded" else "retrying"
    elif reason and (reason["step"], reason["code"]) == (number, "agent_not_back"):
        state = "failed"
    return {"state": state, "attempts": [_attempt(each, caller) for each in attempts]}


def _ids(member: Row, number: int) -> list[str]:
    return [each for each, step in zip(member["commands"], member["steps"], strict=True) if step == number]


def grid(
    connection: Connection, caller: Caller, job_id: str, *, state: str | None, after: str | None, limit: int
) -> dict[str, Any]:
    """At most ``limit`` rows, of the agents in ``state`` whose names come ``after`` a cursor."""
    stored, counts = load(connection, caller, job_id), jobs.count_states(connection, job_id)
    job = view(stored, counts, caller)
    columns = [
        {"name": step.get("name") or step["action"], "action": step["action"], "on_failure": key != "steps"}
        | {"retries": step.get("retries", 0), "gist": gist}
        for key, gists in (("steps", "gists"), ("on_failure", "on_failure_gists"))
        for step, gist in zip(job[key], job[gists], strict=True)
    ]
    members = jobs.page_of_members(connection, job_id, state=state, after=after, limit=limit + 1)
    ids = [each for member in members[:limit] for each in member["commands"]]
    commands = {row["id"]: row for row in jobs.results(connection, ids)}
    rows = [
        {key: member[key] for key in ("name", "state", "reason", "due_at")}
        | {"cells": [_cell(member, number, commands, caller) for number in range(len(columns))]}
        for member in members[:limit]
    ]
    cursor = rows[-1]["name"] if len(members) > limit else None
    return {"job": job, "counts": counts, "columns": columns, "rows": rows, "next_cursor": cursor}


def _content(command: Row, caller: Caller) -> object:
    """Equal for commands whose output is, as far as ``caller`` may know."""
    if visibility.is_withheld(command, caller):
        return None
    if "exit_code" not in traits_of(command):
        shown = visibility.shown_part("payload", command, caller)
        return hashlib.sha256(shown).digest() if shown else command["payload_blob"]
    if streams := command["streams"]:
        return tuple(
            streams[name]["sha256"] if streams.get(name, {}).get("size") else "" for name in _OUTPUTS
        )
    payload = decode(command["payload"] or b"{}")
    texts = [str(payload.get(name) or "") for name in _OUTPUTS]
    return command["payload_blob"] or tuple(
        text and hashlib.sha256(text.encode()).hexdigest() for text in texts
    )


def _sample(command: Row | None, caller: Caller) -> Row:
    if command is None or visibility.is_withheld(command, caller):
        return {"output": "", "is_cut": False}
    shown = visibility.shown_part("payload", command, caller)
    text = shown.decode() if shown else ""
    if shown and "exit_code" in traits_of(command):
        payload = decode(shown)
        text = "\n".join(str(payload[name]).removesuffix("\n") for name in _OUTPUTS if payload.get(name))
    is_cut = len(text) > _SAMPLE_CHARS or bool(command["payload_blob"])
    return {"output": text[-_SAMPLE_CHARS:], "is_cut": is_cut}


def _nameless(error: Row, name: str) -> Row:
    """The server's own messages begin with the agent's name."""
    first, space, rest = error["message"].partition(" ")
    return {"code": error["code"], "message": ("the agent" if first == name else first) + space + rest}


def groups(
    connection: Connection, caller: Caller, job_id: str, number: int, *, start: int, limit: int
) -> dict[str, Any]:
    """At most ``limit`` groups of the agents whose last attempt at a step has ended, from the ``start``-th."""
    plan = load(connection, caller, job_id)["plan"]
    if number >= (count := len(plan["steps"]) + len(plan.get("on_failure", ()))):
        raise Refused("not_found", f"the job's steps are numbered from 0 to {count - 1}")
    names = jobs.last_attempts(connection, job_id, number)
    found: dict[object, Row] = {}
    for command, ids in jobs.distinct_results(connection, list(names)):
        if command["status"] not in FINAL:
            continue
        shown, content = command["error"] and outcome(command, caller)["error"], _content(command, caller)
        head = {"state": _state(command), "status": command["status"], "exit_code": command["exit_code"]}
        for command_id in ids:
            error = shown and _nameless(shown, names[command_id])
            if (key := (*head.values(), error and tuple(error.values()), content)) not in found:
                found[key] = {**head, "error": error, "command_id": command_id, "agents": []}
            found[key]["agents"].append(names[command_id])
    for group in found.values():
        group["agents"].sort()
    ordered = sorted(
        found.values(), key=lambda g: (g["state"] == "succeeded", -len(g["agents"]), g["agents"][0])
    )
    page = [
        group | _sample(jobs.result(connection, group["command_id"]), caller)
        for group in ordered[start : start + limit]
    ]
    return {
        "groups": page,
        "total": len(ordered),
        "next_cursor": start + limit if ordered[start + limit :] else None,
    }
