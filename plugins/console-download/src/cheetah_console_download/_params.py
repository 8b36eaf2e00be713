"""What a caller may ask ``download_files`` for, and what the machine's owner may set."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from cheetah_core import ActionError, Model, Origin, Params, Secret

MAX_URLS = 1000

_Url = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16_384)]
_Name = Annotated[str, Field(max_length=4096)]
_Digest = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]

# These would choose another site behind the same address, or change what the bytes on the wire mean.
_OWN_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "upgrade", "range", "expect"}


class Settings(Model):
    """``[plugins.console-download]``."""

    parallel: int = Field(4, ge=1, le=64, description="Files that one command fetches at once.")
    idle_timeout_s: float = Field(60, gt=0, description="How long a server may stay silent.")
    max_bytes: int | None = Field(None, ge=0, description="The largest file, whatever a caller asks.")
    proxy_resolves: bool = Field(False, description="Trust the proxy to keep wildcards off private hosts.")


@dataclass(frozen=True)
class Wanted:
    """One file of a batch, as the caller asked for it."""

    index: int
    url: str
    filename: str | None
    sha256: str | None


class DownloadParams(Params):
    url: _Url | None = Field(None, description="An http or https URL. Give this or urls.")
    urls: Annotated[list[_Url], Field(max_length=MAX_URLS)] | None = None
    filename: _Name | None = Field(None, description="For one URL. Only its last component is used.")
    filenames: list[_Name | None] | None = Field(None, description="One for each URL, or null.")
    suggested_dir: str | None = Field(None, description="Default: downloads, in the agent's workdir.")
    sha256: _Digest | list[_Digest | None] | None = Field(None, description="One for each URL, or null.")
    max_bytes: Annotated[int, Field(ge=0)] | None = Field(None, description="The limit for each file.")
    headers: Secret[dict[str, str]] | None = Field(None, description="Sent to the URLs' own origin only.")
    overwrite: bool = Field(False, description="Replace a file that filename or the URL names.")

    @property
    def folder(self) -> str:
        return self.suggested_dir or "downloads"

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
        wanted = self.wanted()
        for name, value in (self.headers or {}).items():
            if not (
                re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.A) and re.fullmatch(r"[ -~\t]*", value.strip())
            ):
                raise ValueError("headers: a name is not one word, or a value is not one line of ASCII")
            if name.lower() in _OWN_HEADERS or name.lower().startswith("proxy-"):
                raise ValueError(f"headers: {name} cannot be set")
        if self.headers and len(origins := origins_of(wanted)) > 1:
            raise ValueError(
                f"headers would reach both {origins[0]} and {origins[1]}; send one command for each origin"
            )
        return self


def origins_of(wanted: list[Wanted]) -> list[Origin]:
    """The distinct origins of the valid URLs, in order."""
    origins: dict[Origin, None] = {}
    for file in wanted:
        with suppress(ActionError):
            origins[Origin.of(file.url)] = None
    return list(origins)


def without_credentials(url: str) -> str:
    """``url`` as payloads and logs show it. The user name goes too, since it is often a token."""
    try:
        Origin.of(url)
    except ActionError:
        # Nothing says where the password in a malformed URL ends.
        return re.sub(r"^(\w+://)?.*@", r"\1", url, flags=re.DOTALL)
    return re.sub(r"^([^/]*/\s*/)[^/?#]*@", r"\1", url)
