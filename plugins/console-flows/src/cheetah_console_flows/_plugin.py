"""The flow actions, and their registration."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from pydantic import Field

from cheetah_core import Action, ActionContext, Host, NoParams, Params, Payload, action, hookimpl

from ._flows import Flows


class CreateFlowParams(Params):
    name: Annotated[str, Field(max_length=256)] | None = Field(None, description="Default: flow-N.")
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
    yield Flows(host)


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [list_flows, create_flow, close_flow]


@hookimpl
def cheetah_register_targets(state: Flows) -> list[Flows]:
    return [state]
