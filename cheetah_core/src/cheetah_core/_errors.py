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
        self.details = details


class PolicyDenied(ActionError):
    """Local policy refuses. ``rule`` is the setting that decided, such as ``policy.roots``."""

    def __init__(self, message: str, *, rule: str) -> None:
        super().__init__(
            "policy_denied", f"local policy: {message}", details={"by": "local_policy", "rule": rule}
        )


class OutcomeUnknown(ActionError):
    """Raised by a handler that cannot tell whether its work took effect. The status is ``unknown``."""


def root_cause(error: BaseException) -> BaseException:
    """Look inside exception groups, preferring an error that Cheetah can explain."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    causes = [root_cause(member) for member in error.exceptions]
    return next((cause for cause in causes if isinstance(cause, CheetahError)), causes[0])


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
    """Put around a nursery or task group, so that ``except SomeError`` works outside it."""
    try:
        yield
    except BaseExceptionGroup as group:
        cause = root_cause(group)
        raise cause from cause.__cause__
