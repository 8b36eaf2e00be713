"""Params and error codes that the file actions share."""

import errno
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from cheetah_core import ActionError, Params, Payload, StagedFile

Encoding = Literal["utf-8", "base64"]


class PathParams(Params):
    error_codes = {"encoding": "invalid_encoding"}
    writes: ClassVar[bool] = False
    follows_links: ClassVar[bool] = True

    path: str = Field(min_length=1, description="Absolute, or relative to the agent's workdir.")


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


_MODE = Field(description='Octal text such as "0644".')
Mode = Annotated[str | int, AfterValidator(_permission_bits), _MODE]
# For a mode that a person chose. One that was copied from a file can be any number.
ChosenMode = Annotated[
    str | int, AfterValidator(_not_meant_as_octal), AfterValidator(_permission_bits), _MODE
]


def mode_bits(mode: Mode | None) -> int | None:
    return None if mode is None else int(mode)


def published(staged: StagedFile) -> Payload:
    payload = {"path": staged.path, "size": staged.size, "sha256": staged.sha256}
    return {**payload, "in_place": True} if staged.in_place else payload


_LOCKS = [threading.Lock() for _ in range(64)]


def path_lock(path: str) -> threading.Lock:
    """Changes to one path take turns, so that no other command gets between if_sha256 and its write."""
    return _LOCKS[hash(path) % len(_LOCKS)]


READ_CODES = {errno.ENOENT: "not_found", errno.ENOTDIR: "not_found", errno.EISDIR: "is_directory"}


@contextmanager
def os_errors(path: str, otherwise: str, codes: Mapping[int, str] | None = None) -> Iterator[None]:
    """Give an `OSError` the action's own code for it."""
    try:
        yield
    except OSError as error:
        code = (codes or {}).get(error.errno or 0, otherwise)
        raise ActionError(code, f"{path}: {error.strerror or error}") from None
