"""Files inside the roots that the machine's owner allows.

A path is resolved first, and judged by where it really leads. It is then opened one component at a
time, following no link, so a link swapped in after the judgement fails the open and leads nowhere.

Every method blocks: call it from a thread. Paths go in and come out as `path_to_text` writes them.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ..protocol import ActionError, PolicyDenied, path_from_text, path_to_text
from ..support import private_dir
from .parts import remove_leftovers
from .staging import StagedFile

_MAX_PATH = 4096
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
# O_PATH passes through a folder that may be entered but not listed.
_PASS_THROUGH = _FOLDER | getattr(os, "O_PATH", os.O_RDONLY)


def _as_prefix(path: str) -> str:
    return path.rstrip("/") + "/"


def _inside(path: str, folder: str) -> bool:
    return _as_prefix(path).startswith(_as_prefix(folder))


def _own_location(path: str | Path) -> str:
    """Where a name itself lives, even if it is a link."""
    folder, name = os.path.split(os.fspath(path).rstrip("/") or "/")
    if name in ("", ".", ".."):
        return os.path.realpath(path)
    return os.path.join(os.path.realpath(folder), name)


def _links_on_the_way(path: Path) -> set[str]:
    """Every link that opening ``path`` follows. Replacing one would change what ``path`` means."""
    links: set[str] = set()
    paths = [path.absolute()]
    for whole in paths:
        for link in map(_own_location, (whole, *whole.parents)):
            if link not in links and os.path.islink(link):
                links.add(link)
                paths.append(Path(link).parent / os.readlink(link))
    return links


class Files:
    """``policy.roots`` and ``policy.read_only_roots``. Refusals are `PolicyDenied`; faults are `OSError`."""

    def __init__(
        self,
        workdir: Path,
        roots: Iterable[Path] = (),
        read_only_roots: Iterable[Path] = (),
        protected: Iterable[Path] = (),
    ) -> None:
        self.workdir = workdir  # Where relative paths start.
        self._notes: Path | None = None
        writable = {os.path.realpath(workdir / root): True for root in roots}
        writable |= {os.path.realpath(workdir / root): False for root in read_only_roots}
        # The innermost root decides.
        self._roots = sorted(writable.items(), key=lambda root: -len(root[0]))
        self._root_prefixes = [(_as_prefix(root), is_writable) for root, is_writable in self._roots]
        self._protected = {
            place for path in protected for place in (os.path.realpath(path), *_links_on_the_way(path))
        }
        self._protected_prefixes = tuple(map(_as_prefix, self._protected))

    def track_staging(self, folder: Path) -> None:
        """Note unfinished files in ``folder``, and remove those that its last user left when it was killed."""
        self._notes = private_dir(folder)
        remove_leftovers(folder)

    def resolve(self, path: str | os.PathLike[str], *, write: bool = False, follow: bool = True) -> str:
        """The absolute path, free of links, that ``path`` leads to, if policy allows it there.

        With ``follow=False``, a link in the last place stands for itself.
        """
        text = os.fspath(path)
        if "\0" in text or len(text) > _MAX_PATH:
            raise ActionError("invalid_param", f"a path holds no NUL and at most {_MAX_PATH} characters")
        full = os.path.join(self.workdir, path_from_text(text))
        place: Callable[[str], str] = os.path.realpath if follow else _own_location
        real = place(full)
        # A denial shows the path as it was asked for: where a link leads is itself something to hide.
        self.check(real, write=write, asked=full)
        if real != place(real):  # At a loop of links, realpath gives up and leaves the rest unresolved.
            raise _outside(full)
        return path_to_text(real)

    def check(self, real: str, *, write: bool = False, asked: str | None = None) -> None:
        """Judge a path that is absolute, free of links and in the system's own form. It touches no disk."""
        shown, prefix = asked or real, real + "/"
        if prefix.startswith(self._protected_prefixes) or (
            real.startswith("/proc/") and _is_own_process(real)
        ):
            raise PolicyDenied(
                f"{path_to_text(shown)} is the agent's own state or configuration, "
                "which no setting opens to file actions",
                rule="protected",
            )
        for root, writable in self._root_prefixes:  # noqa: B007
            if prefix.startswith(root):
                break
        else:
            raise _outside(shown)
        if write and not writable:
            raise PolicyDenied(
                f"{path_to_text(shown)} is under policy.read_only_roots; "
                "list its folder in policy.roots to allow writing",
                rule="policy.read_only_roots",
            )

    def resolve_tree(self, path: str | os.PathLike[str]) -> str:
        """`resolve`, for removing or moving ``path`` with all that is in it. A link stands for itself.

        It refuses a root, and a folder that holds one or holds the agent's state.
        """
        shown = self.resolve(path, write=True, follow=False)
        real = path_from_text(shown)
        if any(_inside(place, real) for place in self._protected):
            raise PolicyDenied(f"{shown} holds the agent's own state or configuration", rule="protected")
        for root, is_writable in self._roots:
            if _inside(root, real):
                rule = "policy.roots" if is_writable else "policy.read_only_roots"
                raise PolicyDenied(f"{shown} is, or holds, one of {rule}", rule=rule)
        return shown

    @contextmanager
    def open_parent(
        self, path: str | os.PathLike[str], *, write: bool = False, follow: bool = True, create: bool = False
    ) -> Iterator[tuple[int, str]]:
        """A descriptor of the folder that holds ``path``, and its name there, for calls with ``dir_fd``.

        ``create`` makes missing folders, inside the roots only.
        """
        real = PurePosixPath(path_from_text(self.resolve(path, write=write, follow=follow)))
        descriptor = os.open("/", _PASS_THROUGH)
        try:
            for folder in reversed(real.parents[:-1]):
                try:
                    inner = os.open(folder.name, _PASS_THROUGH, dir_fd=descriptor)
                except FileNotFoundError:
                    if not create:
                        raise
                    self.resolve(path_to_text(folder), write=True)
                    with suppress(FileExistsError):
                        os.mkdir(folder.name, dir_fd=descriptor)
                    StagedFile.sync_folder(descriptor)
                    inner = os.open(folder.name, _PASS_THROUGH, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor, real.name or "."
        finally:
            os.close(descriptor)

    def open(self, path: str | os.PathLike[str], mode: str = "rb", **options: Any) -> IO[Any]:
        """As the built-in ``open``, for regular files only. Writing makes missing folders."""
        return open(os.fspath(path), mode, opener=self.open_descriptor, **options)

    def open_descriptor(self, path: str | os.PathLike[str], flags: int) -> int:
        """As ``os.open``, with the rules of `open`. The caller closes it."""
        create = bool(flags & os.O_CREAT)
        write = bool(flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC))
        with self.open_parent(path, write=write, create=create) as (folder, name):
            # Look first, since merely opening a device can act on it.
            with suppress(FileNotFoundError):
                require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False), path)
            descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
        try:
            require_regular(os.fstat(descriptor), path)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    @contextmanager
    def open_dir(self, path: str | os.PathLike[str]) -> Iterator[int]:
        """A descriptor of a folder, for ``os.scandir``."""
        with self.open_parent(path) as (folder, name):
            descriptor = os.open(name, os.O_RDONLY | _FOLDER, dir_fd=folder)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def stage(self, path: str | os.PathLike[str], *, follow: bool = True) -> StagedFile:
        """Begin a file that takes the place of ``path`` only when published. The caller closes it."""
        real = self.resolve(path, write=True, follow=follow)
        with self.open_parent(real, write=True, follow=follow, create=True) as (folder, name):
            if follow:
                with suppress(FileNotFoundError):
                    require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False), path)
            return StagedFile(folder, real, partial(self.resolve, write=True, follow=False), self._notes)

    def stage_in(self, folder: int, real: str, *, resumable: bool = False) -> StagedFile:
        """`stage`, for a path as `check` takes it whose folder is open already.

        What is written to a ``resumable`` one outlives this process, until it is published or discarded.
        """
        self.check(real, write=True)
        return StagedFile(folder, path_to_text(real), self._check_text, self._notes, resumable=resumable)

    def _check_text(self, path: str) -> None:
        self.check(path_from_text(path), write=True)


def _outside(path: str) -> PolicyDenied:
    return PolicyDenied(
        f"{path_to_text(path)} leads outside the allowed folders; add its folder to policy.roots in agent.toml, "
        "or start the agent with --root",
        rule="policy.roots",
    )


def require_regular(status: os.stat_result, path: str | os.PathLike[str]) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if stat.S_ISLNK(status.st_mode):  # Only a loop is still a link once resolved.
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), os.fspath(path))
    if not stat.S_ISREG(status.st_mode):
        raise ActionError("not_regular_file", f"{os.fspath(path)} is not a regular file")


def _is_own_process(real: str) -> bool:
    """The agent's memory and environment are its state too, under any of its threads' ids."""
    thread_id = real.split("/")[2]
    return thread_id.isdigit() and os.path.exists(f"/proc/self/task/{thread_id}")
