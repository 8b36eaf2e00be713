"""The check that ``restart_agent`` makes, in a process like the one that would take this one's place."""

import os
import sys
from contextlib import closing, suppress

import trio

from ..protocol import ActionError
from ..support.processes import Mark, original_environment, start
from ._starting import CHECK_LIMIT_S, Launch, why_not

_KEPT_BYTES = 1024 * 1024


def own_launch() -> Launch:
    """Call at the start, before an upgrade can have changed the script."""
    argv = sys.orig_argv
    # A script that names this interpreter was run by its own name, and its next version may name another.
    with suppress(OSError), open(sys.argv[0], "rb") as script:
        head = script.read(4096)
        if head.startswith(b"#!") and os.fsencode(argv[0]) in head and os.access(sys.argv[0], os.X_OK):
            argv = [os.path.join(os.curdir, sys.argv[0]), *sys.argv[1:]]
    try:
        return Launch(argv, original_environment(), os.getcwd())
    except FileNotFoundError:  # An agent whose settings give a workdir can do without.
        return Launch(argv, original_environment(), "/")


async def check_launch(launch: Launch) -> None:
    """Raises ``check_failed``."""
    try:
        why = why_not(*await _run_check(launch))
    except OSError as error:
        why = f"{error.filename or launch.argv[0]}: {error.strerror}"
    if why:
        raise ActionError("check_failed", f"the agent would not start again, so it keeps running: {why}")


async def _run_check(launch: Launch) -> tuple[int | None, bytes]:
    # Not a pipe, which a plugin's program could hold open, nor a temporary folder, which a service may lack.
    with open(os.memfd_create("check"), "rb") as output:
        child = await start(
            Mark("CHEETAH_CHECK_RUN", os.urandom(12).hex()),
            [*launch.argv, "--check"],
            cwd=launch.cwd,
            env=launch.env,
            stdout=output.fileno(),
            stderr=output.fileno(),
        )
        with closing(child):
            try:
                with trio.move_on_after(CHECK_LIMIT_S):
                    await child.wait()
                status = child.status
            finally:
                await child.end()
        output.seek(max(output.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
        return status, output.read()
