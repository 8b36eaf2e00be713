"""The codes that the file actions give to the operating system's errors."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from cheetah_core import ActionError

READ_CODES = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_found", errno.EISDIR: "is_directory"}


@contextmanager
def os_errors(path: str, otherwise: str, codes: Mapping[int, str] | None = None) -> Iterator[None]:
    """Give an `OSError` the action's own code for it."""
    try:
        yield
    except OSError as error:
        code = (codes or {}).get(error.errno or 0, otherwise)
        raise ActionError(code, f"{path}: {error.strerror or error}") from None
