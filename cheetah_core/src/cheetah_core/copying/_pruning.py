"""``--delete``."""

import errno
import os
import stat
from collections.abc import Container

from ._excludes import Excludes
from ._format import MAX_LEVELS
from ._publishing import Publisher
from ._side import FAULTS, Side, join


class Pruning:
    """It spares what is excluded or closed by policy, follows no link and enters no mount."""

    def __init__(self, side: Side, publisher: Publisher, *, is_group: bool) -> None:
        self._side = side
        self._publisher = publisher
        self._is_group = is_group
        self._excludes = Excludes(side.rules.exclude)

    def prune(self, name: str, real: str, listed: Container[str] = ()) -> bool:
        """Remove from a folder all that is not ``listed``. Returns whether nothing had to be spared."""
        children = [(join(name, own), join(real, own)) for own in self._side.names_in(real)]
        removed = [self.remove(*child) for child in children if child[0] not in listed]
        return all(removed)

    def remove(self, name: str, real: str) -> bool:
        side = self._side
        side.meter.tick()
        inner = name.partition("/")[2] if self._is_group else name
        if inner and self._excludes.match(inner, is_folder=os.path.isdir(real)):
            return False
        try:
            is_folder = stat.S_ISDIR(side.status(real, write=True).st_mode)
            if not is_folder:
                self._unlink(real, is_folder=False)
            elif side.rules.dry_run or not self._remove_if_empty(real):
                if name.count("/") > 2 * MAX_LEVELS:
                    raise OSError(errno.ELOOP, "it is too many folders deep to delete")
                if not self.prune(name, real):
                    return False
                self._unlink(real, is_folder=True)
        except FAULTS as error:
            side.fail(name, real, error)
            return False
        side.report.note("deleted", name, is_folder=is_folder)
        return True

    def _remove_if_empty(self, real: str) -> bool:
        """A mount point of any kind answers that it is busy, and so is never entered."""
        try:
            self._unlink(real, is_folder=True)
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise OSError(errno.EBUSY, "it is a mount point, so nothing in it is deleted") from None
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True

    def _unlink(self, real: str, *, is_folder: bool) -> None:
        if not self._side.rules.dry_run:
            folder, own = self._side.locate(real, write=True)
            self._publisher.changing(folder)
            (os.rmdir if is_folder else os.unlink)(own, dir_fd=folder)
