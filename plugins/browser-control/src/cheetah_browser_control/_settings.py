"""The ``[plugins.browser-control]`` table."""

from typing import Annotated

from pydantic import Field

from cheetah_core import Model


class Settings(Model):
    """How to launch the browser."""

    executable: Annotated[str, Field(min_length=1)] | None = None
    headless: bool = True
    profile: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")] | None = None
    width: int = Field(1280, ge=200, le=8000)
    height: int = Field(720, ge=200, le=8000)
    max_tabs: int = Field(100, ge=1)
    args: list[Annotated[str, Field(pattern=r"^--")]] = []
