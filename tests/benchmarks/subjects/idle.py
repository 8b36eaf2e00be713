"""The memory of a connected agent with the four console plugins, and of a Salt minion.

Each has answered a ping and then rested, and is counted with its child processes. PSS divides a shared page
among its users, so each side gains from the server and caller that run beside it. RSS counts such a page in
full, and for Salt once in each of its processes.
"""

import asyncio
import json

from ..measure import tree_memory
from ..peers import salt
from ..report import Goal, Row
from ..rig import open_rig

PLUGINS = ["transport-websocket", "console-flows", "console-fs", "console-exec", "console-download"]


async def run(options, folder):
    note = salt.absent(options)
    with salt.open_salt(options, folder) as peer:
        async with open_rig(folder, "--allow", "*", config=f"enable = {json.dumps(PLUGINS)}") as rig:
            await asyncio.sleep(2 if options.quick else 15)
            pss, rss = tree_memory(rig.pids["agent"])
            their_pss, their_rss = ([size] for size in tree_memory(peer.minion.pid)) if peer else (None, None)
    yield Row("Idle console agent, PSS", "MiB", [pss], "Salt minion", their_pss, Goal("at most", 0.55), note)
    yield Row("Idle console agent, RSS", "MiB", [rss], "Salt minion", their_rss, note=note)
