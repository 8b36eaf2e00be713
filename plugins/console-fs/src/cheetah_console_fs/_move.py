"""``move_path``: one rename or, between file systems, a copy that is renamed and then a removal."""

import ctypes
import errno
import os
import stat
from contextlib import ExitStack, suppress

from pydantic import Field

from cheetah_core import ActionContext, ActionError, StagedFile, action

from ._changes import path_lock
from ._delete_tree import Removed, remove_tree
from ._errors import os_errors
from ._params import PathParams
from ._results import MoveResult

_SOURCE_CODES = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_found"}
_CODES = {
    errno.EEXIST: "exists",
    errno.ENOTEMPTY: "not_empty",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "not_directory",
    errno.EBUSY: "is_mount",
}
_RENAME_NOREPLACE = 1
_CHUNK_BYTES = 1024 * 1024

_Entry = tuple[int, str]  # An open folder, and a name in it.


class MoveParams(PathParams):
    writes = True
    follows_links = False

    to: str = Field(
        min_length=1,
        description="Its whole new path. Missing folders are made.",
        json_schema_extra={"x-syntax": "path"},
    )
    overwrite: bool = Field(False, description="Replace a file, link or empty folder that is there.")


@action(
    summary="Move or rename a file, link or folder.",
    target="flow_id",
    timeout_s=3600,
    log_params=["path", "to"],
    traits={"covered_by": ["write_file", "receive_file", "delete_file"]},
)
def move_path(ctx: ActionContext, params: MoveParams) -> MoveResult | None:
    path, to = ctx.files.resolve_tree(params.path), ctx.files.resolve_tree(params.to)
    if to.startswith(f"{path}/"):
        raise ActionError("move_error", f"{path} cannot be moved into itself")
    with ExitStack() as stack:
        for lock in sorted({path_lock(path), path_lock(to)}, key=id):
            stack.enter_context(lock)
        with os_errors(path, "move_error", _SOURCE_CODES):
            source = stack.enter_context(ctx.files.open_parent(path, write=True, follow=False))
            status = _status(source)
        if params.to.endswith(("/", "/.")) and not stat.S_ISDIR(status.st_mode):
            raise ActionError("move_error", f"{params.to} names a folder; give the new name too")
        with os_errors(to, "move_error", _CODES):
            place = stack.enter_context(ctx.files.open_parent(to, write=True, follow=False, create=True))
            try:
                _rename(source, place, overwrite=params.overwrite)
                is_atomic = True
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                if _is_same_entry(source, place):  # Removing the source would remove the copy.
                    raise ActionError("move_error", f"{path} and {to} are one place, mounted twice") from None
                if not _copy_over(ctx, source, place, overwrite=params.overwrite):
                    return None
                is_atomic = False
            StagedFile.sync_folder(place[0])
        with os_errors(f"it is now at {to}, but cannot all be removed from {path}", "move_error", _CODES):
            # A rename does nothing if the two are hard links to one file.
            if not is_atomic or (path != to and status.st_nlink > 1 and _is_still_there(source, status)):
                remove_tree(*source, Removed())
            StagedFile.sync_folder(source[0])
    return MoveResult(path=path, to=to, atomic=is_atomic)


def _status(entry: _Entry) -> os.stat_result:
    return os.stat(entry[1], dir_fd=entry[0], follow_symlinks=False)


def _is_still_there(entry: _Entry, status: os.stat_result) -> bool:
    with suppress(FileNotFoundError):
        return not stat.S_ISDIR(status.st_mode) and os.path.samestat(_status(entry), status)
    return False


def _is_same_entry(one: _Entry, other: _Entry) -> bool:
    return one[1] == other[1] and os.path.samestat(os.fstat(one[0]), os.fstat(other[0]))


def _require_free(place: _Entry) -> None:
    with suppress(FileNotFoundError):
        _status(place)
        raise FileExistsError(errno.EEXIST, "it exists; give overwrite to replace it")


def _rename(source: _Entry, place: _Entry, *, overwrite: bool) -> None:
    if not overwrite:
        _require_free(place)
        rename = ctypes.CDLL(None, use_errno=True).renameat2
        if rename(source[0], os.fsencode(source[1]), place[0], os.fsencode(place[1]), _RENAME_NOREPLACE) == 0:
            return
        # NFS has no such flag, so there the look that was just taken has to do.
        if (number := ctypes.get_errno()) != errno.EINVAL:
            raise OSError(number, os.strerror(number))
    os.rename(source[1], place[1], src_dir_fd=source[0], dst_dir_fd=place[0])


def _copy_over(ctx: ActionContext, source: _Entry, place: _Entry, *, overwrite: bool) -> bool:
    """It appears whole or not at all. Returns False if it was cancelled."""
    copy = place[0], f".cheetah-move-{ctx.command.id}"
    try:
        if is_whole := _copy(ctx, source, copy):
            _rename(copy, place, overwrite=overwrite)
        return is_whole
    finally:
        with suppress(OSError):
            remove_tree(*copy, Removed())


def _copy(ctx: ActionContext, source: _Entry, copy: _Entry) -> bool:
    status = _status(source)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source[1], dir_fd=source[0]), copy[1], dir_fd=copy[0])
        return not ctx.cancelled
    if not ((is_folder := stat.S_ISDIR(status.st_mode)) or stat.S_ISREG(status.st_mode)):
        raise ActionError("not_regular_file", "a FIFO, socket or device cannot move to another file system")
    with ExitStack() as stack:
        old = os.open(source[1], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=source[0])
        stack.callback(os.close, old)
        if is_folder:
            os.mkdir(copy[1], 0o700, dir_fd=copy[0])
        flags = os.O_RDONLY | os.O_DIRECTORY if is_folder else os.O_WRONLY | os.O_CREAT | os.O_EXCL
        new = os.open(copy[1], flags | os.O_NOFOLLOW, 0o600, dir_fd=copy[0])
        stack.callback(os.close, new)
        if is_folder:
            if not all(_copy(ctx, (old, name), (new, name)) for name in os.listdir(old)):
                return False
        else:
            while not ctx.cancelled and os.sendfile(new, old, None, _CHUNK_BYTES):
                pass
        _copy_attributes(old, new, status)
        os.fsync(new)
    return not ctx.cancelled


def _copy_attributes(old: int, new: int, status: os.stat_result) -> None:
    """As `mv` does: what the agent may not set, or the file system cannot hold, is left."""
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.fchown(new, status.st_uid, status.st_gid)
    except OSError:
        mode &= ~(stat.S_ISUID | stat.S_ISGID)
    with suppress(OSError):
        for name in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
    os.fchmod(new, mode)
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
