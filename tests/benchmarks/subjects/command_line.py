"""Short commands through the command line, each started cold and timed until it exits.

ssh makes a new connection each time. An embedded run starts a server and an agent inside itself, in a home that has
been used before. The download is from a web server on loopback. Cheetah hashes and syncs it, and curl does neither.
"""

import sys
from contextlib import ExitStack

from support.deployment import CHEETAH, free_port, until

from ..contest import Contest, copying
from ..measure import sha256, write_random
from ..peers.common import LOOPBACK, daemon
from ..programs import run_timed
from ..rig import AGENT, open_rig


async def run(options, folder):
    allow = ("--allow", "exec", "--allow", "download_files", "--origin", f"http://{LOOPBACK}:*")
    async with open_rig(folder, *allow) as rig:
        with ExitStack() as stack:
            contest = Contest(options, folder, rig.deployment, stack)
            cheetah, ssh = contest.cheetah(), ["ssh", *contest.ssh_options(), "peer", "true"]
            embedded = [*cheetah[:-2], f"CHEETAH_HOME={folder / 'embedded'}", CHEETAH]
            for work, line, at_most in (
                ("cheetah exec --on AGENT -- true", [*cheetah, "exec", "--on", AGENT, "--", "true"], 1.0),
                ("cheetah exec -- true, embedded", [*embedded, "exec", "--", "true"], 3.5),
            ):
                yield await contest.row(work, run_timed, line, "a new ssh connection", ssh, at_most)

            mebibytes, port, copy = 10 if options.quick else 200, free_port(), contest.there / "file"
            (site := folder / "site").mkdir()
            trial = copying(copy, sha256, write_random(site / "file", mebibytes))
            web = [sys.executable, "-u", "-m", "http.server", "-b", LOOPBACK, "-d", site, str(port)]
            stack.enter_context(daemon(web, log := folder / "web.log"))
            until(lambda: "Serving" in log.read_text(), "the web server")
            url = f"http://{LOOPBACK}:{port}/file"
            ours = [
                *cheetah,
                "run",
                "download_files",
                "--on",
                AGENT,
                f"url={url}",
                f"suggested_dir={copy.parent}",
            ]
            curl = ["curl", "--noproxy", "*", "-fso", copy, url]
            yield await contest.row(f"download_files, {mebibytes} MiB", trial, ours, "curl", curl, 2.5)
