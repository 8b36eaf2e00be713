"""The deployment's keys. They live in the database, so that every node and every backup has them."""

import hmac
import os

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .._store import Connection, Row, settings

_NONCE_BYTES = 12


class Vault:
    """Keeps secret params out of query logs and replication streams while their command is unfinished."""

    def __init__(self, connection: Connection) -> None:
        self._cipher = AESGCM(settings.get_or_create(connection, "seal_key", lambda: os.urandom(32)))
        mac_key = settings.get_or_create(connection, "mac_key", lambda: os.urandom(32))
        self._mac = hmac.new(mac_key, digestmod="sha256")

    def seal(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, None)

    def unseal(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)

    def real_params(self, row: Row) -> bytes:
        """An unfinished command's, secrets and all."""
        return self.unseal(row["sealed"]) if row["sealed"] else bytes(row["params"])

    def stream_cipher(self, nonce: bytes) -> CipherContext:
        """For stored input, which may be too large to seal in one piece. It encrypts and decrypts alike."""
        return Cipher(algorithms.AES(self.mac(b"stored input")), modes.CTR(nonce)).encryptor()

    def mac(self, data: bytes) -> bytes:
        (mac := self._mac.copy()).update(data)
        return mac.digest()
