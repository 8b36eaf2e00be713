"""What every change to a path has: its turn, and its payload."""

import threading

from cheetah_core import Payload, StagedFile

_LOCKS = [threading.Lock() for _ in range(64)]


def path_lock(path: str) -> threading.Lock:
    """Changes to one path take turns, so that no other command gets between if_sha256 and its write."""
    return _LOCKS[hash(path) % len(_LOCKS)]


def published(staged: StagedFile) -> Payload:
    payload = {"path": staged.path, "size": staged.size, "sha256": staged.sha256}
    return {**payload, "in_place": True} if staged.in_place else payload
