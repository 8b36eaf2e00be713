"""How a job is shown: its plan without secrets, and only what the reader may see of that."""

from typing import Any

from cheetah_core.protocol import MASK, Step, decode, encode, gist, mask_params

from .._access import visibility
from .._access.caller import Caller
from .._protocol1 import traits_of
from .._store import Row


def masked_step(step: Step, descriptors: list[Any], *, held: bool) -> Row:
    """The step without what is secret to any of the job's agents, and with the traits that any gives it."""
    versions = [mask_params(step.params, each, step.target, outline=held) for each in descriptors or [None]]
    given = [each["traits"] for each in descriptors if "traits" in each]
    traits = {key: value for each in given for key, value in each.items()} if given else None
    return {
        **step.model_dump(exclude_defaults=True),
        "params": _most_masked(step.params, versions),
        "traits": traits,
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
        return {**{key: value for key, value in step.items() if key != "traits"}, "params": params}

    plan, steps = job["plan"], [shown_step(step) for step in job["plan"]["steps"]]
    shown = ("id", "caller", "status", "version", "halted", "approved_by", "created_at", "finished_at")
    gists = [
        gist(step["params"], traits_of(stored)) for step, stored in zip(steps, plan["steps"], strict=True)
    ]
    return {**{key: job[key] for key in shown}, **plan, "steps": steps, "gists": gists, "counts": counts}
