"""The Python client for Cheetah: `Client` blocks, and `AsyncClient` runs on asyncio or trio.

Each name is loaded on first use.
"""

from typing import TYPE_CHECKING

from cheetah_core.support import lazy_names

if TYPE_CHECKING:
    from cheetah_core.protocol import Capture as Capture
    from cheetah_core.protocol import CheetahError as CheetahError
    from cheetah_core.protocol import ConfigError as ConfigError
    from cheetah_core.protocol import Outcome as Outcome
    from cheetah_core.protocol import ParserRequest as ParserRequest
    from cheetah_core.protocol import Refused as Refused
    from cheetah_core.protocol import Unreachable as Unreachable

    from ._blocking import Client as Client
    from ._blocking import Command as Command
    from ._blocking import Job as Job
    from ._blocking import Lease as Lease
    from ._client import AsyncClient as AsyncClient
    from ._command import AsyncCommand as AsyncCommand
    from ._events import Event as Event
    from ._http import path_segment as path_segment
    from ._job import AsyncJob as AsyncJob
    from ._lease import AsyncLease as AsyncLease
    from ._pages import page_token as page_token
    from ._parsers import read_definition as read_definition
    from ._transfer import CopyOptions as CopyOptions
    from ._transfer import CopyProgress as CopyProgress
    from ._transfer import Transfer as Transfer
    from ._transfer import TransferError as TransferError
    from ._types import AgentInfo as AgentInfo
    from ._types import CommandError as CommandError
    from ._types import Record as Record
    from ._types import SendOptions as SendOptions
    from ._types import Step as Step
    from ._types import output_bytes as output_bytes
    from .actions import Actions as Actions
    from .actions import AsyncActions as AsyncActions
    from .actions import AsyncTab as AsyncTab
    from .actions import Tab as Tab
    from .typed import Result as Result

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "cheetah_core.protocol": [
            "Capture",
            "CheetahError",
            "ConfigError",
            "Outcome",
            "ParserRequest",
            "Refused",
            "Unreachable",
        ],
        "._blocking": ["Client", "Command", "Job", "Lease"],
        "._client": ["AsyncClient"],
        "._command": ["AsyncCommand"],
        "._events": ["Event"],
        "._http": ["path_segment"],
        "._job": ["AsyncJob"],
        "._lease": ["AsyncLease"],
        "._pages": ["page_token"],
        "._parsers": ["read_definition"],
        "._transfer": ["CopyOptions", "CopyProgress", "Transfer", "TransferError"],
        "._types": ["AgentInfo", "CommandError", "Record", "SendOptions", "Step", "output_bytes"],
        ".actions": ["Actions", "AsyncActions", "AsyncTab", "Tab"],
        ".typed": ["Result"],
    },
)
