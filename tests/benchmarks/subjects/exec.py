"""The shell line ``true``, from the call to its exit status in the caller's hands.

Cheetah's async SDK sends ``exec``, which runs /bin/sh. asyncssh opens a channel on a connection that is
already authenticated, and sshd runs the user's shell. Both go one at a time, and then with 8 in flight.
A relay on loopback puts the agent, or sshd, at a distance. The caller stays beside Cheetah's server.
"""

from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

from ..distance import Distance
from ..measure import interleave, rate, timed
from ..peers import ssh
from ..peers.common import LOOPBACK
from ..report import Goal, Row
from ..rig import open_rig

IN_FLIGHT = 8


async def run(options, folder):
    note = ssh.absent(options)
    async with open_rig(folder, "--allow", "exec") as rig, ssh.open_ssh(options, folder) as peer:
        trials = rig.exec_true, peer and peer.exec_true
        ours, theirs = await interleave(*trials, rounds=2 if options.quick else 20, each=50, warm_up=20)
        yield Row("exec true", "ms", ours, "warm ssh", theirs, Goal("at most", 1.15), note)

        rounds, seconds = (1, 0.5) if options.quick else (5, 2)
        ours, theirs = await interleave(
            *(trial and partial(rate, trial, IN_FLIGHT, seconds) for trial in trials), rounds=rounds
        )
        work, baseline = f"exec true, {IN_FLIGHT} in flight", f"ssh, {IN_FLIGHT} channels"
        yield Row(work, "/s", ours, baseline, theirs, Goal("at least", 0.9), note)
        for round_trip_ms in (40, 100):
            yield await _far(options, folder / f"far-{round_trip_ms}", rig, round_trip_ms)


async def _far(options, folder, rig, round_trip_ms):
    with ExitStack() as stack:

        def relay(url):
            return stack.enter_context(Distance(url, round_trip_ms / 1000)).url

        async def exec_true():
            seconds, record = await timed(rig.client.call(folder.name, "exec", {"command": "true"}))
            assert record.exit_code == 0, record
            return seconds

        folder.mkdir()
        rig.deployment.start_agent(
            folder.name, "--allow", "exec", "--server", relay(rig.deployment.login.url)
        )
        async with ssh.open_ssh(
            options, folder, lambda port: urlsplit(relay(f"ssh://{LOOPBACK}:{port}")).port
        ) as peer:
            ours, theirs = await interleave(
                exec_true, peer and peer.exec_true, rounds=2 if options.quick else 15
            )
    work = f"exec true, {round_trip_ms} ms away"
    return Row(work, "ms", ours, "warm ssh", theirs, Goal("at most", 0.6), ssh.absent(options))
