"""Prefixes, policy by bridge, declared results and events."""

import json
import re
import shutil
from pathlib import Path

import pytest
import trio
from click.testing import CliRunner
from support.programs import require

from cheetah_core import ConfigError
from cheetah_core.testing import open_harness
from cheetah_native_bridge._cli import bridge

COUNTED = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}


def _offering(name="a", **action):
    return json.dumps({"actions": [{"name": name, "summary": "", "schema": None, **action}]})


def _answer(result):
    return {"do": "answer", "with": {"result": result}}


def _check(command, description, *options):
    line = ["check", "--json", *options, "--", *command]
    run = CliRunner().invoke(bridge, line, env={"DESCRIPTION": description}, catch_exceptions=False)
    failures = [each for each in json.loads(run.stdout)["checks"] if each["outcome"] == "fail"]
    assert run.exit_code == bool(failures)
    return "; ".join(f"{each['check']}: {each['detail']}" for each in failures)


async def test_a_prefix_lets_one_program_serve_twice_and_it_never_sees_the_prefix(agent, puppet):
    async with agent(
        {"two": {"command": puppet, "prefix": "b_"}}, allow=["bridge:tw*", "capture"]
    ) as harness:
        assert (await harness.run("act")).code == "policy_denied"
        seen = (
            await harness.run("b_on_pane", target={"b_pane_id": 2}, capture={"dom_content": True})
        ).payload
        assert (seen["action"], seen["target"]) == ("on_pane", {"pane_id": 2})
        assert "'pane_id': 2" in seen["_capture"]["dom_content"]
        holder = harness.send("b_on_pane", {"do": "wait"})
        await holder.until_progress()
        await harness.run("b_act", {"do": "targets", "targets": {"pane_id": [{"id": 2}]}})
        assert (await holder.wait()).code == "lease_lost"
        targets = (await harness.run("get_state")).payload["targets"]
    assert (len(targets["pane_id"]), targets["b_pane_id"]) == (2, [{"id": 2}])


async def test_a_bridge_cannot_pass_for_another_and_a_misspelt_one_is_named(agent, puppet, caplog):
    posing = {"DESCRIPTION": _offering("bridge:two", metadata={"bridge": "two"})}
    others = {"two": {"command": puppet, "prefix": "b_"}}
    async with agent(others, allow=["bridge:two", "bridge:onne"], env=posing) as harness:
        assert (await harness.run("bridge:two")).code == "policy_denied"
    assert [each.message for each in caplog.records if "matches no action" in each.message] == [
        "policy.allow: 'bridge:onne' matches no action of this agent; did you mean 'bridge:one'?"
    ]


async def test_a_result_is_held_to_its_schema(agent):
    async with agent(env={"DESCRIPTION": _offering(result_schema=COUNTED)}) as harness:
        assert harness.descriptors["a"]["result_schema"] == COUNTED
        fitting, wrong = [await harness.run("a", _answer({"n": n})) for n in (1, "1")]
    assert (fitting.status, wrong.code, wrong.started, wrong.payload) == (
        "applied",
        "invalid_result",
        True,
        {"n": "1"},
    )


@pytest.mark.parametrize("schema", [{"type": "nothing"}, {"$ref": "#/$defs/absent"}])
async def test_an_unsound_result_schema_stops_startup(agent, schema):
    with pytest.raises(ConfigError, match="bridge one: the result_schema of a"):
        async with agent(env={"DESCRIPTION": _offering(result_schema=schema)}):
            pass


def test_the_check_fails_for_each_action_that_every_agent_has(puppet):
    async def own_actions():
        async with open_harness(plugins=["console-flows"]) as harness:
            return [
                name for name, each in harness.descriptors.items() if each["metadata"]["plugin"] == "core"
            ]

    names = trio.run(own_actions)
    assert {"ping", "acquire_lease"} < set(names)
    for name in names:
        assert f"offers '{name}', which every agent has" in _check(puppet, _offering(name))
    assert _check(puppet, _offering("ping", examples=[{}]), "--prefix", "own_") == ""


def _emitting(kind):
    line = json.dumps({"jsonrpc": "2.0", "method": "emit", "params": {"type": kind}})
    return {"do": "write", "text": line + '\n{"jsonrpc": "2.0", "id": ID, "result": {"n": 1}}\n'}


async def test_each_event_of_a_flood_arrives_or_is_counted_and_another_bridge_loses_none(agent, puppet):
    event, answer = _emitting("tick")["text"].splitlines(keepends=True)
    async with agent({"two": {"command": puppet, "prefix": "b_"}}) as harness:
        assert (await harness.run("act", {"do": "write", "text": event * 2000 + answer})).status == "applied"
        await harness.run("b_act", _emitting("tick"))
        await harness.until_event("b_tick")
        arrived, counts = len(await harness.until_event("tick")), []
        while arrived + sum(each["count"] for each in counts) < 2000:
            counts = await harness.until_event("events.dropped", len(counts) + 1)
    assert arrived + sum(each["count"] for each in counts) == 2000
    assert {each["source"] for each in counts} == {"native-bridge/one"}


@pytest.mark.parametrize(
    ("params", "words"),
    [
        (_emitting("door.open"), "^$"),
        (_emitting("door.shut"), "^examples: a answered without having emitted 'door.open'$"),
        (_emitting("agent.online"), "^examples: .*emitted an invalid event.*Cheetah's own"),
        (_answer({"n": "1"}), "^examples: .* n does not meet type"),
    ],
)
def test_the_check_holds_an_example_to_its_events_and_its_result(puppet, params, words):
    description = _offering(result_schema=COUNTED, examples=[{"params": params, "emits": ["door.open"]}])
    assert re.search(words, _check(puppet, description))


def test_the_node_adapter_emits(tmp_path):
    adapter = (Path(__file__).parents[1] / "adapters/node/bridge.js").as_uri()
    (tmp_path / "door.mjs").write_text(f"""
import {{ emit, serve }} from "{adapter}";
await serve({{
  describe: async () => ({{ protocol: 1, ...JSON.parse(process.env.DESCRIPTION) }}),
  async run({{ action, params }}) {{
    if (action !== "a") throw new Error("no such action");
    emit("door.open", {{ pad: "x".repeat(params.size) }});
  }},
}});
""")
    examples = [{"params": {"size": size}, "emits": ["door.open"]} for size in (16_374, 16_375)]
    node = require(shutil.which("node"), "Node.js")
    assert _check([node, str(tmp_path / "door.mjs")], _offering(examples=examples)) == (
        "examples: a: invalid_event: the data of door.open is 16385 bytes; the limit is 16384"
    )
