"""The worker process: answers requests, one at a time, until its parent goes away."""

import fcntl
import json
import os
import resource
import signal
import socket
from functools import lru_cache

from ._compile import compile_definition
from ._extract import extract
from ._results import Fault, Result, compact, failure
from ._rules import Program
from ._wire import LOAD, REPLY_HEADER, REQUEST_HEADER

# Misnested formatting tags make the HTML parser clone elements, so a small page can ask for any amount.
_MAX_MEMORY_BYTES = 2 * 1024**3


def main(channel_fd: int, lifeline_fd: int) -> None:
    _end_with_parent(lifeline_fd)
    _limit_memory()
    channel = socket.socket(fileno=channel_fd)
    channel.setblocking(True)
    requests = channel.makefile("rb")
    program: Program | None = None
    try:
        while header := requests.read(REQUEST_HEADER.size):
            kind, *sizes = REQUEST_HEADER.unpack(header)
            first, second = map(requests.read, sizes)
            reply: Result | None = None
            try:
                if kind == LOAD:
                    program = _load(first, second)
                else:
                    assert program is not None
                    reply = extract(program, second, first.decode() or None)
            except Fault as fault:
                reply = failure(fault)
            except Exception as error:
                reply = failure(Fault("worker_failed", f"the parser failed with {error!r}"))
            body = compact(reply)
            channel.sendall(REPLY_HEADER.pack(len(body)) + body)
    except ConnectionError:
        return


@lru_cache(maxsize=64)
def _load(definition: bytes, options: bytes) -> Program:
    return compile_definition(json.loads(definition), json.loads(options))


def _end_with_parent(lifeline_fd: int) -> None:
    """Have the kernel end this process when the parent's end of a silent pipe closes.

    A watching thread would wait for the GIL while a selector runs, and PR_SET_PDEATHSIG follows the
    short-lived thread from which trio starts processes. SIGIO's default action needs neither.
    """
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGIO])
    fcntl.fcntl(lifeline_fd, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline_fd, fcntl.F_SETFL, os.O_ASYNC)


def _limit_memory() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or soft > _MAX_MEMORY_BYTES:
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, hard))
