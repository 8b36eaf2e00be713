"""``stat_path``, and what a listing says of each entry."""

import grp
import hashlib
import os
import pwd
import stat
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic import Field

from cheetah_core import ActionContext, action, path_to_text

from ._errors import os_errors
from ._params import PathParams
from ._results import StatResult

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_CHUNK_BYTES = 1024 * 1024


class StatParams(PathParams):
    follows_links = False

    sha256: bool = Field(False, description="Also give a file's digest.")


def outline(status: os.stat_result) -> dict[str, Any]:
    try:
        modified = datetime.fromtimestamp(status.st_mtime, UTC).isoformat(timespec="milliseconds")
    except (OSError, ValueError, OverflowError):
        modified = ""
    return {
        "type": _TYPES.get(stat.S_IFMT(status.st_mode), "other"),
        "size": status.st_size,
        "modified": modified.replace("+00:00", "Z"),
    }


def _name(look_up: Callable[[int], Sequence[Any]], number: int) -> str:
    try:
        return path_to_text(look_up(number)[0])
    except KeyError:
        return str(number)


@action(
    summary="Say whether a path exists, and what it is.",
    read_only=True,
    target="flow_id",
    timeout_s=3600,
    log_params=["path"],
    traits={"covered_by": ["list_dir", "read_file"], "gist": ["path"], "file": ["payload.sha256"]},
)
def stat_path(ctx: ActionContext, params: StatParams) -> StatResult:
    path = ctx.files.resolve(params.path, follow=False)
    with os_errors(path, "read_error"):
        try:
            with ctx.files.open_parent(path, follow=False) as (folder, name):
                status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                found = outline(status)
                if stat.S_ISLNK(status.st_mode):
                    found["target"] = path_to_text(os.readlink(name, dir_fd=folder))
            if params.sha256 and stat.S_ISREG(status.st_mode):
                found["sha256"] = _digest(ctx, path)
        except (FileNotFoundError, NotADirectoryError):
            return StatResult(path=path, exists=False)
    return StatResult(
        path=path,
        exists=True,
        mode=f"{stat.S_IMODE(status.st_mode):04o}",
        owner=_name(pwd.getpwuid, status.st_uid),
        group=_name(grp.getgrgid, status.st_gid),
        **found,
    )


def _digest(ctx: ActionContext, path: str) -> str | None:
    digest = hashlib.sha256()
    with ctx.files.open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            if ctx.cancelled:
                return None
            digest.update(chunk)
    return digest.hexdigest()
