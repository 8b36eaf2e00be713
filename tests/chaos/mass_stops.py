"""Stops many commands at once on a busy machine, in each way that there is, and looks for what outlives them.

Each command leaves a child that has a session and an environment of its own and no parent, and one that ignores TERM.
"""

import asyncio
import os
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress

import psutil

from cheetah_sdk import AsyncClient, SendOptions

from .rig import open_deployment, start_nodes, tracebacks

SCRIPT = """
trap '' TERM
(env -i setsid sleep 900 & echo $!) > "$CHEETAH_COMMAND_ID"
sleep 900 & echo $! $$ >> "$CHEETAH_COMMAND_ID"
echo started
wait
"""
SETTINGS = """
enable = ["console-exec"]
drain_s = 0
[plugins.console-exec]
kill_after_s = 0.5
"""
ENDINGS = {
    "cancel": ("cancelled", "cancelled"),
    "timeout": ("failed", "timeout"),
    "shutdown": ("cancelled", "agent_stopping"),
    "crash": ("unknown", "interrupted"),
}


def _survivors(deployment, command_id):
    """They are ended here, by the ids that they wrote down."""
    found = []
    for pid in map(int, (deployment.root / command_id).read_text().split()):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            if process.cwd() == str(deployment.root) and process.status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
                process.kill()
    return found


async def _stop_all(deployment, client, way, count, timeout_ms):
    agent = deployment.agents["a"]
    options = SendOptions(timeout_ms=timeout_ms if way == "timeout" else 600_000, queue_ms=60_000)

    async def begin():
        command = await client.send("a", "exec", {"command": SCRIPT}, options)
        async for _ in command.progress():
            break
        return command

    async def judge(command):
        outcome = await command.wait()
        ending = outcome.status, outcome.error and outcome.error.code
        if ending != ENDINGS[way]:
            return f"{way}: {command.id} ended as {ending}"
        # At the very moment of the result, since that is what a caller acts on.
        if survivors := _survivors(deployment, command.id):
            return f"{way}: {survivors} outlived {command.id}"
        return None

    commands = await asyncio.gather(*(begin() for _ in range(count)))
    verdicts = asyncio.gather(*map(judge, commands))
    if way == "cancel":
        await asyncio.gather(*(command.cancel() for command in commands))
    elif way != "timeout":
        await asyncio.to_thread(agent.stop, signal.SIGTERM if way == "shutdown" else signal.SIGKILL)
        await asyncio.to_thread(agent.start)
    problems = list(filter(None, await verdicts))
    return problems + [f"{way}: {left} were left" for c in commands if (left := _survivors(deployment, c.id))]


def run(count, *, bystanders, database=None, timeout_ms=20_000):
    with ExitStack() as stack:
        deployment = open_deployment(stack)
        servers = start_nodes(deployment, database)
        deployment.start_agent("a", "--allow", "exec", config=SETTINGS)
        line = f"for _ in $(seq {bystanders}); do sleep 900 & done; echo; wait"
        crowd = stack.enter_context(
            subprocess.Popen(["sh", "-c", line], stdout=subprocess.PIPE, start_new_session=True)
        )
        stack.callback(os.killpg, crowd.pid, signal.SIGKILL)
        crowd.stdout.readline()

        async def main():
            async with AsyncClient(servers[-1].url, deployment.login.token) as client:
                return [
                    problem
                    for way in ENDINGS
                    for problem in await _stop_all(deployment, client, way, count, timeout_ms)
                ]

        problems = asyncio.run(asyncio.wait_for(main(), 600))
        if (spared := len(psutil.Process(crowd.pid).children())) != bystanders:
            problems.append(f"only {spared} of {bystanders} other processes were left alone")
        statuses = Counter(command["status"] for command in deployment.client().history.list())
        return problems + tracebacks(deployment), {"bystanders": spared, **statuses}
