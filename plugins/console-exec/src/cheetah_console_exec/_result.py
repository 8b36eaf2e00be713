"""What ``exec`` returns."""

from pydantic import Field

from cheetah_core import Blob, Model, Omittable


class ExecResult(Model):
    command: str = Field(description="What was run, as a shell line, without the secrets of URLs.")
    stdout: str = Field(description="Trimmed of surrounding white space. With stderr, the first 1 MiB.")
    stdout_bytes: int = Field(description="How much the program wrote to stdout.")
    stdout_blob: Omittable[Blob] = Field(
        default=None, description="All of stdout, if it is cut or lossy here."
    )
    stderr: str = Field(description="Trimmed of surrounding white space. With stdout, the first 1 MiB.")
    stderr_bytes: int = Field(description="How much the program wrote to stderr.")
    stderr_blob: Omittable[Blob] = Field(
        default=None, description="All of stderr, if it is cut or lossy here."
    )
    truncated: bool = Field(description="An output did not fit.")
    lossy: bool = Field(description="Bytes that are not UTF-8 were replaced with U+FFFD.")
    exit_code: int | None = Field(description="128 + N after signal N. Null if it is not known.")
    signal: str | None = Field(description="The name of the signal that ended the program, if one did.")
    output_open: Omittable[bool] = Field(
        default=None, description="True if its children still held its outputs 2 s after it exited."
    )
