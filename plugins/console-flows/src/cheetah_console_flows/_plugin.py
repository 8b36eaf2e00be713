"""The flow actions, and their registration."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cheetah_core import Action, ActionContext, Host, Model, NoParams, Params, action, hookimpl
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
    worker: bool = Field(False, description="A mark for callers, which changes nothing in the flow.")


class CloseFlowParams(Params):
    flow_id: int = Field(description="The flow to close.")


class FlowSummary(Model):
    id: int = Field(description="For the `flow_id` of a command's target.")
    name: str = Field(description="As it was created.")
    status: Literal["active", "closed"] = Field(description="A closed flow takes no commands.")
    created_at: int = Field(description="In milliseconds since 1970.")


class FlowList(Model):
    flows: list[FlowSummary] = Field(description="In order of id.")
    count: int = Field(description="How many are listed.")
    active_count: int = Field(description="How many of them are active.")


class CreatedFlow(FlowSummary):
    worker: bool = Field(description="As requested.")


class ClosedFlow(Model):
    flow_id: int = Field(description="As requested.")
    closed: bool = Field(description="Always true.")


@action(summary="List the active flows and the latest closed ones.", read_only=True, target="flow_id")
async def list_flows(ctx: ActionContext, params: NoParams) -> FlowList:
    flows: Flows = ctx.state
    listed = sorted([*flows.active.values(), *flows.closed], key=lambda flow: flow.id)
    summaries = [FlowSummary(**flow.summary()) for flow in listed]
    return FlowList(flows=summaries, count=len(listed), active_count=len(flows.active))


@action(summary="Create a flow.", target="flow_id")
async def create_flow(ctx: ActionContext, params: CreateFlowParams) -> CreatedFlow:
    flow = ctx.state.create(params.name, worker=params.worker)
    return CreatedFlow(**flow.summary(), worker=flow.worker)


@action(summary="Close a flow, stopping the command that holds it.", target="flow_id", log_params=["flow_id"])
async def close_flow(ctx: ActionContext, params: CloseFlowParams) -> ClosedFlow:
    ctx.state.close(params.flow_id, by_command=ctx.command.id)
    return ClosedFlow(flow_id=params.flow_id, closed=True)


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
