"""What the agent's end allows, and how it meets a caller that breaks the rules."""

import pytest
import trio

from cheetah_console_forward._frames import DATA_BYTES, Frame, Kind
from cheetah_core import ConfigError
from cheetah_core.testing import open_harness

LIVE = {"input": True, "pass_output": True}


def agent(*to, **more):
    return open_harness(plugins=["console-forward"], settings={"console-forward": {"to": list(to), **more}})


@pytest.fixture
async def deaf():
    """The address of a listener that accepts nothing."""
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    with listener.socket:
        yield f"127.0.0.1:{listener.socket.getsockname()[1]}"


@pytest.mark.parametrize(
    ("listed", "to", "code"),
    [
        ([], "127.0.0.1:5432", "policy_denied"),
        (["127.0.0.1:5432"], "127.0.0.1:5432", None),
        (["127.0.0.1:5432"], "127.0.0.1:5433", "policy_denied"),
        (["127.0.0.1:*"], "127.0.0.1:5433", None),
        (["127.0.0.1:*"], "localhost:5432", "policy_denied"),
        (["LocalHost:80", "[::1]:*"], "localhost:80", None),
        (["[::1]:*"], "[::1]:80", None),
        (["127.0.0.1:*"], "127.0.0.1:*", "invalid_param"),
        (["127.0.0.1:*"], "127.0.0.1:65536", "invalid_param"),
    ],
)
async def test_only_listed_addresses_are_allowed(listed, to, code):
    async with agent(*listed) as harness:
        answer = await harness.run("check_policy", {"action": "forward", "params": {"to": to}})
    assert answer.payload["code"] == code


@pytest.mark.parametrize("entry", ["*:80", "127.0.0.1", "::1:80", "127.0.0.1:0"])
async def test_an_entry_that_is_no_address_stops_the_agent(entry):
    with pytest.raises(ConfigError, match="HOST:PORT"):
        async with agent(entry):
            pass


async def test_connections_are_never_recorded(deaf):
    async with agent(deaf) as harness:
        assert (await harness.run("forward", {"to": deaf}, input=True)).code == "streams_needed"


async def test_connections_past_the_limit_are_refused_and_a_cancel_keeps_the_counts(deaf):
    async with agent(deaf, max_connections=1) as harness:
        command = harness.send("forward", {"to": deaf}, **LIVE)
        command.write(Frame(Kind.OPEN, 1).pack() + Frame(Kind.OPEN, 2).pack())
        await command.until_output(b"max_connections", "data")
        command.cancel()
        result = await command.wait()
    assert (result.status, result.payload["failed"]) == ("cancelled", 1)


@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        Frame(Kind.OPEN, 1).pack(),
        Frame(Kind.DATA, 1, bytes(DATA_BYTES)).pack() * 100,
    ],
    ids=["malformed", "number reused", "no credit"],
)
async def test_a_caller_that_breaks_the_rules_ends_its_command(deaf, sent):
    async with agent(deaf) as harness:
        command = harness.send("forward", {"to": deaf}, **LIVE)
        command.write(Frame(Kind.OPEN, 1).pack() + sent)
        assert (await command.wait()).code == "forward_error"
