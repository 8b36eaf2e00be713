"""The deployment's keys. They live in the database, so that every node and every backup has them."""

import hmac
import os
from collections.abc import Callable

import sqlalchemy as sa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ._store.engine import insert_new
from ._store.tables import settings

_NONCE_BYTES = 12


def setting(connection: sa.Connection, name: str, create: Callable[[], bytes]) -> bytes:
    """A stored value. If there is none, the first node to ask makes it."""
    query = sa.select(settings.c.value).where(settings.c.name == name)
    if connection.scalar(query) is None:
        insert_new(connection, settings, {"name": name, "value": create()})
    return bytes(connection.scalars(query).one())


class Vault:
    """Keeps secret params out of query logs and replication streams while their command is unfinished."""

    def __init__(self, connection: sa.Connection) -> None:
        self._cipher = AESGCM(setting(connection, "seal_key", lambda: os.urandom(32)))
        self._mac_key = setting(connection, "mac_key", lambda: os.urandom(32))

    def seal(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, None)

    def unseal(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)

    def mac(self, data: bytes) -> bytes:
        return hmac.digest(self._mac_key, data, "sha256")
