"""Input as a stream, and terminals."""

import pytest
import trio.testing
from support.deployment import until

from cheetah_sdk import SendOptions

UNTIL_THE_END = "trap '' TERM; head -c 4; cat; touch ended"


async def test_cut_input_stops_the_program_before_it_sees_an_end(open_agent, mock_clock, tmp_path):
    async with open_agent(kill_after_s=0.2) as harness:
        command = harness.send("exec", {"command": UNTIL_THE_END, "timeout_ms": None}, input=True)
        command.write(b"half")
        await command.until_output(b"half")
        command.leave()
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(61)
        result = await command.wait()
    assert (result.status, result.code, (tmp_path / "ended").exists()) == ("failed", "input_lost", False)


@pytest.mark.parametrize("written", [b"", b"half"])
def test_nor_does_a_killed_agent_end_it(deployment, sleepers, written):
    deployment.start_server()
    agent = deployment.start_agent("a", "--allow", "exec")
    line = f"{sleepers.line} & {UNTIL_THE_END}"
    command = deployment.client().send("a", "exec", {"command": line}, SendOptions(input=True))
    command.write(written)
    command.until_read(len(written))
    until(sleepers.alive)
    agent.kill()
    until(lambda: not sleepers.alive(), "the program's end")
    assert not (deployment.root / "ended").exists()


@pytest.mark.parametrize(
    ("line", "taken"), [("sleep 0.1", None), ("head -c 1", 3), ("exec <&-; sleep 0.1", None)]
)
async def test_input_counts_as_read_only_once_the_program_reads(harness, line, taken):
    result = await harness.run("exec", {"command": line}, input=b"abc")
    assert (result.payload["exit_code"], getattr(result.streams.get("stdin"), "size", None)) == (0, taken)


async def test_the_param_comes_before_the_stream(harness):
    result = await harness.run("exec", {"argv": ["cat"], "stdin": "one "}, input=b"two")
    assert result.output == {"stdout": b"one two"}


async def test_a_terminal_is_the_programs_own_and_loses_nothing_at_the_end(harness):
    line = "stty size </dev/tty; echo $TERM >&2; seq 20000"
    result = await harness.run(
        "exec", {"command": line, "terminal": {"rows": 5, "columns": 9, "term": "vt100"}}
    )
    assert result.output["stdout"].decode().split() == ["5", "9", "vt100", *map(str, range(1, 20001))]


@pytest.mark.parametrize("line", ["cat; cat", "exec bash --norc -i"])
async def test_the_end_of_a_terminals_input_reaches_every_reader(harness, line):
    result = await harness.run("exec", {"command": line, "terminal": {}, "stdin": "true\n"})
    assert (result.status, result.payload["exit_code"]) == ("applied", 0)


async def test_listed_programs_get_no_terminal(open_agent):
    async with open_agent(programs=[["true"]]) as harness:
        result = await harness.run("exec", {"argv": ["true"], "terminal": {}})
    assert (result.status, "no terminal" in result.error.message) == ("denied", True)
