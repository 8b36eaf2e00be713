"""The worker process: answers requests, one at a time, until its parent goes away."""

import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import time
from contextlib import suppress
from functools import lru_cache

from selectolax.lexbor import SelectolaxError

from ._compile import compile_definition
from ._extract import extract
from ._page import Page
from ._results import Fault, Result, compact, failure
from ._rules import Program
from ._wire import LOAD, REPLY_HEADER, REQUEST_HEADER

# Misnested formatting tags make the HTML parser clone elements, so a small page can ask for any amount.
_MAX_MEMORY_BYTES = 2 * 1024**3
_HEAVY_REQUEST_S = 0.05


def main() -> None:
    """Its input is the socket for requests and replies, and its output is the lifeline."""
    _end_with_parent(os.dup(1))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    _limit_memory()
    channel = socket.socket(fileno=0)
    requests = channel.makefile("rb")
    responder = _Responder()
    with suppress(ConnectionError):
        while header := requests.read(REQUEST_HEADER.size):
            started = time.monotonic()
            kind, *sizes = REQUEST_HEADER.unpack(header)
            reply = compact(responder.answer(kind, *map(requests.read, sizes)))
            channel.sendall(REPLY_HEADER.pack(len(reply)) + reply)
            responder.spent.clear()  # Only now, when nobody is waiting.
            if time.monotonic() - started > _HEAVY_REQUEST_S:
                _release_memory()


class _Responder:
    _program: Program

    def __init__(self) -> None:
        self.spent: list[Page] = []

    def answer(self, kind: bytes, first: bytes, second: bytes) -> Result | None:
        try:
            if kind == LOAD:
                self._program = _load(first, second)
                return None
            return extract(self._program, second, first.decode() or None, self.spent)
        except Fault as fault:
            return failure(fault)
        except (MemoryError, SelectolaxError):  # No HTML is ill-formed to the parser; it only runs out.
            self.spent.clear()
            return failure(Fault("worker_failed", "the page needs more memory than a parse may use"))
        except Exception as error:
            return failure(Fault("worker_failed", f"the parser failed with {error!r}"))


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


def _release_memory() -> None:
    """One small block near the top of glibc's heap would otherwise keep a huge page's memory resident."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
