"""The shell line ``true``, from the call to its exit status in the caller's hands.

Cheetah's async SDK sends ``exec``, which runs /bin/sh. asyncssh opens a channel on a connection that is
already authenticated, and sshd runs the user's shell. Both go one at a time, and then with 8 in flight.
"""

from functools import partial

from ..measure import interleave, rate
from ..peers import ssh
from ..report import Goal, Row
from ..rig import open_rig

IN_FLIGHT = 8


async def run(options, folder):
    note = ssh.absent(options)
    async with open_rig(folder, "--allow", "exec") as rig, ssh.open_ssh(options, folder) as peer:
        trials = rig.exec_true, peer and peer.exec_true
        ours, theirs = await interleave(*trials, rounds=2 if options.quick else 20, each=50, warm_up=20)
        yield Row("exec true", "ms", ours, "warm ssh", theirs, Goal("at most", 0.9), note)

        rounds, seconds = (1, 0.5) if options.quick else (5, 2)
        ours, theirs = await interleave(
            *(trial and partial(rate, trial, IN_FLIGHT, seconds) for trial in trials), rounds=rounds
        )
        work, baseline = f"exec true, {IN_FLIGHT} in flight", f"ssh, {IN_FLIGHT} channels"
        yield Row(work, "/s", ours, baseline, theirs, Goal("at least", 1.3), note)
