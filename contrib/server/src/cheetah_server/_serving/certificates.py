"""Which certificate a handshake gets. Each handshake asks, so a renewal needs no timer and no restart."""

import logging
import os
import ssl
import time
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from cheetah_core.protocol import ConfigError

if TYPE_CHECKING:
    from .._access.authority import Authority


_RENEW_S = 24 * 3600

log = logging.getLogger("cheetah.server")


class Certificates(Protocol):
    def context(self, name: str | None) -> ssl.SSLContext:
        """For a client that asks for this name."""

    def reload(self) -> None:
        """Have the next handshake get a fresh one."""


def serving(certificates: Certificates) -> ssl.SSLContext:
    """A context for the port."""

    def choose(connection: Any, name: str | None, _: object) -> None:
        connection.context = certificates.context(name)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.sni_callback = choose
    return context


class Issued:
    """From the server's own authority."""

    def __init__(self, authority: "Authority", hosts: Collection[str]) -> None:
        self._authority = authority
        self._hosts = hosts
        self._contexts: dict[str | None, ssl.SSLContext] = {}
        self._since = time.time()

    def context(self, name: str | None) -> ssl.SSLContext:
        if abs(time.time() - self._since) > _RENEW_S:  # Backwards too, for a clock that was put right.
            self.reload()
        # One name that a browser's copy of the authority lacks would spoil a certificate for all the others.
        name = name if name in self._hosts else None
        if name not in self._contexts:
            pem = self._authority.issue([name] if name else self._hosts)
            with ExitStack() as stack:
                self._contexts[name] = _load(_as_file(stack, pem), _as_file(stack, pem))
        return self._contexts[name]

    def reload(self) -> None:
        self._contexts, self._since = {}, time.time()


class Given:
    """From the operator's files, as they were when they last made a pair. Raises `ConfigError` if they make none."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._paths = (certificate, key)
        self._tried = self._versions()
        try:
            self._context = _load(*self._paths)
        except OSError as error:
            raise ConfigError(self._fault(error)) from None

    def context(self, name: str | None) -> ssl.SSLContext:
        if self._versions() != self._tried:
            self.reload()
        return self._context

    def reload(self) -> None:
        self._tried = self._versions()
        try:
            self._context = _load(*self._paths)
        except OSError as error:
            log.warning("%s; still serving the one before", self._fault(error))
        else:
            log.info("loaded the certificate %s", self._paths[0])

    def _versions(self) -> list[tuple[int, int, int]]:
        try:
            return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in map(os.stat, self._paths)]
        except OSError:
            return []

    def _fault(self, error: OSError) -> str:
        return f"cannot use the certificate {self._paths[0]} with the key {self._paths[1]}: {error}"


def _load(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key, password="")
    return context


def _as_file(stack: ExitStack, data: bytes) -> Path:
    """The ssl module reads keys from files only. A pipe is one that needs no room on a disk."""
    reader, writer = os.pipe()
    stack.callback(os.close, reader)
    with open(writer, "wb") as pipe:
        pipe.write(data)
    return Path(f"/dev/fd/{reader}")
