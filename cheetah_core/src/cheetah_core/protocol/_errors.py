"""The exception tree. Each branch says what whoever catches it can do next."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class CheetahError(Exception):
    """Any failure that Cheetah can explain: ``code`` is for programs, ``message`` for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class ConfigError(CheetahError):
    """Settings, arguments or installed plugins are wrong. Someone has to change them."""

    def __init__(self, message: str) -> None:
        super().__init__("bad_config", message)


class Unreachable(CheetahError):
    """The server gave no answer, or a temporary one. Trying again may work."""

    def __init__(self, message: str, code: str = "unreachable") -> None:
        super().__init__(code, message)


class Refused(CheetahError):
    """The request was turned down, and would be again."""


class ActionError(CheetahError):
    """Raised by a handler to fail its command with a stable code, keeping ``payload`` if given."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        payload: Mapping[str, Any] | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.payload = payload
        self.details = details  # A JSON object for programs, of up to 64 KiB.


class PolicyDenied(ActionError):
    """Local policy refuses. ``rule`` is the setting that decided, such as ``policy.roots``.

    ``central`` says that the agent refuses on the server's behalf.
    """

    def __init__(self, message: str, *, rule: str, central: bool = False) -> None:
        whose = "central" if central else "local"
        super().__init__(
            "policy_denied", f"{whose} policy: {message}", details={"by": f"{whose}_policy", "rule": rule}
        )


class OutcomeUnknown(ActionError):
    """Raised by a handler that cannot tell whether its work took effect. The status is ``unknown``."""


def leaves(error: BaseException) -> list[BaseException]:
    """The error itself, or all those inside a group."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for member in error.exceptions for leaf in leaves(member)]


def root_cause(error: BaseException) -> BaseException:
    """The error in a group that says most: a doubt before a certainty, and a final answer before a passing one."""
    return min(
        leaves(error),
        key=lambda leaf: (
            not isinstance(leaf, OutcomeUnknown),
            not isinstance(leaf, CheetahError),
            isinstance(leaf, Unreachable),
        ),
    )


def innermost(error: BaseException) -> str:
    """Why a library call failed, in the words of the operating system if it had a say."""
    error = root_cause(error)
    while (cause := error.__cause__ or error.__context__) is not None and isinstance(cause, Exception):
        error = root_cause(cause)
    if isinstance(error, OSError) and error.errno and type(error).__module__ == "builtins":
        return os.strerror(error.errno)
    return str(error) or type(error).__name__


@contextmanager
def ungrouped() -> Iterator[None]:
    """Put around a nursery or task group, so that ``except SomeError`` works outside it.

    No error is dropped. Of several that one handler would catch, one is raised with the rest as its notes.
    Ctrl-C is raised with the rest as its cause. Any other mixture stays a group.
    """
    try:
        yield
    except BaseExceptionGroup as group:
        # A cancellation that is left out here is raised again at the next checkpoint.
        errors = [leaf for leaf in leaves(group) if not _is_cancellation(leaf)] or leaves(group)[:1]
        first = root_cause(BaseExceptionGroup("", errors))
        if all(isinstance(each, CheetahError) for each in errors) or len(set(map(type, errors))) == 1:
            for other in dict.fromkeys(str(each) for each in errors if str(each) != str(first)):
                first.add_note(f"also: {other}")
            raise first from first.__cause__
        for interrupt in (each for each in errors if isinstance(each, KeyboardInterrupt)):
            rest = [each for each in errors if not isinstance(each, KeyboardInterrupt)]
            raise interrupt from BaseExceptionGroup("errors at the time of the interrupt", rest)
        raise


def _is_cancellation(error: BaseException) -> bool:
    """By name, since a caller may run on trio or on asyncio and has loaded only one."""
    return type(error).__name__ in ("Cancelled", "CancelledError") and not isinstance(error, Exception)
