"""What every ``download_files`` action does alike: its params, the files' names, publishing and the payload.

Whoever suggests a name, it comes out as a single harmless path component. A file that fails spoils no other.
"""

import itertools
import posixpath
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Protocol, Self, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import Field, StringConstraints, model_validator

from ..protocol import ActionError, Model, Payload, PolicyDenied
from .omitting import Omittable

T = TypeVar("T")

Url = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16_384)]
_Name = Annotated[str, Field(max_length=4096)]
_Digest = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]

_MAX_URLS = 1000
_MAX_NAME_BYTES = 255
# Control characters, bidirectional overrides, surrogates, and the core's escapes for raw bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U0010fe80-\U0010feff]")
_EXTENSION = re.compile(r"(?<=.)(\.tar)?\.\w{1,10}$")
_SOUND_URL = re.compile(
    r"(https?://)(?:[^/?#\\]*@)?((?:[\w.-]+|\[[\da-f:.]+\])(?::\d*)?(?:[/?#].*)?)", re.I | re.S
)


@dataclass(frozen=True)
class Wanted:
    """One file of a batch, as the caller asked for it. ``url`` is empty if a page is to choose it."""

    index: int
    url: str
    filename: str | None
    sha256: str | None


class SaveFields(Model):
    """The params of any action that saves a download."""

    filename: _Name | None = Field(None, description="For one file. Only its last component is used.")
    suggested_dir: str | None = Field(
        None,
        description="Default: downloads, in the agent's workdir.",
        json_schema_extra={"x-syntax": "path"},
    )
    max_bytes: Annotated[int, Field(ge=0)] | None = Field(None, description="The limit for each file.")
    overwrite: bool = Field(False, description="Replace a file that filename or the URL names.")

    @property
    def folder(self) -> str:
        return self.suggested_dir or "downloads"


class _UrlFields(Model):
    url: Url | None = Field(None, description="An http or https URL. Give this or urls.")
    urls: Annotated[list[Url], Field(max_length=_MAX_URLS)] | None = Field(
        None, description="Several, in place of url."
    )
    filenames: list[_Name | None] | None = Field(None, description="One for each URL, or null.")
    sha256: _Digest | list[_Digest | None] | None = Field(None, description="One for each URL, or null.")


class DownloadFields(SaveFields, _UrlFields):
    def wanted(self) -> list[Wanted]:
        urls = self.urls or [self.url or ""]
        names = self.filenames if self.filename is None else [self.filename]
        digests = [self.sha256] if isinstance(self.sha256, str) else self.sha256
        for what, values in (("file name", names), ("sha256", digests)):
            if values is not None and len(values) != len(urls):
                raise ValueError(
                    f"give one {what} (or null) for each URL, in a list: {len(values)} for {len(urls)}"
                )
        return [
            Wanted(index, url, names[index] if names else None, digests[index] if digests else None)
            for index, url in enumerate(urls)
        ]

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.url is None and not self.urls:
            raise ActionError("missing_param", "download_files: 'url' or 'urls' is required")
        if self.url is not None and self.urls is not None:
            raise ValueError("give 'url' or 'urls', not both")
        if self.filename is not None and self.filenames is not None:
            raise ValueError("give 'filename' or 'filenames', not both")
        self.wanted()
        return self


class DownloadItem(Model):
    url: str = Field(description="Without any user name or password.")
    path: str | None = Field(description="Where the file was saved. Null if it was not.")
    size: int = Field(description="In bytes. 0 if it was not saved.")
    success: bool = Field(description="Whether it was saved.")
    sha256: Omittable[str] = Field(default=None, description="Of the saved file.")
    final_url: Omittable[str] = Field(default=None, description="Where the redirects led, if it was saved.")
    in_place: Omittable[bool] = Field(default=None, description="True if an older file was written over.")
    error: Omittable[str] = Field(default=None, description="Why it was not saved, for people.")
    error_code: Omittable[str] = Field(default=None, description="The same, for programs.")
    http_status: Omittable[int] = Field(default=None, description="With the code `http_error`.")


class DownloadResult(Model):
    items: Sequence[DownloadItem] = Field(description="One for each file, in the order asked.")
    dir: str = Field(description="The folder that they were saved in.")
    total: int = Field(description="How many were asked for.")
    succeeded: int = Field(description="How many were saved.")
    failed: int = Field(description="How many were not.")
    total_size: int = Field(description="Of those that were saved, in bytes.")
    partial: bool = Field(description="Some were saved, and some were not.")


async def deny_if_all_denied(sources: Iterable[T], check: Callable[[T], Awaitable[object]]) -> None:
    """For a guard, whose denial says that nothing started. The handler checks each file and hop again."""
    denials = []
    for source in sources:
        try:
            await check(source)
            return
        except PolicyDenied as denial:
            denials.append(denial)
        except ActionError as error:  # The handler reports it with its file.
            if error.code != "invalid_url":
                return
    if denials:
        raise denials[0]


def without_credentials(url: str) -> str:
    """``url`` as payloads and logs show it. The user name goes too, since it is often a token."""
    if sound := _SOUND_URL.fullmatch(url):
        return sound[1] + sound[2]
    # Nothing says where the password in a malformed URL ends.
    return re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL)


def safe_name(text: str | None) -> str:
    name = _UNSAFE.sub("_", re.split(r"[/\\]", text or "")[-1]).strip()
    return name if name.strip(".") else ""


def name_in_url(url: str) -> str:
    with suppress(ValueError):
        return safe_name(unquote(urlsplit(url).path.rpartition("/")[2].partition(";")[0]))
    return ""


def _numbered(name: str, number: int) -> str:
    extension = match[0] if (match := _EXTENSION.search(name)) else ""
    tail = (f" ({number})" if number else "") + extension
    stem = name.removesuffix(extension).encode()[: _MAX_NAME_BYTES - len(tail.encode())]
    return stem.decode(errors="ignore") + tail


def _asked(file: Wanted) -> str:
    return safe_name(file.filename) or name_in_url(file.url)


def _foreseen(file: Wanted) -> str:
    return _asked(file) or "download"


def choose_name(file: Wanted, served_as: str) -> str:
    """The caller's name, else the server's."""
    name = safe_name(file.filename) or safe_name(served_as)
    # Only the caller may ask for a hidden file, such as .bashrc, or one that a glob turns into an option.
    return name if name == _foreseen(file) else name.lstrip(".- ") or "download"


class _Staged(Protocol):
    """As much of a `StagedFile` as is needed here."""

    path: str
    size: int
    in_place: bool

    @property
    def sha256(self) -> str: ...

    def publish(self, *, name: str, overwrite: bool) -> str: ...


class Batch:
    """One command's files in ``folder``, no two of which get one name. Safe in threads.

    Names that the request foretells are dealt in its order, so they do not depend on who finishes first.
    """

    def __init__(self, wanted: list[Wanted], folder: str, *, overwrite: bool) -> None:
        self.wanted = wanted
        self.items: list[Payload] = [{} for _ in wanted]
        self._folder = folder
        self._overwrite = overwrite
        self._taken: set[str] = set()
        self._numbers: dict[str, Iterator[int]] = {}
        self._lock = threading.Lock()
        explicit_first = sorted(wanted, key=lambda file: not safe_name(file.filename))
        self._dealt = {file.index: self._take(_foreseen(file)) for file in explicit_first}
        for file in wanted:
            self.fail(file, ActionError("stopped", "the command was stopped before this file was complete"))

    def payload(self) -> Payload:
        """True at any moment, so a cancelled command still lists what it saved."""
        succeeded = sum(item["success"] for item in self.items)
        return {
            "items": self.items,
            "dir": self._folder,
            "total": len(self.items),
            "succeeded": succeeded,
            "failed": len(self.items) - succeeded,
            "total_size": sum(item["size"] for item in self.items),
            "partial": 0 < succeeded < len(self.items),
        }

    def finish(self) -> Payload:
        """The payload, or ``download_failed`` if no file was saved."""
        payload = self.payload()
        if not payload["succeeded"]:
            which = "the download failed" if payload["total"] == 1 else "every download failed; the first"
            raise ActionError("download_failed", f"{which}: {self.items[0]['error']}", payload=payload)
        return payload

    def fail(self, file: Wanted, error: ActionError) -> None:
        status = error.details["status"] if error.code == "http_error" and error.details else None
        self.items[file.index] = {
            "url": without_credentials(file.url),
            "path": None,
            "size": 0,
            "success": False,
            "error": error.message,
            "error_code": error.code,
            **({"http_status": status} if status else {}),
        }

    @contextmanager
    def writing(self, file: Wanted, name: str) -> Iterator[str]:
        """Yields the path to stage, with no link followed: one under that name could lead out of the folder."""
        first = self._dealt[file.index] if name == _foreseen(file) else self._take(name)
        path = posixpath.join(self._folder, first)
        try:
            yield path
        except OSError as error:
            raise ActionError("write_error", f"cannot write {path}: {error.strerror}") from None

    def publish(self, file: Wanted, name: str, staged: _Staged, *, final_url: str, **more: object) -> None:
        """Check the digest, give the file a free name, and record it with ``more``. Blocks."""
        if file.sha256 and staged.sha256 != file.sha256.lower():
            message = f"the {staged.size:,} bytes received have SHA-256 {staged.sha256}, not {file.sha256}"
            raise ActionError("checksum_mismatch", message)
        # Only a name that the request spells out: not the server's choice, nor one with a number added.
        replaceable = _numbered(_asked(file), 0) if self._overwrite else None
        candidate = posixpath.basename(staged.path)
        while True:
            try:
                staged.publish(name=candidate, overwrite=candidate == replaceable)
                break
            except FileExistsError:
                candidate = self._take(name)
        final_url = (final_url if final_url.startswith("data:") else without_credentials(final_url))[:2048]
        self.items[file.index] = {
            "url": without_credentials(file.url) or final_url,
            "path": staged.path,
            "size": staged.size,
            "success": True,
            "sha256": staged.sha256,
            "final_url": final_url,
            **more,
            **({"in_place": True} if staged.in_place else {}),
        }

    def _take(self, name: str) -> str:
        with self._lock:
            numbers = self._numbers.setdefault(name, itertools.count())
            while (candidate := _numbered(name, next(numbers))) in self._taken:
                pass
            self._taken.add(candidate)
            return candidate
