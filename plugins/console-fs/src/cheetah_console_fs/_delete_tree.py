"""``delete_tree``, and the removal of a tree that follows no link and crosses no mount."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cheetah_core import ActionContext, StagedFile, action, path_to_text

from ._changes import path_lock
from ._errors import os_errors
from ._params import PathParams
from ._results import DeleteTreeResult

_CODES = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_found", errno.EBUSY: "is_mount"}


class DeleteTreeParams(PathParams):
    writes = True
    follows_links = False


@dataclass
class Removed:
    files: int = 0  # All that is not a folder.
    folders: int = 0


@action(
    summary="Delete a folder and all that is in it.",
    target="flow_id",
    timeout_s=3600,
    log_params=["path"],
    traits={"covered_by": ["delete_file"], "gist": ["path"]},
)
def delete_tree(ctx: ActionContext, params: DeleteTreeParams) -> DeleteTreeResult:
    path, removed, is_gone = ctx.files.resolve_tree(params.path), Removed(), False
    with (
        path_lock(path),
        os_errors(path, "delete_error", _CODES),
        ctx.files.open_parent(path, write=True, follow=False) as (folder, name),
    ):
        try:
            is_gone = remove_tree(folder, name, removed, stop=lambda: ctx.cancelled)
        except OSError as error:
            with os_errors(posixpath.join(posixpath.dirname(path), error.filename), "delete_error", _CODES):
                raise
        finally:
            ctx.keep(result := DeleteTreeResult(path=path, deleted=is_gone, **vars(removed)))
        StagedFile.sync_folder(folder)
    return result


def remove_tree(folder: int, name: str, removed: Removed, *, stop: Callable[[], bool] = bool) -> bool:
    """Remove ``name`` from an open folder, with all that is in it, and count that in ``removed``. It blocks.

    Returns False if ``stop()`` cut it short. An `OSError` names its entry, from ``name`` on; a mount is ``EBUSY``.
    The caller checks policy first, with `Files.resolve_tree`, and syncs the folder afterwards.
    """
    entered: list[tuple[int, str, Iterator[str]]] = []
    entry: str | None = name
    try:
        while not stop():
            if entry is None:
                emptied, entry, _ = entered.pop()
                os.close(emptied)
                os.rmdir(entry, dir_fd=entered[-1][0] if entered else folder)
                removed.folders += 1
            else:
                try:
                    if opened := _remove_or_open(entered[-1][0] if entered else folder, entry, removed):
                        entered.append(opened)
                except FileNotFoundError:
                    if not entered:  # Otherwise someone else has just removed it.
                        raise
            if not entered:
                return True
            entry = next(entered[-1][2], None)
        return False
    except OSError as error:
        where = posixpath.join(*(each for _, each, _ in entered), entry or "")
        raise OSError(error.errno, error.strerror, path_to_text(where)) from None
    finally:
        for descriptor, _, _ in entered:
            os.close(descriptor)


def _remove_or_open(folder: int, name: str, removed: Removed) -> tuple[int, str, Iterator[str]] | None:
    """Remove an entry, unless it is a folder with something in it. That is opened and listed."""
    if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        os.unlink(name, dir_fd=folder)
        removed.files += 1
        return None
    try:
        # For a mount the kernel says EBUSY, not ENOTEMPTY. Devices would not tell a bind mount from a folder.
        os.rmdir(name, dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
    else:
        removed.folders += 1
        return None
    inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
    try:
        return inner, name, iter(os.listdir(inner))
    except OSError:
        os.close(inner)
        raise
