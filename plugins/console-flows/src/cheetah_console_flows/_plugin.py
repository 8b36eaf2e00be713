"""The flow actions, and their registration."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import AfterValidator, Field

from cheetah_core import Action, ActionContext, Host, NoParams, Params, Payload, action, hookimpl
from cheetah_core.protocol import encode

from ._flows import DEFAULT_ID, Flows


def _fits_in_a_report(name: str) -> str:
    # Every active flow is reported in one message, so the limit is on bytes as they are sent.
    if len(encode(name)) - 2 > 256:
        raise ValueError("a name takes at most 256 bytes")
    return name


_Name = Annotated[str, Field(max_length=256), AfterValidator(_fits_in_a_report)]


class CreateFlowParams(Params):
    name: _Name | None = Field(None, description="Default: flow-N.")
    worker: bool = False


class CloseFlowParams(Params):
    flow_id: int


@action(summary="List the active flows and the latest closed ones.", read_only=True, target="flow_id")
async def list_flows(ctx: ActionContext, params: NoParams) -> Payload:
    flows: Flows = ctx.state
    listed = sorted([*flows.active.values(), *flows.closed], key=lambda flow: flow.id)
    return {
        "flows": [flow.summary() for flow in listed],
        "count": len(listed),
        "active_count": len(flows.active),
    }


@action(summary="Create a flow.", target="flow_id")
async def create_flow(ctx: ActionContext, params: CreateFlowParams) -> Payload:
    flow = ctx.state.create(params.name, worker=params.worker)
    return {**flow.summary(), "worker": flow.worker}


@action(summary="Close a flow, stopping the command that holds it.", target="flow_id", log_params=["flow_id"])
async def close_flow(ctx: ActionContext, params: CloseFlowParams) -> Payload:
    ctx.state.close(params.flow_id, by_command=ctx.command.id)
    return {"flow_id": params.flow_id, "closed": True}


@asynccontextmanager
async def open_plugin(settings: object, host: Host) -> AsyncIterator[Flows]:
    with host.open_ids("next-id", first=DEFAULT_ID + 1) as ids:
        yield Flows(host, ids.deal)


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [list_flows, create_flow, close_flow]


@hookimpl
def cheetah_register_targets(state: Flows) -> list[Flows]:
    return [state]
