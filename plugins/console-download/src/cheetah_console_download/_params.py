"""What a caller may ask ``download_files`` for, and what the machine's owner may set."""

import re
from contextlib import suppress
from typing import Self

from pydantic import Field, model_validator

from cheetah_core import ActionError, Model, Origin, Params, Secret
from cheetah_core.support.downloads import DownloadFields, Wanted

# These would choose another site behind the same address, or change what the bytes on the wire mean.
_OWN_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "upgrade", "range", "expect"}


class Settings(Model):
    """``[plugins.console-download]``."""

    parallel: int = Field(4, ge=1, le=64, description="Files that one command fetches at once.")
    idle_timeout_s: float = Field(60, gt=0, description="How long a server may stay silent.")
    max_bytes: int | None = Field(None, ge=0, description="The largest file, whatever a caller asks.")
    proxy_resolves: bool = Field(False, description="Trust the proxy to keep wildcards off private hosts.")


class DownloadParams(DownloadFields, Params):
    headers: Secret[dict[str, str]] | None = Field(None, description="Sent to the URLs' own origin only.")

    @model_validator(mode="after")
    def _sound_headers(self) -> Self:
        for name, value in (self.headers or {}).items():
            if not (
                re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.A) and re.fullmatch(r"[ -~\t]*", value.strip())
            ):
                raise ValueError("headers: a name is not one word, or a value is not one line of ASCII")
            if name.lower() in _OWN_HEADERS or name.lower().startswith("proxy-"):
                raise ValueError(f"headers: {name} cannot be set")
        if self.headers and len(origins := origins_of(self.wanted())) > 1:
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
