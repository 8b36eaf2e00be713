"""This process's input, which stays unread until a program has shown that it wants some."""

import asyncio
import errno
import os
import select
import socket
import stat
import tempfile
import termios
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from cheetah_core.protocol import ConfigError, Refused
from cheetah_sdk import AsyncCommand, Record

_PEEK_BYTES = 64 * 1024
_READ_BYTES = 512 * 1024
_LOOK_AGAIN_S = 0.1


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except PermissionError:  # A file always is.
        await asyncio.sleep(0)
        return
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def _peek_pipe() -> bytes | None:
    import ctypes

    if not (tee := getattr(ctypes.CDLL(None), "tee", None)):
        return None
    copy, into = os.pipe()
    with open(copy, "rb") as file:
        with open(into, "wb"):
            size = tee(0, into, ctypes.c_size_t(_PEEK_BYTES), os.SPLICE_F_NONBLOCK)
        return file.read() if size >= 0 else None


class Stdin:
    """If it is ``shared``, each command that it is forwarded to gets all of it."""

    def __init__(self, *, shared: bool = False) -> None:
        try:
            self._status = os.fstat(0)
        except OSError:
            self._status = os.stat(os.devnull)
        self.is_terminal = os.isatty(0)
        self.is_file = stat.S_ISREG(self._status.st_mode)
        self._is_shared, self._is_stored = shared, False
        self._first: bytes | None = None
        self._first_is_unread = False
        self._kept: IO[bytes] | None = None
        self._size, self._has_ended = 0, False  # Of what has been read after the first.
        self._looking, self._reading = asyncio.Lock(), asyncio.Lock()
        is_nothing = os.path.samestat(self._status, os.stat(os.devnull)) or stat.S_ISDIR(self._status.st_mode)
        if is_nothing:
            self._first = b""
        elif not self.is_terminal and select.select([0], [], [], 0)[0]:
            self._look()

    @property
    def is_empty(self) -> bool:
        return self._first == b""

    @property
    def is_waiting(self) -> bool:
        """Whether there are bytes to be had now. If it is neither this nor empty, it is idle."""
        return bool(self._first)

    def all_of_it(self) -> Iterator[bytes]:
        """Read to its end. It blocks."""
        if not self._first_is_unread and self._first is not None:
            yield self._first
        self._first_is_unread = False
        while not self.is_empty and select.select([0], [], []) and (chunk := _read(_READ_BYTES)) != b"":
            if chunk:
                yield chunk

    def whole(self) -> Iterator[bytes] | None:
        """All of it, left unread, if that can be had: of a file, or of a short pipe whose writer has gone."""
        if self.is_file:
            self._is_stored = True
            return self._file_chunks(os.lseek(0, 0, os.SEEK_CUR))
        poll = select.poll()
        poll.register(0, select.POLLHUP)
        if self._first_is_unread and poll.poll(0) and self._look() and len(self._first or b"") < _PEEK_BYTES:
            return iter([self._first or b""])
        return None

    async def forward(self, command: AsyncCommand) -> None:
        """Raises `Refused` if the command cannot take input, and `ConfigError` if there is none to be had."""
        try:
            await self.until_waiting()
            if first := self._first:
                await command.write(first)
                if not await command.until_read(1):
                    return
                self._take_first()
                at = 0
                while chunk := await self._after(at):
                    await command.write(chunk)
                    at += len(chunk)
            await command.close_input()
        except Refused as error:
            if error.code != "command_ended":
                raise

    def settle(self, record: Record) -> None:
        """The record has the last word on whether the program read any."""
        if "stdin" in record.streams:
            os.lseek(0, 0, os.SEEK_END) if self._is_stored and self.is_file else self._take_first()

    async def until_waiting(self) -> bool:
        """Returns False if it turns out to be empty."""
        if self._first is None:
            async with self._looking:
                while self._first is None:
                    await self._until_readable()
                    self._look()
        return self.is_waiting

    def close(self) -> None:
        if self._kept:
            self._kept.close()

    def _file_chunks(self, at: int) -> Iterator[bytes]:
        while chunk := os.pread(0, _READ_BYTES, at):
            yield chunk
            at += len(chunk)

    def _look(self) -> bool:
        mode, peeked = self._status.st_mode, None
        with suppress(OSError):
            if self.is_file:
                peeked = os.pread(0, _PEEK_BYTES, os.lseek(0, 0, os.SEEK_CUR))
            elif stat.S_ISFIFO(mode):
                peeked = _peek_pipe()
            elif stat.S_ISSOCK(mode):
                with socket.socket(fileno=os.dup(0)) as copy:
                    peeked = copy.recv(_PEEK_BYTES, socket.MSG_PEEK)
        self._first_is_unread = peeked is not None
        self._first = _read(_PEEK_BYTES) if peeked is None else peeked
        return self._first_is_unread

    def _take_first(self) -> None:
        if self._first_is_unread:
            self._first_is_unread = False
            os.read(0, len(self._first or b""))

    async def _after(self, at: int) -> bytes:
        if at == self._size:
            async with self._reading:
                while at == self._size and not self._has_ended:
                    await self._until_readable()
                    if (chunk := _read(_READ_BYTES)) is not None:
                        self._keep(chunk)
                        return chunk
        return os.pread(self._kept.fileno(), _READ_BYTES, at) if self._kept else b""

    def _keep(self, chunk: bytes) -> None:
        if chunk and self._is_shared:
            try:
                self._kept = self._kept or tempfile.TemporaryFile()  # noqa: SIM115
                self._kept.write(chunk)
                self._kept.flush()
            except OSError as error:
                raise ConfigError(f"cannot keep stdin for the other agents: {error.strerror}") from None
        self._size, self._has_ended = self._size + len(chunk), not chunk

    async def _until_readable(self) -> None:
        await readable(0)
        while self.is_terminal and not _is_typed_at_us():
            await asyncio.sleep(_LOOK_AGAIN_S)
            await readable(0)


def _is_typed_at_us() -> bool:
    """Not if we are in the background, or if a pager or a password prompt has changed the terminal's modes."""
    with suppress(OSError):
        if os.tcgetpgrp(0) != os.getpgrp():
            return False
    with suppress(termios.error):
        return not ~termios.tcgetattr(0)[3] & (termios.ICANON | termios.ECHO)
    return True


def _read(most: int) -> bytes | None:
    try:
        return os.read(0, most)
    except BlockingIOError:  # Another reader was quicker.
        return None
    except OSError as error:
        if error.errno == errno.EBADF:  # It is open only for writing, as under nohup.
            return b""
        raise ConfigError(f"stdin: {error.strerror}") from None
