"""Chromium as a process: finding it, its switches and folders, starting and ending it.

Chromium exits when its debugging pipe closes, so it cannot outlive the agent, however that ends.
"""

import errno
import hashlib
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from cheetah_core import ActionError
from cheetah_core.protocol import encode
from cheetah_core.support import open_lock, private_dir
from cheetah_core.support.processes import Child, Mark, start

from ..._origins import NOWHERE
from ..._settings import Settings

# The first whose Page.navigate says that it met a download. The extension's manifest names the same.
MIN_VERSION = 140

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
# Chromium wants its pipes on descriptors 3 and 4.
_SHIM = ("/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
_UNWANTED_FEATURES = (
    "AimEnabled",
    "AimServerEligibilityEnabled",
    "AutofillServerCommunication",
    "BackForwardCache",
    "DeferRendererTasksAfterInput",  # It would hold the page script's look at a click or a key until the next frame.
    "HttpsUpgrades",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PreconnectToSearch",
    "Prerender2",
    "Translate",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
)
_FLAGS = (
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--password-store=basic",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-search-engine-choice-screen",
    "--disable-hang-monitor",
    "--disable-breakpad",
    "--hide-crash-restore-bubble",
    # Covered tabs work and draw as the front one does.
    "--enable-features=CDPScreenshotNewSurface",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    # No traffic but the pages' own.
    "--disable-background-networking",
    "--disable-client-side-phishing-detection",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-field-trial-config",
    "--disable-sync",
    "--no-pings",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
    f"--component-updater=url-source=https://{NOWHERE}/",
    f"--gaia-url=https://{NOWHERE}/",
    f"--gcm-checkin-url=https://{NOWHERE}/",
    # No way around the gate.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)
# No switch keeps it from downloading a dictionary once something is typed.
_PREFERENCES = {
    "browser": {"enable_spellchecking": False},
    "spellcheck": {"dictionaries": [], "dictionary": ""},
}
_HEADLESS_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--mute-audio",
    # Or else it claims to have no mouse, and pages leave out what opens on hover.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
)


def find_chromium(settings: Settings) -> str:
    """Raises ``browser_not_found``."""
    names = [os.path.expanduser(settings.executable)] if settings.executable else _PROGRAMS
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    missing = f"{settings.executable} is not a program" if settings.executable else "Chromium is not on PATH"
    raise ActionError(
        "browser_not_found",
        f"{missing}; install Chromium (on Debian: sudo apt-get install chromium), or give its path as "
        "`executable` under [plugins.browser-control] in agent.toml",
    )


def command_line(program: str, settings: Settings, profile: Path, gate_port: int) -> list[str]:
    return [
        program,
        *_FLAGS,
        f"--user-data-dir={profile}",
        f"--proxy-server=socks5://127.0.0.1:{gate_port}",
        f"--window-size={settings.width},{settings.height}",
        *(_HEADLESS_FLAGS if settings.headless else ()),
        # Chromium refuses to start as root with its sandbox on.
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *settings.args,
    ]


def _snap_name(program: str) -> str | None:
    """A snap's command is a link to ``snap``. Ubuntu's ``chromium-browser`` is a script that runs one."""
    path = Path(program)
    while path.is_symlink():
        if path.readlink().name == "snap":
            return path.name.partition(".")[0]
        path = path.parent / path.readlink()
    with suppress(OSError), path.open("rb") as file:
        if match := re.match(
            rb"#!.*^\s*exec /snap/bin/([\w-]+)", file.read(1 << 16), re.DOTALL | re.MULTILINE
        ):
            return match[1].decode()
    return None


def _remove_dead_socket(profile: Path) -> None:
    """A killed Chromium leaves a folder among the system's temporary files."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        path = (profile / "SingletonSocket").readlink()
        if probe.connect_ex(os.fspath(path)) == errno.ECONNREFUSED:  # The owner may have the profile open.
            for name in ("SingletonSocket", "SingletonCookie"):
                path.with_name(name).unlink(missing_ok=True)
            path.parent.rmdir()


@contextmanager
def open_folders(program: str, state_dir: Path, profile_name: str | None) -> Iterator[tuple[Path, Path]]:
    """The profile and a folder for downloads. What a killed agent left behind is removed first."""
    base, profiles = state_dir, state_dir / "profiles"
    if snap := _snap_name(program):  # It is shut out of hidden folders, and has a /tmp of its own.
        base = Path.home() / "snap" / snap / "common/cheetah"
        profiles = base / "profiles" / hashlib.sha256(bytes(state_dir)).hexdigest()[:16]
    runs = private_dir(base / "runs")
    with ExitStack() as stack:
        with open_lock(base / "runs.lock", wait=True):
            for old in runs.iterdir():
                with suppress(OSError), open_lock(old / "lock"):
                    _remove_dead_socket(old / "profile")
                    shutil.rmtree(old)
            run = Path(tempfile.mkdtemp(dir=runs))
            stack.enter_context(open_lock(run / "lock"))
        stack.callback(shutil.rmtree, run, ignore_errors=True)
        profile = private_dir(profiles / profile_name if profile_name else run / "profile")
        try:
            stack.enter_context(open_lock(profile / "cheetah.lock"))
        except BlockingIOError:
            raise ActionError("profile_in_use", f"another agent is using profile {profile_name!r}") from None
        if not (preferences := private_dir(profile / "Default") / "Preferences").exists():
            preferences.write_bytes(encode(_PREFERENCES))
        _remove_dead_socket(profile)
        stack.callback(_remove_dead_socket, profile)
        yield profile, private_dir(run / "downloads")


@dataclass(frozen=True)
class Process:
    """CDP is on its stdin and stdout."""

    child: Child
    stdin: trio.lowlevel.FdStream
    stdout: trio.lowlevel.FdStream
    stderr: trio.lowlevel.FdStream


@asynccontextmanager
async def open_process(arguments: list[str]) -> AsyncIterator[Process]:
    """On the way out, it and all that it started are killed."""
    child = await start(
        Mark("CHEETAH_BROWSER_RUN", os.urandom(12).hex()),
        [*_SHIM, *arguments],
        cwd=os.curdir,
        env={name: value for name, value in os.environ.items() if not name.startswith("CHEETAH_")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    with closing(child), ExitStack() as streams:
        try:
            pipes = filter(None, (child.stdin, child.stdout, child.stderr))
            copies = (closing(trio.lowlevel.FdStream(os.dup(pipe.fileno()))) for pipe in pipes)
            yield Process(child, *map(streams.enter_context, copies))
        finally:
            await child.end()
