"""Puts a process that is about to run programs in order, however it was started."""

import os
import resource
import signal
import sys
from typing import NoReturn

_OPEN_FILES = 65_536  # Each running program takes up to six.
_FROM_KERNEL = 0x80

original_limits: dict[int, int] = {}  # The soft limits that were raised, for programs to get back.
is_ours = False  # Whether the process is Cheetah's own, and not an application's that embeds an agent.


def prepare_process() -> None:
    """Call from a program's ``main``, before it has threads. It changes the whole process."""
    global is_ours
    is_ours = True
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # It was closed, and the next file opened would take its place.
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:  # The kernel would discard exit codes.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if os.getpid() == 1:
        _leave_an_init()
    for number in (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:  # As under nohup. A handler is not inherited.
            signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.umask(os.umask(0o077) or 0o022)  # Zero is what daemonizing leaves. Any other is the owner's choice.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, _OPEN_FILES)):
        original_limits.setdefault(resource.RLIMIT_NOFILE, soft)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _leave_an_init() -> None:
    """Carry on in a child. Reaping orphans in this process would steal its own children's exit codes."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if child := os.fork():
        _be_init(child)


def _be_init(child: int) -> NoReturn:
    while True:
        info = signal.sigwaitinfo(signal.valid_signals())
        if info.si_signo == signal.SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    status = os.waitstatus_to_exitcode(ended[1])
                    os._exit(status if status >= 0 else 128 - status)
        elif info.si_code != _FROM_KERNEL or info.si_signo == signal.SIGHUP:  # Ctrl-C reached both of us.
            os.kill(child, info.si_signo)
