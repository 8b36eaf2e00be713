"""What callers give to a copy and get back. Paths follow scp's conventions."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cheetah_core.protocol import CheetahError, Outcome

LocalPaths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
# Called with a file's name, how far its copy has come, and its size.
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class CopyProgress:
    """Of the files that have to move."""

    files: int  # Moved so far.
    total_files: int  # To move in all.
    bytes: int  # Moved so far.
    total_bytes: int  # To move in all.


@dataclass(frozen=True, kw_only=True)
class CopyOptions:
    """How to copy, and whom to tell how it goes."""

    archive: bool = False  # Keep times, and links as links.
    follow_links: bool = False  # Copy what each link leads to, even outside the copied folder.
    delete: bool = False  # Remove from the destination's folders what the source's lack.
    exclude: Sequence[str] = ()  # Patterns to neither copy nor delete.
    dry_run: bool = False  # Only find the changes.
    on_accepted: Callable[[Outcome], object] | None = (
        None  # The server has the command, and may be holding it.
    )
    on_totals: Callable[[CopyProgress], object] | None = None  # Called as the copy goes on.


@dataclass
class Transfer:
    """What was copied: the destination's ``path``, and each file's ``path``, ``size`` and ``sha256``.

    ``files`` includes those that matched already. ``changes`` has names inside ``path``, under ``created``,
    ``updated``, ``adjusted`` (only a mode or a time) and ``deleted``. ``moved_bytes`` is the content that travelled.
    """

    path: str = ""
    files: list[dict[str, Any]] = field(default_factory=list)
    changes: dict[str, list[str]] = field(default_factory=dict)
    moved_bytes: int = 0

    @property
    def size(self) -> int:
        return sum(file["size"] for file in self.files)


class TransferError(CheetahError):
    """Part of a folder was not copied. ``failures`` says why, and ``transfer`` has what was."""

    def __init__(self, failures: list[CheetahError], transfer: Transfer) -> None:
        more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        super().__init__("transfer_incomplete", f"{failures[0]}{more}")
        self.failures = failures
        self.transfer = transfer
