"""Where state is kept, and the POSIX calls that keep it private, whole and in one process's hands."""

import os
import tempfile
from io import FileIO
from pathlib import Path
from typing import BinaryIO

from ..protocol import ConfigError

_WRITEBACK_BYTES = 512 * 1024


def home() -> Path:
    """``CHEETAH_HOME``, or the platform's folder for user state. It may not exist yet."""
    if configured := os.environ.get("CHEETAH_HOME"):
        return Path(configured).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("cheetah")


def private_dir(path: Path) -> Path:
    """Make sure that ``path`` is a folder. Each one made, or found empty, is its owner's alone."""
    try:
        for folder in reversed([path, *path.parents]):
            if not folder.exists():
                folder.mkdir(mode=0o700, exist_ok=True)
            elif folder in (path, home()) and not any(folder.iterdir()):
                folder.chmod(0o700)
    except OSError as error:
        raise ConfigError(f"cannot keep state in {path}: {error.strerror}; set CHEETAH_HOME") from None
    return path


def sync_dir(path: Path) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def start_writeback(descriptor: int, offset: int, length: int) -> None:
    """Have the kernel begin to write a range out, so that the fsync at the end has little left to do."""
    if length >= _WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file atomically and durably, readable by its owner only."""
    with tempfile.NamedTemporaryFile(dir=private_dir(path.parent), delete=False) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)
    sync_dir(path.parent)


def open_lock(path: Path | str, *, wait: bool = False, shared: bool = False) -> BinaryIO:
    """Lock ``path`` until the result is closed or the process dies. Raises `BlockingIOError` if taken."""
    import fcntl  # Here, so that a caller can load this module where there is none.

    file = FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BaseException:
        file.close()
        raise
    return file
