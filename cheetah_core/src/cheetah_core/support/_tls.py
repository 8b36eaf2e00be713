"""TLS on trio, which left alone goes round the event loop for each record."""

import ssl
from contextlib import suppress
from typing import Any

_RECORD_BYTES = 16 * 1024


class EagerTls(ssl.SSLObject):
    """For a context's ``sslobject_class``. A read gives all the records that have arrived."""

    def read(self, len: int = 1024, buffer: Any = None) -> bytes:
        if buffer is not None:
            return super().read(len, buffer)
        records = [super().read(min(len, _RECORD_BYTES))]
        with suppress(ssl.SSLWantReadError):
            for _ in range(len // _RECORD_BYTES - 1):
                records.append(super().read(_RECORD_BYTES))
        return b"".join(records)
