"""What a caller may ask ``exec`` for."""

import base64
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cheetah_core import ActionError, Params, Secret

_NoNul = Annotated[str, Field(pattern=r"^[^\x00]*$")]


_Cells = Annotated[int, Field(ge=0, le=65_535)]


class TerminalParams(Params):
    rows: _Cells = Field(24, description="Its height.")
    columns: _Cells = Field(80, description="Its width.")
    term: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.+-]{1,64}$")] = Field(
        "xterm", description="The value of TERM."
    )


class ExecParams(Params):
    error_codes = {"timeout_ms": "invalid_timeout", "stdin_encoding": "invalid_encoding"}

    command: _NoNul | None = Field(
        None, description="A line for /bin/sh. Give this or argv.", json_schema_extra={"x-syntax": "shell"}
    )
    argv: Annotated[list[_NoNul], Field(min_length=1)] | None = Field(
        None,
        description="A program and its arguments, run with no shell.",
        json_schema_extra={"x-syntax": "argv"},
    )
    cwd: _NoNul | None = Field(
        None, description="Default: the agent's workdir.", json_schema_extra={"x-syntax": "path"}
    )
    env: Secret[dict[str, str]] | None = Field(None, description="Added to the agent's environment.")
    stdin: Secret[str] | None = Field(
        None, description="The program's input, ahead of any stream.", json_schema_extra={"x-syntax": "input"}
    )
    stdin_encoding: Literal["utf-8", "base64"] = Field("utf-8", description="How stdin is written.")
    terminal: TerminalParams | None = Field(None, description="Run it on a terminal, which is all stdout.")
    timeout_ms: Annotated[float, Field(gt=0)] | None = Field(30_000, description="Null for no limit.")

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if not self.command and self.argv is None:
            raise ActionError("missing_param", "exec: 'command' or 'argv' is required")
        if self.command is not None and self.argv is not None:
            raise ValueError("give 'command' or 'argv', not both")
        if any(not name or "=" in name or "\0" in name + value for name, value in (self.env or {}).items()):
            raise ValueError("env: a name is empty or holds '=', or a name or value holds NUL")
        self.input_bytes()
        return self

    def input_bytes(self) -> bytes:
        if self.stdin_encoding == "utf-8":
            return (self.stdin or "").encode()
        try:
            return base64.b64decode(self.stdin or "", validate=True)
        except ValueError:
            raise ValueError("stdin is not unbroken, padded base64") from None
