"""``list_dir`` and ``delete_file``."""

import errno
import os
import posixpath
import stat
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from cheetah_core import ActionContext, Files, PolicyDenied, StagedFile, action, path_from_text

from ._changes import path_lock
from ._errors import os_errors
from ._params import PathParams
from ._results import DeleteResult, Entry, ListResult

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}


class ListParams(PathParams):
    limit: int = Field(1000, ge=1, le=100_000, description="The most entries on one page.")
    cursor: str | None = Field(None, description="The next_cursor of the page before.")


class DeleteParams(PathParams):
    writes = True
    follows_links = False


@action(summary="List one folder, sorted by name.", read_only=True, target="flow_id", log_params=["path"])
def list_dir(ctx: ActionContext, params: ListParams) -> ListResult:
    path = ctx.files.resolve(params.path)
    codes = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_directory"}
    with os_errors(path, "list_error", codes), ctx.files.open_dir(path) as folder:
        names, more = ctx.state.page(folder, params.cursor or "", params.limit)
        entries = [Entry(name=name, **_inspect(folder, path_from_text(name))) for name in names]
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
    return ListResult(
        path=path,
        mode=f"{mode:04o}",
        count=len(entries),
        entries=entries,
        has_more=more,
        next_cursor=entries[-1].name if more else None,
    )


def _inspect(folder: int, name: str) -> dict[str, Any]:
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        modified = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="milliseconds")
    except (OSError, ValueError, OverflowError):
        return {"type": "other", "size": 0, "modified": ""}
    return {
        "type": _TYPES.get(stat.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "modified": modified.replace("+00:00", "Z"),
    }


@action(summary="Delete one file, link or empty folder.", target="flow_id", log_params=["path"])
def delete_file(ctx: ActionContext, params: DeleteParams) -> DeleteResult:
    path = ctx.files.resolve(params.path, write=True, follow=False)
    codes = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_found", errno.ENOTEMPTY: "not_empty"}
    with (
        path_lock(path),
        os_errors(path, "delete_error", codes),
        ctx.files.open_parent(path, write=True, follow=False) as (folder, name),
    ):
        if stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            _spare_roots(ctx.files, path)
            os.rmdir(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
        StagedFile.sync_folder(folder)
    return DeleteResult(path=path, deleted=True)


def _spare_roots(files: Files, folder: str) -> None:
    try:
        files.resolve(posixpath.dirname(folder), write=True)
    except PolicyDenied:
        raise PolicyDenied(f"{folder} is itself one of policy.roots", rule="policy.roots") from None
