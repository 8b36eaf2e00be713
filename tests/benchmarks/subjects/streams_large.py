"""``cheetah cp`` of 100,000 small files and of one 5 GB file, to an agent and back. It needs 13 GB of disk.

Each copy is timed once, and checked off the clock. Meanwhile another caller pings the same agent, 20 ms after each
answer. Memory is the kernel's record of peak RSS, whole; the command line's is read between those pings.
"""

import asyncio

from ..measure import MIB, peak, reset_peak, sha256, tree_sha256, write_random, write_tree
from ..programs import cheetah_at, remove, run_timed
from ..report import Goal, Row
from ..rig import AGENT, open_rig


async def _copy(rig, work, source, destination):
    pings, peaks = [], {"caller": 0}
    services = {name: rig.pids[name] for name in ("server", "agent")}

    async def watch(pid):
        pings.append(await rig.ping())
        peaks["caller"] = max(peaks["caller"], peak(pid))
        await asyncio.sleep(0.02)

    await rig.ping()  # Making and checking files blocks this caller, whose connection may have lapsed.
    for pid in services.values():
        reset_peak(pid)
    seconds = await run_timed([*cheetah_at(rig.deployment), "cp", "-a", source, destination], meanwhile=watch)
    peaks |= {name: peak(pid) for name, pid in services.items()}
    return [
        Row(work, "s", [seconds]),
        *(Row(f"  {name}'s peak memory", "MB", [size]) for name, size in peaks.items()),
        Row(f"  slowest of {len(pings):,} pings meanwhile", "ms", [max(pings)], goal=Goal("under", 100)),
    ]


async def run(options, folder):
    files, size = (1000, 5 * 10**7) if options.quick else (100_000, 5 * 10**9)
    async with open_rig(folder, "--allow", "plugin:console-fs") as rig:
        local, remote = folder / "local", rig.deployment.root / "remote"
        for what, write, digest_of, inside in (
            (f"{files:,} small files", lambda: write_tree(local, files), tree_sha256, "/."),
            (f"A {size / 10**9:g} GB file", lambda: write_random(local, size // MIB), sha256, ""),
        ):
            digest = write()
            rows = await _copy(rig, f"{what} to an agent", f"{local}{inside}", f"{AGENT}:{remote}")
            assert digest_of(remote) == digest, "the agent's copy differs"
            rows += await _copy(rig, f"{what} again, unchanged", f"{local}{inside}", f"{AGENT}:{remote}")
            remove(local)
            rows += await _copy(rig, f"{what} from an agent", f"{AGENT}:{remote}{inside}", local)
            assert digest_of(local) == digest, "the copy that came back differs"
            remove(local)
            remove(remote)
            for row in rows:
                yield row
