import resource
import time

import pytest
import trio
import trio.testing
from support.deployment import Deployment

from cheetah_core import NoParams, action, hookimpl
from cheetah_core.testing import check_actions, check_descriptors, check_targets, open_harness
from cheetah_sdk import SendOptions


@action(summary="Hold a flow.", target="flow_id")
async def hold(ctx, params: NoParams):
    await trio.sleep_forever()


@action(summary="Name the flow.", target="flow_id", default_target=True)
async def which(ctx, params: NoParams):
    return {"id": ctx.target.id}


@pytest.fixture
async def harness():
    async with open_harness(plugins=["console-flows"], actions=[hold, which]) as harness:
        yield harness


async def reported(harness, ids):
    """Wait until the server has been told of exactly these flows."""
    with trio.fail_after(30):
        while [flow["id"] for flow in harness.targets.get("flow_id", ())] != ids:
            await harness.targets_reported.wait()
    return harness.targets["flow_id"]


async def test_the_plugin_conforms(harness):
    await check_actions(harness)
    await check_targets(harness)
    examples = [
        ("create_flow", {"name": "a", "worker": True}),
        ("list_flows", {}),
        ("close_flow", {"flow_id": 2}),
    ]
    await check_descriptors(harness, examples)


async def test_a_default_flow_is_there_from_the_start(harness):
    listed = (await harness.run("list_flows")).payload
    created_at = listed["flows"][0]["created_at"]
    flow = {"id": 1, "name": "default", "status": "active", "created_at": created_at}
    assert listed == {"flows": [flow], "count": 1, "active_count": 1}
    await reported(harness, [1])


@pytest.mark.parametrize(
    ("params", "name", "worker"), [({}, "flow-2", False), ({"name": "build", "worker": True}, "build", True)]
)
async def test_a_flow_is_created_and_reported(harness, params, name, worker):
    before = time.time_ns() // 1_000_000
    flow = (await harness.run("create_flow", params)).payload
    assert before <= flow["created_at"] <= time.time_ns() // 1_000_000
    assert flow == {
        "id": 2,
        "name": name,
        "status": "active",
        "created_at": flow["created_at"],
        "worker": worker,
    }
    assert (await reported(harness, [1, 2]))[-1] == flow


async def test_a_closed_flow_stays_listed_but_is_no_longer_a_target(harness):
    await harness.run("create_flow")
    await reported(harness, [1, 2])
    assert (await harness.run("close_flow", {"flow_id": 2})).payload == {"flow_id": 2, "closed": True}
    listed = (await harness.run("list_flows")).payload
    assert [flow["status"] for flow in listed["flows"]] == ["active", "closed"]
    assert (listed["count"], listed["active_count"]) == (2, 1)
    await reported(harness, [1])
    assert (await harness.run("close_flow", {"flow_id": 2})).code == "not_found"
    assert (await harness.run("which", target={"flow_id": 2})).code == "target_not_found"


@pytest.mark.parametrize(
    ("name", "params", "code"),
    [
        ("close_flow", {}, "missing_param"),
        ("close_flow", {"flow_id": 9}, "not_found"),
        ("close_flow", {"flow_id": "1"}, "invalid_param"),
        ("close_flow", {"flow_id": True}, "invalid_param"),
        ("create_flow", {"worker": "yes"}, "invalid_param"),
        ("create_flow", {"name": "\x01" * 256}, "invalid_param"),
    ],
)
async def test_bad_params_have_their_codes(harness, name, params, code):
    assert (await harness.run(name, params)).code == code


async def test_a_command_on_a_flow_waits_only_for_that_flow(harness):
    await harness.run("create_flow")
    holder = harness.send("hold", target={"flow_id": 1})
    waiter = harness.send("which", target={"flow_id": 1})
    assert (await harness.run("which", target={"flow_id": 2})).payload == {"id": 2}
    await harness.send("hold").until_started()
    leases = (await harness.run("get_state")).payload["leases"]
    assert leases == [{"target": {"flow_id": 1}, "holder": holder.id, "waiting": 1}]
    holder.cancel()
    assert (await waiter.wait()).payload == {"id": 1}


async def test_closing_a_flow_stops_its_holder_and_fails_those_that_wait(harness):
    holder, waiter = (harness.send("hold", target={"flow_id": 1}) for _ in range(2))
    await holder.until_started()
    await harness.run("close_flow", {"flow_id": 1})
    assert [(await command.wait()).code for command in (holder, waiter)] == ["lease_lost", "target_not_found"]


async def test_a_flow_can_close_itself_and_the_default_is_made_again(harness):
    closed = await harness.run("close_flow", {"flow_id": 1}, target={"flow_id": 1})
    assert (closed.status, closed.lease_lost) == ("applied", False)
    assert (await harness.run("which")).payload == {"id": 2}


@pytest.mark.parametrize(("how", "next_id"), [("stop", 3), ("kill", 102)])
def test_an_id_is_not_dealt_again_after_a_restart(tmp_path, how, next_id):
    with Deployment(tmp_path) as fleet:
        fleet.start_server()
        agent = fleet.start_agent("a", "--allow", "*")
        with fleet.client() as client:
            assert client.send("a", "create_flow").result().payload["id"] == 2
            getattr(agent, how)()
            agent.start()
            assert client.send("a", "create_flow").result().payload["id"] == next_id
            stale, default = (
                client.send("a", "list_flows", {}, SendOptions(target={"flow_id": n})).result()
                for n in (2, 1)
            )
    assert (stale.error.code, default.status) == ("target_not_found", "applied")


def test_only_an_agent_that_ran_without_counters_begins_high(tmp_path):
    with Deployment(tmp_path) as fleet:
        fleet.start_server()
        agents = {name: fleet.start_agent(name, "--allow", "*") for name in ("new", "upgraded")}
        (mark,) = [
            path for path in tmp_path.rglob("ids-counted") if "upgraded" in str(path.relative_to(tmp_path))
        ]
        mark.unlink()
        for agent in (*agents.values(), agents["upgraded"]):  # Neither deals an id in its earlier runs.
            agent.stop()
            agent.start()
        with fleet.client() as client:
            dealt = [client.send(name, "create_flow").result().payload["id"] for name in agents]
    assert dealt == [2, 1_000_000_000]


async def test_an_id_that_cannot_be_recorded_is_not_dealt(harness):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        refused = await harness.run("create_flow")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert refused.code == "write_error"
    assert (await harness.run("create_flow")).payload["id"] == 2


class Crowd:
    """Starts an agent with as many flows as it may have, after 1,001 that were closed."""

    requires = ["console-flows"]

    @hookimpl
    def cheetah_register_actions(self, host):
        flows = host.required["console-flows"]
        for _ in range(1001):
            flows.close(flows.create(None, worker=False).id, by_command="")
        for _ in range(2499):
            flows.create("x" * 256, worker=False)
        return []


async def test_the_numbers_of_active_and_closed_flows_are_bounded():
    async with open_harness(plugins=[Crowd()]) as harness:
        assert (await harness.run("create_flow")).code == "too_many_flows"
        listed = (await harness.run("list_flows")).payload["flows"]
        assert [flow["id"] for flow in listed if flow["status"] == "closed"] == list(range(3, 1003))
        await reported(harness, [1, *range(1003, 3502)])
