"""How a job is shown: its plan without secrets, and only what the reader may see of that."""

from contextlib import suppress
from functools import cache
from typing import Any

from cheetah_core.protocol import MASK, Refused, Step, decode, encode, gist, mask_params

from .._access import visibility
from .._access.caller import Caller
from .._protocol1 import traits_of
from .._store import Connection, Row, jobs
from .filling import Template
from .plan import Plan

_FILLED_BYTES = 16 * 1024 * 1024

# A job's `counts` and `agents` have five states. Its grid tells these two apart from them.
_COUNTED_AS = {"recovering": "running", "cancelled": "failed"}


def load(connection: Connection, caller: Caller, job_id: str, *, lock: bool = False) -> Row:
    job = jobs.load(connection, job_id, lock=lock)
    if job is None or not caller.sees(job):
        raise Refused("not_found", f"there is no job {job_id}")
    return job


def masked_step(step: Step, descriptors: list[Any], *, held: bool) -> Row:
    """The step without what is secret to any of the job's agents, and with the traits that any gives it."""
    versions = [mask_params(step.params, each, step.target, outline=held) for each in descriptors or [None]]
    given = [each["traits"] for each in descriptors if "traits" in each]
    traits = {key: value for each in given for key, value in each.items()} if given else None
    params = _most_masked(step.params, versions)
    return {
        **step.model_dump(exclude_defaults=True),
        "params": params,
        "traits": traits,
        "masked": params != step.params,
    }


def _most_masked(real: Any, versions: list[Any]) -> Any:
    masked = [version for version in versions if version != real]
    if isinstance(real, dict) and all(isinstance(version, dict) for version in masked):
        return {key: _most_masked(item, [version[key] for version in masked]) for key, item in real.items()}
    return real if not masked else masked[0] if masked.count(masked[0]) == len(masked) else MASK


def view(job: Row, counts: dict[str, int], caller: Caller) -> dict[str, Any]:
    def shown_step(step: Row) -> Row:
        command = {**job, **step, "options": job["plan"], "params": encode(step["params"])}
        is_withheld = visibility.is_withheld(command, caller)
        params = {} if is_withheld else decode(visibility.shown_part("params", command, caller) or b"{}")
        return {
            **{key: value for key, value in step.items() if key not in ("traits", "masked")},
            "params": params,
        }

    keys = ("id", "caller", "status", "version", "halted", "approved_by", "created_at", "finished_at")
    shown = {**{key: job[key] for key in keys}, "vars": None, **job["plan"]}
    for key, gists in (("steps", "gists"), ("on_failure", "on_failure_gists")):
        stored = job["plan"].get(key, [])
        shown[key] = [shown_step(step) for step in stored]
        shown[gists] = [
            gist(step["params"], traits_of(each)) for step, each in zip(shown[key], stored, strict=True)
        ]
    shown["counts"] = {state: count for state, count in counts.items() if state not in _COUNTED_AS}
    for state, broader in _COUNTED_AS.items():
        shown["counts"][broader] += counts[state]
    return {**shown, "cancelled_agents": counts["cancelled"]}


def member_view(member: Row) -> Row:
    shown = {key: member[key] for key in ("name", "commands", "steps", "reason")}
    return {**shown, "state": _COUNTED_AS.get(member["state"], member["state"]), "values": member["fillings"]}


def _all_steps(plan: Row) -> list[Row]:
    return [*plan["steps"], *plan.get("on_failure", ())]


def with_filled(agents: list[Row], plan: Plan, shown: Row) -> list[Row]:
    """The agents, each with the steps that are its own. What is masked in ``shown`` stays so."""
    if plan.largest * len(agents) > _FILLED_BYTES:
        return agents
    written, seen = plan.request.all_steps, [step.get("params", {}) for step in _all_steps(shown)]

    @cache
    def masked(step: int, key: str) -> Template:
        return Template({key: seen[step][key]}, plan.syntax[step], "params")

    def as_seen(step: int, key: str, params: Row, values: Row) -> Any:
        if seen[step][key] == written[step].params[key]:
            return params[key]
        with suppress(Refused):  # A mask may have taken a quote or a brace with it.
            return masked(step, key).fill(values)[key]
        return seen[step][key]

    def filled(agent: Row) -> list[Row]:
        own = plan.filled({**agent, "fillings": agent["values"]})
        for each in own:
            step, params = each["step"], each["params"]
            each["params"] = {key: as_seen(step, key, params, agent["values"]) for key in seen[step]}
        return own

    return [{**agent, "filled": filled(agent)} for agent in agents]


def is_whole(job: Row, shown: Row) -> bool:
    """Whether the steps that a reader is ``shown`` are those that were sent. Format 1 did not record masking."""
    return not job["plan"]["sensitive"] and all(
        seen["params"] == step["params"] and not step.get("masked", MASK.encode() in encode(step["params"]))
        for step, seen in zip(_all_steps(job["plan"]), _all_steps(shown), strict=True)
    )
