"""Command lines, timed as a person at a shell would find them."""

import asyncio
import os
import select
import subprocess
import tempfile
import termios
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

from support.deployment import CHEETAH, PATIENCE_S, until

from cheetah_core import Credential

from .measure import timed


def cheetah_at(deployment, url=None):
    """What to put before a subcommand, to run it as the admin. ``url`` is another way to the server."""
    login = deployment.login
    home = deployment.folder / f"caller-{urlsplit(url or login.url).port}"
    home.mkdir(mode=0o700, exist_ok=True)
    Credential(url or login.url, login.token).save(home / "login.json")
    return ["env", "-u", "CHEETAH_URL", "-u", "CHEETAH_TOKEN", f"CHEETAH_HOME={home}", CHEETAH]


def remove(path):
    """A folder is only set aside: ext4 without a journal is slow to make files just after many were deleted."""
    if path.is_dir():
        path.rename(tempfile.mkdtemp(dir=path.parent))
    path.unlink(missing_ok=True)


async def run_timed(argv, *, stdout=subprocess.DEVNULL, meanwhile=None):
    """The seconds from its start to its exit. ``meanwhile`` is called with its id, over and over."""

    async def run():
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE
        )
        ended = asyncio.ensure_future(process.communicate())
        while meanwhile and not ended.done():
            await meanwhile(process.pid)
        _, errors = await ended
        assert process.returncode == 0, errors.decode(errors="replace")

    os.sync()  # What was written before is not this program's to wait for.
    return (await timed(run()))[0]


@contextmanager
def open_echo(argv):
    """Run a remote ``cat`` on a terminal. Yields a trial that types one key and waits to see it."""
    near, far = os.openpty()
    termios.tcsetwinsize(far, (24, 80))

    async def type_key():
        await asyncio.sleep(0.05)
        started = time.perf_counter()
        os.write(near, b"%")
        shown = b""
        while b"%" not in shown:
            assert select.select([near], [], [], PATIENCE_S)[0], f"no echo after {shown}"
            shown += os.read(near, 4096)
        return time.perf_counter() - started

    def is_raw():
        assert process.poll() is None, select.select([near], [], [], 0)[0] and os.read(near, 4096)
        return not termios.tcgetattr(far)[3] & termios.ECHO

    with subprocess.Popen(["setsid", "--ctty", *argv], stdin=far, stdout=far, stderr=far) as process:
        try:
            until(is_raw, "the local echo to be turned off")
            yield type_key
            os.write(near, b"\r\x04")
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
            os.close(near)
            os.close(far)
