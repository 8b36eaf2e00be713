"""A file from an agent to the caller's disk, from the call until the copy is there.

Cheetah uses ``client.download``, which hashes the file, keeps it in the server's blob store and syncs it.
SFTP encrypts, which Cheetah on loopback does not, and neither hashes nor syncs. It runs on warm connections
both as OpenSSH's ``sftp`` and as asyncssh, and the quicker is the baseline. Each copy is of new random bytes,
which no store can have seen, and its checksum is compared off the clock.
"""

import statistics
from functools import partial

from ..measure import interleave, sha256, timed, write_random
from ..peers import ssh
from ..report import Goal, Row
from ..rig import AGENT, open_rig


async def run(options, folder):
    mebibytes, rounds = (10, 2) if options.quick else (100, 7)
    async with open_rig(folder, "--allow", "plugin:console-fs") as rig, ssh.open_ssh(options, folder) as peer:
        source, copy = rig.deployment.root / "source", folder / "copy"

        async def trial(fetch):
            digest = write_random(source, mebibytes)
            seconds, _ = await timed(fetch(source, copy))
            assert sha256(copy) == digest, "the copy differs"
            copy.unlink()
            return seconds

        rivals = (
            {"OpenSSH sftp": peer.get_with_openssh, "asyncssh sftp": peer.get_with_asyncssh} if peer else {}
        )
        fetchers = partial(rig.client.download, AGENT), *rivals.values()
        ours, *others = await interleave(*(partial(trial, fetch) for fetch in fetchers), rounds=rounds)
    baseline, theirs = min(
        zip(rivals, others, strict=True), key=lambda pair: statistics.median(pair[1]), default=("sftp", None)
    )
    work = f"{mebibytes} MiB from an agent"
    yield Row(work, "ms", ours, baseline, theirs, Goal("at most", 1.5), ssh.absent(options))
