"""A bridge's action reads input and writes outputs, as fast as its caller goes."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support.deployment import cheetah
from support.programs import require

from cheetah_sdk import SendOptions

PLUGIN = Path(__file__).parent.parent


@pytest.fixture
def hexer(tmp_path):
    """The example in the guide."""
    require(shutil.which("node"), "Node.js")
    guide = (PLUGIN.parent.parent / "docs/bridges.md").read_text()
    shutil.copytree(PLUGIN / "adapters/node", tmp_path / "node")
    (tmp_path / "node/hex.js").write_text(re.search(r"### Streams.*?```js\n(.*?)```", guide, re.DOTALL)[1])
    return ["node", str(tmp_path / "node/hex.js")]


def notification(method, **params):
    line = json.dumps({"jsonrpc": "2.0", "method": method, "params": {"id": "ID", **params}})
    return line.replace('"ID"', "ID") + "\n"


async def test_more_than_a_window_goes_each_way_and_no_input_is_an_empty_one(agent, hexer):
    data = os.urandom(3 << 20)
    async with agent(command=hexer) as harness:
        assert (await harness.run("hex", input=data)).output == {"stdout": data.hex().encode()}
        empty = await harness.run("hex")
        assert (empty.status, empty.output) == ("applied", {})


@pytest.mark.parametrize(("how", "code"), [("cancel", "cancelled"), ("leave", "input_lost")])
async def test_an_input_that_is_cut_never_looks_ended(agent, hexer, monkeypatch, how, code):
    async with agent(command=hexer) as harness:
        command = harness.send("hex", input=True)
        command.write(b"a")
        await command.until_output(b"61")
        with monkeypatch.context() as patch:
            patch.setattr("cheetah_core._execution.streams.AWAY_S", 0)
            getattr(command, how)()
            assert (await command.wait()).code == code
        assert (await harness.run("hex", input=b"b")).output == {"stdout": b"62"}


def test_a_caller_that_does_not_read_holds_up_only_its_own_command(deployment, hexer):
    deployment.start_server()
    config = f"plugins.native-bridge.bridges.hex.command = {json.dumps(hexer)}"
    deployment.start_agent("a", "--allow", "hex", config=config)
    client, data = deployment.client(), os.urandom(7 << 20)
    slow = client.send("a", "hex", options=SendOptions(input=True, pass_output=True))
    slow.write(data)
    slow.close_input()
    slow.until_read(3 << 20)
    other = client.send("a", "hex", options=SendOptions(input=client.store_input(b"a")))
    assert [chunk.data for chunk in other.output()] == [b"61"]
    assert slow.until_read(0) < 6 << 20
    assert b"".join(chunk.data for chunk in slow.output()) == data.hex().encode()


async def test_a_result_that_comes_after_a_cancel_still_counts(agent, puppet):
    async with agent(command=[*puppet, "streams"]) as harness:
        command = harness.send("piped", {"do": "finish_anyway"})
        await command.until_progress()
        command.cancel()
        assert (await command.wait()).status == "applied"
        stopped = harness.send("piped", {"do": "wait"})
        await stopped.until_progress()
        stopped.cancel()
        assert ((result := await stopped.wait()).status, result.payload) == ("cancelled", {"so_far": 1})


@pytest.mark.parametrize(
    "text",
    [
        notification("read") * 2,
        notification("output", data="!"),
        notification("output", data="", stream="stdin"),
        notification("output", data="MANY"),
    ],
    ids=["read twice", "not base64", "no such stream", "past the window"],
)
async def test_a_bridge_that_breaks_the_rules_of_streams_is_ended(agent, puppet, text):
    async with agent(command=[*puppet, "streams"]) as harness:
        assert (await harness.run("piped", {"do": "write", "text": text}, input=True)).code == "bridge_lost"


async def test_an_action_without_streams_hears_nothing_of_them(agent):
    async with agent() as harness:
        seen = (await harness.run("act", input=b"a")).payload
        answer = '{"jsonrpc": "2.0", "id": ID, "result": null}\n'
        result = await harness.run("act", {"do": "write", "text": notification("output", own=1) + answer})
    assert ("has_input" in seen, result.status, result.output) == (False, "applied", {})


def test_the_conformance_check_gives_an_empty_input(home, hexer):
    assert "pass  examples" in cheetah(home, "bridge", "check", "--", *hexer).stdout
