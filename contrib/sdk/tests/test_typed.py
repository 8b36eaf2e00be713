"""`client.on`: actions as methods, and payloads as attributes."""

import asyncio
import copy
import json
import subprocess
import sys

import anyio
import pytest
from pydantic import Field

from cheetah_core import Model, NoParams, Omittable, Params, Secret, action, hookimpl
from cheetah_core.protocol import MASK
from cheetah_sdk import AsyncClient, Client, CommandError, Refused, SendOptions


def sent(client):
    return next(client.history.list(limit=1), {}).get("id")


def test_a_result_has_attributes_and_its_record(client, remote):
    web = client.on("web-1")
    done = web.exec(command="echo hi; exit 3")
    assert (done.stdout, done.exit_code, done.stdout_blob) == ("hi", 3, None)
    assert (done.record.status, done.to_json()) == ("applied", done.record.payload)
    with pytest.raises(AttributeError, match="did you mean 'stdout'"):
        done.stdot  # noqa: B018
    assert copy.deepcopy(done) == done and "stdout='hi'" in repr(done) and "stdout_blob" in dir(done)

    web.write_file(str(remote / "a"), "text")
    [entry] = web.list_dir(str(remote)).entries
    assert (entry.name, entry["size"]) == ("a", 4)
    assert json.loads(json.dumps(web.get_state().targets))["flow_id"][0]["id"] == 1
    assert "read_file" in dir(web)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_the_async_client_has_the_same_shape(fleet, backend):
    async def main():
        async with AsyncClient(fleet.login.url, fleet.login.token) as client:
            assert (await client.on("web-1").exec(argv=["echo", "hi"])).stdout == "hi"
            with pytest.raises(Refused, match="did you mean 'exec'"):
                await client.on("web-1").exce()

    anyio.run(main, backend=backend)


def test_a_command_that_is_not_applied_raises(client):
    with pytest.raises(CommandError) as raised:
        client.on("web-2").exec(argv=["true"])
    assert raised.value.record.status == "denied"


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        (lambda web: web.exce(argv=["true"]), "unknown_action", "did you mean 'exec'"),
        (lambda web: web.exec(argvs=["true"]), "invalid_param", "did you mean 'argv'"),
        (
            lambda web: web.exec(command="true", terminal={"row": 1}),
            "invalid_param",
            "'terminal.row'.*'rows'",
        ),
        (lambda web: web.call("read_file", {"pth": "a"}), "invalid_param", "did you mean 'path'"),
        (lambda web: web.read_file(), "missing_param", "'path' is required"),
        (lambda web: web.read_file("a", "base64"), "invalid_param", "takes path by position"),
        (lambda web: web.read_file("a", path="b"), "invalid_param", "given twice"),
        (lambda web: web.using(SendOptions(target={"tab_id": 1})).exec(), "invalid_target", "no tab_id"),
    ],
)
def test_a_slip_is_refused_before_anything_is_sent(client, call, code, words):
    before = sent(client)
    with pytest.raises(Refused, match=words) as raised:
        call(client.on("web-1"))
    assert (raised.value.code, sent(client)) == (code, before)


def test_an_unknown_agent_is_refused(client):
    with pytest.raises(Refused, match="web-9"):
        client.on("web-9").ping()


def test_options_are_laid_over_one_another(client):
    web = client.on("web-1")
    record = (
        web.using(SendOptions(tags=["a"], timeout_ms=1)).using(SendOptions(timeout_ms=9000)).ping().record
    )
    assert (record.tags, record.timeout_ms) == (["a"], 9000)
    assert web.ping().record.tags == []


def test_calls_share_one_look_at_the_agent(fleet):
    looks = []

    class Counting(AsyncClient):
        async def agent(self, name):
            looks.append(name)
            return await super().agent(name)

    async def main():
        async with Counting(fleet.login.url, fleet.login.token) as client:
            await asyncio.gather(*(client.on("web-1").ping() for _ in range(5)))
            await client.on("web-1").ping()

    asyncio.run(main())
    assert looks == ["web-1"]


def test_a_leases_token_reaches_only_its_caller(fleet, client):
    web = client.on("web-1").using(SendOptions(target={"flow_id": 1}))
    held = web.acquire_lease()
    client.on("web-1").release_lease(held.token)
    seen = fleet.client(fleet.token("onlooker", "admin")).history.get(held.record.id)
    assert seen.payload["fence"] == held.fence and held.token not in repr(seen)


def test_a_typed_call_needs_no_pydantic_and_no_plugin(fleet):
    code = """
import sys
from cheetah_sdk import Client
with Client(*sys.argv[1:]) as client:
    assert client.on("web-1").list_flows().flows[0].id == 1
print(*{name.partition(".")[0] for name in sys.modules})
"""
    argv = [sys.executable, "-c", code, fleet.login.url, fleet.login.token]
    loaded = set(subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.split())
    assert {name for name in loaded if name.startswith("cheetah_")} == {"cheetah_core", "cheetah_sdk"}
    assert "pydantic" not in loaded


class Host(Model):
    record: str


class Found(Model):
    record: Secret[str]
    hosts: dict[str, Host]
    items: list[Host]
    extra: Omittable[Host] = None
    cut: bool = Field(default=False, exclude_if=lambda cut: not cut)


class Route(Params):
    source: str = Field(alias="from")


@action(name="dns.look-up", summary="Look up.")
async def look_up(ctx, params: Route) -> Found:
    return Found(record=params.source, hosts={"keys": Host(record="A")}, items=[Host(record="MX")])


@action(summary="Return a plain dict.")
async def plain(ctx, params: NoParams):
    return {"rows": [{"content-type": "text"}]}


@action(summary="Take anything.", schema=False)
async def echo(ctx, params):
    return params


class Plugin:
    name = "third"

    @hookimpl
    def cheetah_register_actions(self):
        return [look_up, plain, echo]


def test_a_third_partys_actions_work_whatever_their_names():
    with Client.embedded(plugins=[Plugin()], enable=[], check=True) as client:
        local = client.on("local")
        found = local.dns_look_up(from_="here")
        assert (found.record_, found["record"], found.record.action) == ("here", "here", "dns.look-up")
        assert (list(found.hosts.keys()), found.hosts["keys"].record) == (["keys"], "A")
        assert client.history.get(found.record.id).payload == found.to_json() | {"record": MASK}
        assert (found.items[0].record, found.extra, found.cut) == ("MX", None, False)
        assert local.call("dns.look-up", {"from": "there"}).record_ == "there"

        assert [each.payload["record"] for each in client.fan_out("*", "dns.look-up", {"from": "a"})] == ["a"]
        for sensitive in (False, True):
            once = local.using(SendOptions(idempotency_key=f"{sensitive}", sensitive=sensitive))
            assert once.dns_look_up("here").record_ == "here"
            with pytest.raises(Refused, match="read and erased"):
                once.dns_look_up("here")

        rows = local.plain().rows
        assert rows == [{"content-type": "text"}] and rows[0].content_type == "text"
        assert local.echo(self=1, action=2).to_json() == {"self": 1, "action": 2}


def test_an_agent_that_is_upgraded_under_an_open_client_is_asked_after_again(fleet, client):
    agent = fleet.start_agent("changing", "--allow", "*", config='enable = ["console-exec"]')
    try:
        changing, other = client.on("changing"), fleet.client().on("changing")
        other.ping()
        with pytest.raises(Refused, match="no action 'memory_usage'"):
            changing.memory_usage()
        agent.stop()
        (agent.home / "agent.toml").write_text('enable = ["example-plugin"]')
        agent.start()
        assert changing.memory_usage().total_bytes > 0
        with pytest.raises(CommandError, match="unknown_action"):  # Its client had no cause to ask again.
            other.exec(command="true")
        with pytest.raises(Refused, match="no action 'exec'"):
            other.exec(command="true")
    finally:
        client.request("DELETE", "/v1/agents/changing")
        agent.stop()
