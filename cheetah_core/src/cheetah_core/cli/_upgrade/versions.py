"""The versions of one installation, and the link that chooses among them.

    PREFIX/bin/cheetah                  what services run: a link to one version's script
    PREFIX/lib/cheetah-versions/N/      an environment, with its `wheels` and a link to the `previous` one
    PREFIX/lib/cheetah-versions/0/      only the script that PREFIX had at first, which runs PREFIX itself

A version never changes once the link leads to it, and one rename switches the link. So whenever this is killed,
the next start finds a whole version.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...protocol import CheetahError, ConfigError
from ...support import open_lock, sync_dir

_FOLDER = "cheetah-versions"
SCRIPT = "bin/cheetah"


class Versions:
    """Of the installation that this process runs from."""

    def __init__(self) -> None:
        own = Path(sys.prefix).resolve()
        self.prefix = own.parents[2] if own.parent.name == _FOLDER else own
        self.link = self.prefix / SCRIPT
        self._folder = self.prefix / "lib" / _FOLDER
        self._first = self._folder / "0"
        if sys.prefix == sys.base_prefix or not self.link.exists():
            raise ConfigError(f"{self.prefix} is not a virtual environment with Cheetah in it")

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not all(os.access(self.prefix / name, os.W_OK) for name in ("bin", "lib")):
            raise ConfigError(f"this account cannot write in {self.prefix}; upgrade as its owner")
        self._folder.mkdir(exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(open_lock(self._folder / "lock"))
            except BlockingIOError:
                raise CheetahError("upgrade_failed", f"{self.prefix} is being upgraded already") from None
            yield

    @property
    def current(self) -> Path:
        version = self.link.resolve().parents[1]
        return version if version.parent == self._folder else self._first

    @property
    def previous(self) -> Path | None:
        pointer = self.current / "previous"
        return pointer.resolve() if pointer.exists() else None

    def environment(self, version: Path) -> Path:
        return self.prefix if version.name == self._first.name else version

    def add(self) -> Path:
        """A folder for the next version."""
        if self.link.resolve().parents[2] != self._folder:
            (self._first / SCRIPT).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.link, self._first / SCRIPT)
        version = self._folder / str(max((int(each.name) for each in self._all()), default=0) + 1)
        version.mkdir()
        (version / "previous").symlink_to(f"../{self.current.name}")
        return version

    def switch(self, version: Path) -> None:
        # Installers do not wait for the disk, and after a power cut the link must not lead to empty files.
        subprocess.run(["sync", "-f", version], check=True)
        ready = self.link.with_name(".cheetah.next")
        ready.unlink(missing_ok=True)
        ready.symlink_to(version / SCRIPT)
        ready.replace(self.link)
        sync_dir(self.link.parent)

    def unneeded(self, in_use: list[str]) -> list[Path]:
        """All but the current one, the one before, and those named in the command lines ``in_use``."""
        kept = (self.current, self.previous)
        return [
            version
            for version in self._all()
            if version not in kept and not any(f"{version}/" in line for line in in_use)
        ]

    def _all(self) -> list[Path]:
        return [each for each in self._folder.iterdir() if each.name.isdecimal()]
