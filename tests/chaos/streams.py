"""Kills servers and the agent, and cuts links, while programs echo their input and keep a copy of it.

Every byte must arrive once and in order at both ends, or the command must say that it did not.
"""

import asyncio
import hashlib
import random
from collections import Counter
from contextlib import ExitStack, suppress

from support.relay import Relay

from cheetah_core.protocol import Refused
from cheetah_sdk import AsyncClient, SendOptions

from .rig import open_deployment, start_nodes, tracebacks

SCRIPT = 'tee "$CHEETAH_COMMAND_ID" && touch "$CHEETAH_COMMAND_ID.ended"'
AT_ONCE = 6


async def _echo(deployment, client, rng, size, on_bytes):
    """Returns the command's status, and what was wrong."""
    data, is_passed = rng.randbytes(rng.randrange(size)), rng.random() < 0.5
    options = SendOptions(input=True, pass_output=is_passed, queue_ms=120_000)
    command = await client.send("a", "exec", {"command": SCRIPT, "timeout_ms": None}, options)

    async def write():
        with suppress(Refused):
            await command.write(data)
            await command.close_input()

    writing, echo, is_cut = asyncio.create_task(write()), bytearray(), False
    try:
        async for chunk in command.output():
            echo += chunk.data
            on_bytes(len(chunk.data))
    except Refused as error:
        is_cut = error.code == "output_lost" or error
    record = await command.result()
    await writing
    copy = deployment.root / command.id
    kept = copy.read_bytes() if copy.exists() else b""
    copy.unlink(missing_ok=True)
    is_whole = record.status == "applied" and record.exit_code == 0
    digests = {each.sha256 for each in record.streams.values()}
    checks = {
        f"was refused: {is_cut}": isinstance(is_cut, bool),
        "was given other bytes than were written": data.startswith(kept),
        "gave other bytes than it printed": data.startswith(echo),
        "saw the end of a cut input": kept == data or not copy.with_suffix(".ended").exists(),
        "succeeded with a part of its input": kept == data or not is_whole,
        "lost output and did not say so": echo == data or is_cut or not is_whole,
        "has the wrong digest": not (is_whole and data) or digests == {hashlib.sha256(data).hexdigest()},
        f"is {record.status} ({record.error})": is_whole or record.status == "unknown",
    }
    return record.status, [f"{command.id} {what}" for what, holds in checks.items() if not holds]


async def _drive(deployment, url, faults, count, size, seed):
    rng, summary, problems = random.Random(seed), Counter(), []
    due, moved, left = asyncio.Event(), 0, iter(range(count))

    def on_bytes(more):
        nonlocal moved
        if (moved := moved + more) > size:
            moved = 0
            due.set()

    async def disturb():
        while True:
            for name in rng.sample(sorted(faults), len(faults)):
                await due.wait()
                summary[name] += 1
                await asyncio.to_thread(faults[name])
                due.clear()

    async def work(client):
        for number in left:
            status, wrong = await _echo(deployment, client, random.Random(f"{seed} {number}"), size, on_bytes)
            summary[status] += 1
            problems.extend(wrong)

    async with AsyncClient(url, deployment.login.token) as client:
        disturbing = asyncio.create_task(disturb())
        await asyncio.gather(*(work(client) for _ in range(AT_ONCE)))
        disturbing.cancel()
    return problems, summary


def run(count, *, size=30_000_000, database=None, seed=1):
    """With two nodes, the caller is on one and the agent on the other."""
    with ExitStack() as stack:
        deployment = open_deployment(stack)
        nodes = start_nodes(deployment, database)
        near, far = (stack.enter_context(Relay(node.url)) for node in (nodes[0], nodes[-1]))
        agent = deployment.start_agent("a", "--allow", "exec", "--server", far.url)

        def restart(service):
            return lambda: (service.kill(), service.start())

        faults = {"cut_caller": near.cut, "cut_agent": far.cut, "kill_agent": restart(agent)}
        faults |= {f"kill_node_{number}": restart(node) for number, node in enumerate(nodes)}
        problems, summary = asyncio.run(_drive(deployment, near.url, faults, count, size, seed))
        return problems + tracebacks(deployment), dict(summary)
