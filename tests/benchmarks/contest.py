"""Cheetah's command line and a peer's, side by side."""

from .distance import Distance
from .measure import interleave
from .peers import ssh
from .peers.common import LOOPBACK
from .programs import cheetah_at, remove, run_timed
from .report import Goal, Row


class Contest:
    """Both sides. A peer's line is None if it is absent."""

    def __init__(self, options, folder, deployment, stack):
        self.quick, self.note = options.quick, ssh.tools_absent(options)
        self.here, self.there, self.deployment = folder, deployment.root, deployment
        self._stack = stack
        self._port, self._config = (
            (0, "") if self.note else stack.enter_context(ssh.open_sshd(folder / "ssh"))
        )

    def relay(self, url, round_trip_s):
        return self._stack.enter_context(Distance(url, round_trip_s)).url

    def cheetah(self, round_trip_s=0):
        return cheetah_at(
            self.deployment, round_trip_s and self.relay(self.deployment.login.url, round_trip_s)
        )

    def ssh_options(self, round_trip_s=0):
        url = f"ssh://{LOOPBACK}:{self._port}"
        port = (self.relay(url, round_trip_s) if round_trip_s else url).rpartition(":")[2]
        return ["-q", "-F", str(self._config), "-o", "ControlPath=none", "-o", f"Port={port}"]

    async def row(self, work, trial, ours, baseline, theirs, at_most=None):
        """``trial`` is given each side's line."""
        trials = (lambda: trial(ours), None if self.note else lambda: trial(theirs))
        # Those without a goal cross the slow relay, where a turn is long and varies little.
        samples = await interleave(
            *trials, rounds=5 if at_most and not self.quick else 1, warm_up=1 if at_most else 0
        )
        return Row(
            work, "s", samples[0], baseline, samples[1], at_most and Goal("at most", at_most), self.note
        )


def copying(copy, digest_of, digest, *, afresh=True):
    async def trial(line):
        if afresh:
            remove(copy)
        seconds = await run_timed(line)
        assert digest_of(copy) == digest, f"{copy} differs"
        return seconds

    return trial
