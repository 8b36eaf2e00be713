"""The ``[plugins.browser-control]`` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cheetah_core import Model
from cheetah_core.support import is_loopback


class PageSettings(Model):
    """Where to listen for cooperative pages."""

    host: Annotated[str, Field(min_length=1)] = Field(
        "127.0.0.1", description="Where cooperative pages connect."
    )
    port: int = Field(8471, ge=1, le=65535)
    tls_cert: str | None = Field(None, description="Needed off loopback.")
    tls_key: str | None = None

    @model_validator(mode="after")
    def _private(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs tls_cert")
        if not self.tls_cert and not is_loopback(self.host):
            raise ValueError(f"{self.host} is not loopback, so it needs tls_cert and tls_key")
        return self


class Settings(Model):
    """Which browser opens tabs, how to launch it, and whether pages may connect."""

    driver: Literal["launch", "extension"] = Field(
        "launch", description="Launch a Chromium, or use the person's own."
    )
    pages: PageSettings | None = None
    executable: Annotated[str, Field(min_length=1)] | None = Field(
        None, description="The program to launch. Default: Chromium or Chrome on PATH."
    )
    headless: bool = Field(True, description="False opens windows, and needs a display.")
    profile: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")] | None = Field(
        None,
        description="Names a profile that keeps cookies and storage. Without one, each launch starts empty.",
    )
    width: int = Field(
        1280, ge=200, le=8000, description="Of the viewport when headless, else of the window."
    )
    height: int = Field(720, ge=200, le=8000)
    max_tabs: int = Field(100, ge=1, description="Beyond it, `create_tab` fails and popups are closed.")
    args: list[Annotated[str, Field(pattern=r"^--")]] = Field(
        [], description="More Chromium switches. One that sets a proxy or resolver undoes the origin policy."
    )
