"""Programs in a mount namespace of their own, where disks are small or read-only."""

import shlex
import subprocess

from .programs import require

_UNSHARE = ("unshare", "--map-root-user", "--mount")


def after_mounting(script):
    """What to put before a command line, to run it after the shell commands ``script``. It keeps its process id."""
    allowed = subprocess.run([*_UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"]).returncode == 0
    require(allowed, "util-linux, on a kernel that allows user namespaces")
    return (*_UNSHARE, "sh", "-ec", f'{script}\nexec "$@"', "sh")


def on_small_disk(folder, megabytes):
    """Others reach that disk under ``/proc/PID/root``."""
    folder.mkdir(parents=True, exist_ok=True)
    return after_mounting(f"mount -t tmpfs -o size={megabytes}m,mode=700 none {shlex.quote(str(folder))}")


def writing_only_in(folder):
    """Every other mount is read-only, /tmp and /var/tmp too. The program starts in ``/``."""
    folder.mkdir(parents=True, exist_ok=True)
    quoted = shlex.quote(str(folder))
    return after_mounting(
        f"""
        mounts=$(findmnt --raw --noheadings --output TARGET | grep -Ev '^/(proc|sys|dev)(/|$)')
        mount --bind {quoted} {quoted}
        for each in $mounts; do mount -o remount,bind,ro "$each" 2>/dev/null || true; done
        for each in / /tmp /var/tmp /usr/tmp "${{TMPDIR:-/tmp}}"; do [ ! -w "$each" ]; done
        cd /
        """
    )
