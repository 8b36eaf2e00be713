"""Whether a peer can run, and the processes that it needs."""

import importlib.util
import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil
from support.deployment import until

LOOPBACK = "127.0.0.1"


def why_absent(options, peer, needs):
    """Why a peer will not run, or "". ``needs`` maps each install command to whether it has been done."""
    if not options.peers:
        return "Peers were left out by --no-peers."
    missing = [command for command, done in needs.items() if not done]
    return f"{peer} is missing: {' && '.join(missing)}" if missing else ""


def importable(module):
    return importlib.util.find_spec(module) is not None


@contextmanager
def daemon(argv, log, **streams):
    """A process that is killed on exit, with its descendants."""
    with log.open("ab") as file:
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **streams}
        process = subprocess.Popen(argv, start_new_session=True, **streams)
    with process:
        try:
            yield process
        except Exception as error:
            error.add_note(f"{log} ends: {log.read_text(errors='replace')[-1000:]}")
            raise
        finally:
            if process.poll() is None:
                descendants = psutil.Process(process.pid).children(recursive=True)
                os.killpg(process.pid, signal.SIGKILL)
                for descendant in descendants:  # Some have left the group.
                    with suppress(psutil.NoSuchProcess):
                        descendant.kill()


def until_listening(process, port):
    def accepts():
        assert process.poll() is None, f"{process.args[0]} exited with status {process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    until(accepts, f"port {port}")
