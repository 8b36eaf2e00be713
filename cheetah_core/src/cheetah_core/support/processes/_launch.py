"""Starts a program already marked, and free of the state that the agent inherited or set for itself.

A mark set from outside could come after the program's first fork. A ``preexec_fn`` can do everything,
but makes Python copy the whole agent, which takes several times as long as the rest of a command. So
prlimit(1) stands in where it can: when no signal needs resetting, and the kernel is sure to take the
file, since prlimit would turn a refusal into an exit code.
"""

import errno
import fcntl
import os
import re
import resource
import shutil
import signal
import stat
import struct
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any

from . import _own
from ._ending import Mark, be_ready

_RLIMIT_LOCKS = 10
_OPTIONS = {_RLIMIT_LOCKS: "--locks", resource.RLIMIT_NOFILE: "--nofile"}
# As a mask. Popen restores the other two.
_RESET = sum(1 << number - 1 for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ})
_MASKS = re.compile(rb"\nSig(?:Blk|Ign):\t(\w+)")
_SETTLED_S = 60  # A newer file may still be open for writing, and the kernel would refuse it.
_ELF_64 = b"\x7fELF\x02\x01"
_HEADER, _SEGMENT = struct.Struct("<16xHH12xQ14xHH6x"), struct.Struct("<I4xQ16xQ16x")
_LOAD, _INTERPRETER, _PAGE = 1, 3, 4096


def launch(
    mark: Mark, argv: Sequence[str], cwd: str, env: Mapping[str, str], *, on_terminal: bool, **stdio: Any
) -> subprocess.Popen[bytes]:
    """Blocks, and raises `OSError`."""
    be_ready()
    limits = dict(_own.original_limits)
    if resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY:
        limits[_RLIMIT_LOCKS] = mark.number
    ignored, blocked = _signals()
    prepare = None
    if _loads_like_prlimit(argv[0], cwd, env) and not (ignored or blocked or on_terminal):
        argv = [_prlimit(), *(f"{_OPTIONS[kind]}={soft}:" for kind, soft in limits.items()), "--", *argv]
    else:
        prepare = partial(_prepare, limits, ignored, on_terminal=on_terminal)
    return subprocess.Popen(
        argv,
        bufsize=0,
        cwd=cwd,
        env={**env, mark.variable: mark.id},
        start_new_session=True,
        preexec_fn=prepare,
        **stdio,
    )


def _signals() -> tuple[list[int], bool]:
    """Those that are ignored, and whether this thread blocks any. Asking about each takes ten times as long."""
    with open("/proc/thread-self/status", "rb", buffering=0) as file:
        blocked, ignored = (int(mask, 16) for mask in _MASKS.findall(file.readall()))
    ignored &= _RESET
    return [number for number in range(1, ignored.bit_length() + 1) if ignored >> number - 1 & 1], bool(
        blocked
    )


def _prepare(limits: Mapping[int, int], ignored: Sequence[int], *, on_terminal: bool) -> None:
    """Only system calls that take no lock, which keeps this safe after forking a process with threads."""
    for kind, soft in limits.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (soft, hard))
    for number in ignored:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if on_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)


@cache
def _prlimit() -> str:
    return shutil.which("prlimit", path=os.defpath) or ""


@cache
def _native() -> tuple[int, bytes | None] | None:
    return _needs(_prlimit())


def _loads_like_prlimit(program: str, cwd: str, env: Mapping[str, str]) -> bool:
    """Whether it needs no more than prlimit does, whose own start will prove that much."""
    for folder in [""] if "/" in program else env.get("PATH", os.defpath).split(os.pathsep):
        path = os.path.join(cwd, folder, program)
        if os.access(path, os.X_OK) and stat.S_ISREG((status := os.stat(path)).st_mode):
            settled = abs(time.time() - status.st_mtime) > _SETTLED_S
            needs = _known_needs(path, status.st_ino, status.st_ctime_ns) if settled else _needs(path)
            return settled and (native := _native()) is not None and needs in (native, (native[0], None))
    return False


@lru_cache(maxsize=256)
def _known_needs(path: str, *_version: int) -> tuple[int, bytes | None] | None:
    return _needs(path)


def _needs(path: str) -> tuple[int, bytes | None] | None:
    """The architecture and the loader of a sound 64-bit ELF program, and None for any other file."""
    with suppress(FileNotFoundError, PermissionError, struct.error), open(path, "rb", buffering=0) as file:
        head = file.read(_PAGE)
        kind, machine, start, size, count = _HEADER.unpack_from(head)
        if not (head.startswith(_ELF_64) and kind in (2, 3) and size == _SEGMENT.size and count):
            return None
        if start + size * count > len(head):
            return None
        loader, end = None, os.fstat(file.fileno()).st_size
        for use, offset, length in _SEGMENT.iter_unpack(head[start : start + size * count]):
            if use == _LOAD and length and offset + length > end + _PAGE:  # It would start, only to crash.
                raise OSError(errno.ENOEXEC, "the file is cut short", path)
            if use == _INTERPRETER and loader is None:
                loader = os.pread(file.fileno(), min(length, _PAGE), min(offset, end))
        return machine, loader
    return None
