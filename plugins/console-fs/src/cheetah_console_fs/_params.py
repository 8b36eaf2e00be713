"""The params that the file actions share."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from cheetah_core import Params

Encoding = Literal["utf-8", "base64"]


class PathParams(Params):
    error_codes = {"encoding": "invalid_encoding"}
    writes: ClassVar[bool] = False
    follows_links: ClassVar[bool] = True

    path: str = Field(
        min_length=1,
        description="Absolute, or relative to the agent's workdir.",
        json_schema_extra={"x-syntax": "path"},
    )


def _permission_bits(mode: int | str) -> int:
    if isinstance(mode, str) and re.fullmatch(r"(0o?)?[0-7]{3}", mode):
        return int(mode, 8)
    if isinstance(mode, int) and 0 <= mode <= 0o777:
        return mode
    if re.fullmatch(r"[0-7]{3}", str(mode)):
        raise ValueError(f'a number is read as decimal; for mode {mode}, give the text "0{mode}"')
    raise ValueError('give permission bits up to 0777 as octal text, such as "644"')


def _not_meant_as_octal(mode: int | str) -> int | str:
    if mode in (100, 111, 200, 220, 222, 300, 400, 404, 440, 444, 500):
        raise ValueError(f'the number {mode} is mode 0{mode:o}; give the text "0{mode}" or "0{mode:o}"')
    return mode


MODE = 'Permission bits, as octal text such as "0644".'
Mode = Annotated[str | int, AfterValidator(_permission_bits)]
# For a mode that a person chose. One that was copied from a file can be any number.
ChosenMode = Annotated[str | int, AfterValidator(_not_meant_as_octal), AfterValidator(_permission_bits)]


def mode_bits(mode: Mode | None) -> int | None:
    return None if mode is None else int(mode)
