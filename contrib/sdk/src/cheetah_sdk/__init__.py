"""The Python client for Cheetah: `Client` blocks, and `AsyncClient` runs on asyncio or trio."""

from cheetah_core.protocol import (
    Capture,
    CheetahError,
    ConfigError,
    Outcome,
    ParserRequest,
    Refused,
    Unreachable,
)

from ._blocking import Client, Command, Job, Lease
from ._client import AsyncClient
from ._command import AsyncCommand
from ._http import path_segment
from ._job import AsyncJob
from ._lease import AsyncLease
from ._pages import page_token
from ._transfer import Transfer, TransferError
from ._types import AgentInfo, CommandError, Record, SendOptions, Step, output_bytes

__all__ = [
    "AgentInfo",
    "AsyncClient",
    "AsyncCommand",
    "AsyncJob",
    "AsyncLease",
    "Capture",
    "CheetahError",
    "Client",
    "Command",
    "CommandError",
    "ConfigError",
    "Job",
    "Lease",
    "Outcome",
    "ParserRequest",
    "Record",
    "Refused",
    "SendOptions",
    "Step",
    "Transfer",
    "TransferError",
    "Unreachable",
    "output_bytes",
    "page_token",
    "path_segment",
]
