"""``list_dir``, ``make_dir`` and ``delete_file``."""

import errno
import os
import posixpath
import stat
from contextlib import closing
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from cheetah_core import ActionContext, Files, PolicyDenied, StagedFile, action, path_from_text

from ._changes import path_lock
from ._errors import os_errors
from ._globs import Glob, checked_glob
from ._params import MODE, ChosenMode, PathParams, mode_bits
from ._results import DeleteResult, Entry, ListResult, MakeDirResult
from ._stat import outline


class ListParams(PathParams):
    glob: Annotated[str, Field(max_length=4096), AfterValidator(checked_glob)] | None = Field(
        None, description="Only what matches, relative to path, as in **/*.log."
    )
    limit: int = Field(1000, ge=1, le=100_000, description="The most entries on one page.")
    cursor: str | None = Field(None, description="The next_cursor of the page before.")


class MakeDirParams(PathParams):
    writes = True

    mode: ChosenMode | None = Field(None, description=MODE)


class DeleteParams(PathParams):
    writes = True
    follows_links = False


@action(
    summary="List a folder, or what matches a glob in it, sorted by name.",
    read_only=True,
    target="flow_id",
    log_params=["path"],
)
def list_dir(ctx: ActionContext, params: ListParams) -> ListResult:
    path = ctx.files.resolve(params.path)
    codes = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_directory"}
    with os_errors(path, "list_error", codes), ctx.files.open_dir(path) as folder:
        if params.glob is None:
            names, more = ctx.state.page(folder, params.cursor or "", params.limit)
            entries, skipped = (
                [Entry(name=name, **_inspect(folder, path_from_text(name))) for name in names],
                [],
            )
        else:
            glob = Glob(params.glob, ctx.files, path, lambda: ctx.cancelled)
            entries, more = _page_of_matches(glob, folder, params)
            skipped = glob.skipped
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
    return ListResult(
        path=path,
        mode=f"{mode:04o}",
        count=len(entries),
        entries=entries,
        has_more=more,
        next_cursor=entries[-1].name if more else None,
        skipped=skipped or None,
    )


def _page_of_matches(glob: Glob, top: int, params: ListParams) -> tuple[list[Entry], bool]:
    entries: list[Entry] = []
    with closing(glob.walk(top, params.cursor or "")) as matches:
        for path, folder, name in matches:
            if len(entries) == params.limit:
                return entries, True
            entries.append(Entry(name=path, **_inspect(folder, name)))
    return entries, False


def _inspect(folder: int, name: str) -> dict[str, Any]:
    try:
        return outline(os.stat(name, dir_fd=folder, follow_symlinks=False))
    except OSError:
        return {"type": "other", "size": 0, "modified": ""}


@action(
    summary="Make a folder and its parents, unless it is there.",
    target="flow_id",
    log_params=["path"],
    traits={"covered_by": ["write_file", "receive_file"], "gist": ["path"]},
)
def make_dir(ctx: ActionContext, params: MakeDirParams) -> MakeDirResult:
    path, mode = ctx.files.resolve(params.path, write=True), mode_bits(params.mode)
    with (
        path_lock(path),
        os_errors(path, "write_error", {errno.ENOTDIR: "not_directory", errno.EEXIST: "not_directory"}),
        ctx.files.open_parent(path, write=True, create=True) as (folder, name),
    ):
        try:
            os.mkdir(name, 0o777 if mode is None else 0o700, dir_fd=folder)
        except FileExistsError:
            if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                raise
            return MakeDirResult(path=path, created=False)
        if mode is not None:
            with ctx.files.open_dir(path) as made:
                os.fchmod(made, mode | os.fstat(made).st_mode & stat.S_ISGID)  # Its parent passed that on.
        StagedFile.sync_folder(folder)
    return MakeDirResult(path=path, created=True)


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
