"""Any agent can claim any fact, so facts alone never choose who is handed something."""

from collections.abc import Sequence
from typing import Any

from cheetah_core.protocol import Refused, mask_params

from .._agents.registry import Agents
from .._protocol1 import traits_of
from .._selector import parse_selector
from .request import JobRequest, JobStep


def _is_idle(step: JobStep) -> bool:
    return step.input is True and step.input_optional


def _cargo(step: JobStep, offered: Sequence[Any]) -> str | None:
    """By any agent's account of the action, since those that match might play its secrets down."""
    descriptors = [each for each in offered if each["name"] == step.action]
    places = {
        place for each in descriptors for place in traits_of({**each, "action": step.action}).get("file", ())
    }
    if step.blobs or any(f"params.{name}" in places for name in step.params):
        return "files"
    if step.input and not _is_idle(step):
        return "input or files"
    if any(mask_params(step.params, each, step.target) != step.params for each in descriptors or [None]):
        return "secrets"
    return None


async def safe_from_claims(agents: Agents, request: JobRequest) -> JobRequest:
    """Refuses a job that carries something and is aimed by facts alone. Input that is optional is dropped instead."""
    if not parse_selector(request.on).rests_on_facts:
        return request
    offered = await agents.offered()
    cargoes = ("secrets" if request.sensitive else _cargo(step, offered) for step in request.all_steps)
    if cargo := next(filter(None, cargoes), None):
        raise Refused(
            "invalid_request",
            f"on: the job carries {cargo}, and any agent could claim the facts in {request.on[:100]!r}; "
            "add a name or a label, as in 'role=web,@os=debian'",
        )
    return without_idle_input(request)


def without_idle_input(request: JobRequest) -> JobRequest:
    return request.model_copy(
        update={
            key: [step.model_copy(update={"input": False}) if _is_idle(step) else step for step in steps]
            for key, steps in (("steps", request.steps), ("on_failure", request.on_failure))
        }
    )
