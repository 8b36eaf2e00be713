"""1 GiB of random bytes to an agent with ``client.upload``, and back with ``client.download``.

Each way is timed once, from the call until it returns. The agent's copy and the one that comes back must both
have the original's SHA-256. Extra memory is the kernel's record of each process's peak RSS over both ways, less
its RSS before them. Only a ping goes first, so what a first transfer imports counts as extra.
"""

from ..measure import peak, reset_peak, sha256, timed, write_random
from ..report import Goal, Row
from ..rig import AGENT, open_rig


async def run(options, folder):
    mebibytes = 64 if options.quick else 1024
    original, returned = folder / "original", folder / "returned"
    digest = write_random(original, mebibytes)
    async with open_rig(folder, "--allow", "plugin:console-fs") as rig:
        remote = rig.deployment.root / "remote"
        before = {name: reset_peak(pid) for name, pid in rig.pids.items()}
        there, _ = await timed(rig.client.upload(AGENT, original, remote))
        back, _ = await timed(rig.client.download(AGENT, remote, returned))
        extra = {name: peak(pid) - before[name] for name, pid in rig.pids.items()}
        assert sha256(remote) == sha256(returned) == digest, "a copy differs"
    size = f"{mebibytes:,} MiB"
    yield Row(f"{size} to an agent", "s", [there])
    yield Row(f"{size} back, with the same checksum", "s", [back])
    for name, grown in extra.items():
        yield Row(f"{size} both ways, {name}'s extra peak memory", "MB", [grown], goal=Goal("under", 50))
