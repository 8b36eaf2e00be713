"""Output, copies and a terminal through the command line, beside ssh, scp and rsync.

Each program starts cold, makes its own connections, and is timed until it exits. Every copy is checked off the
clock. Cheetah records the output and syncs each file; of its peers only ``rsync --fsync`` syncs, and only they
encrypt. A round trip is added by a relay between the caller and the server, or sshd, unless a row says otherwise.
"""

import base64
import os
import shlex
from contextlib import ExitStack

from ..contest import Contest, copying
from ..measure import interleave, sha256, tree_sha256, write_random, write_tree
from ..programs import open_echo, run_timed
from ..report import Goal, Row
from ..rig import AGENT, open_rig

_ALLOW = ("--allow", "exec", "--allow", "plugin:console-fs")


async def _output(contest):
    megabytes, log, seen = 5 if contest.quick else 100, contest.there / "log", contest.here / "seen"
    with log.open("wb") as file:
        for _ in range(megabytes):
            file.write(base64.encodebytes(os.urandom(750_000))[:1_000_000])
    digest = sha256(log)

    async def trial(line):
        with seen.open("wb") as file:
            seconds = await run_timed(line, stdout=file)
        assert sha256(seen) == digest, "the output differs"
        return seconds

    ours = [*contest.cheetah(), "exec", "--on", AGENT, "--", "cat", log]
    theirs = ["ssh", *contest.ssh_options(), "peer", shlex.join(["cat", str(log)])]
    yield await contest.row(f"{megabytes} MB of output, recorded", trial, ours, "ssh", theirs, 1.5)


async def _large_file(contest):
    mebibytes = 10 if contest.quick else 200
    original, remote, back = contest.here / "original", contest.there / "file", contest.here / "back"
    digest = write_random(original, mebibytes)
    far = ("--server", contest.relay(contest.deployment.login.url, 0.1), "--root", contest.there, *_ALLOW)
    contest.deployment.start_agent("far", *far)
    for where, agent, caller_s, peer_s, at_most in (
        ("", AGENT, 0, 0, 1.1),
        (", caller 100 ms away", AGENT, 0.1, 0.1, None),
        (", agent 100 ms away", "far", 0, 0.1, None),
    ):
        cp, scp = [*contest.cheetah(caller_s), "cp"], ["scp", *contest.ssh_options(peer_s)]
        for way, copy, ours, theirs in (
            ("to", remote, [original, f"{agent}:{remote}"], [original, f"peer:{remote}"]),
            ("from", back, [f"{agent}:{remote}", back], [f"peer:{remote}", back]),
        ):
            work, trial = f"A {mebibytes} MiB file {way} an agent{where}", copying(copy, sha256, digest)
            yield await contest.row(work, trial, cp + ours, "scp", scp + theirs, at_most)


async def _small_files(contest):
    files = 100 if contest.quick else 2000
    original, remote, back = contest.here / "tree", contest.there / "tree", contest.here / "tree-back"
    digest = write_tree(original, files)
    cp, shell = [*contest.cheetah(), "cp", "-a"], shlex.join(["ssh", *contest.ssh_options()])
    for way, copy, ours, theirs in (
        ("to", remote, [f"{original}/.", f"{AGENT}:{remote}"], [f"{original}/", f"peer:{remote}"]),
        ("from", back, [f"{AGENT}:{remote}/.", back], [f"peer:{remote}/", back]),
    ):
        for state, flags, at_most in (("", "-a --fsync", 0.6), (", unchanged", "-ac", 1.3)):
            work = f"{files:,} small files {way} an agent{state}"
            trial = copying(copy, tree_sha256, digest, afresh=not state)
            rsync = ["rsync", *flags.split(), "-e", shell, *theirs]
            yield await contest.row(work, trial, cp + ours, f"rsync {flags}", rsync, at_most)


async def _keystroke(contest):
    round_trip_s = 0.04
    with ExitStack() as stack:
        ours = [*contest.cheetah(round_trip_s), "exec", "-t", "--on", AGENT, "--", "cat"]
        theirs = ["ssh", *contest.ssh_options(round_trip_s), "-t", "peer", "cat"]
        trials = [
            line and stack.enter_context(open_echo(line)) for line in (ours, None if contest.note else theirs)
        ]
        samples = await interleave(*trials, rounds=1 if contest.quick else 10, each=10, warm_up=5)
    assert all(min(each) >= round_trip_s for each in samples if each), "an echo did not make the round trip"
    work = "A keystroke's echo, caller 40 ms away"
    yield Row(work, "ms", samples[0], "ssh -t", samples[1], Goal("at most", 1.1), contest.note)


async def run(options, folder):
    async with open_rig(folder, *_ALLOW) as rig:
        with ExitStack() as stack:
            contest = Contest(options, folder, rig.deployment, stack)
            for part in (_output, _large_file, _small_files, _keystroke):
                async for row in part(contest):
                    yield row
