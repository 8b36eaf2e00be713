"""What a plugin's author needs. Each name is loaded on first use, so that a caller carries no agent.

`cheetah_core.protocol` has what servers and callers share, and `cheetah_core.testing` the testing kit.
"""

__ships_schemas__ = True

from typing import TYPE_CHECKING

from ._lazy import lazy_names

if TYPE_CHECKING:
    from ._agent.agent import Agent as Agent
    from ._api.action import Action as Action
    from ._api.action import NoParams as NoParams
    from ._api.action import Params as Params
    from ._api.action import action as action
    from ._api.asyncio_loop import AsyncioLoop as AsyncioLoop
    from ._api.asyncio_loop import open_asyncio as open_asyncio
    from ._api.blobs import Blobs as Blobs
    from ._api.blobs import BlobWriter as BlobWriter
    from ._api.context import ActionContext as ActionContext
    from ._api.facts import Fact as Fact
    from ._api.hookspecs import hookimpl as hookimpl
    from ._api.host import Host as Host
    from ._api.providers import Artifact as Artifact
    from ._api.providers import CaptureProvider as CaptureProvider
    from ._api.providers import Connection as Connection
    from ._api.providers import Definition as Definition
    from ._api.providers import Endpoint as Endpoint
    from ._api.providers import Guard as Guard
    from ._api.providers import ParserEngine as ParserEngine
    from ._api.providers import Read as Read
    from ._api.providers import TargetProvider as TargetProvider
    from ._api.providers import Transport as Transport
    from ._api.providers import Write as Write
    from ._api.returns import NoResult as NoResult
    from ._api.schemas import Secret as Secret
    from ._api.streams import Input as Input
    from ._api.streams import Output as Output
    from ._plugins.config import AgentConfig as AgentConfig
    from ._policy.files import Files as Files
    from ._policy.origins import Origin as Origin
    from ._policy.origins import Origins as Origins
    from ._policy.origins import is_public as is_public
    from ._policy.staging import StagedFile as StagedFile
    from .protocol import ActionError as ActionError
    from .protocol import Blob as Blob
    from .protocol import CheetahError as CheetahError
    from .protocol import Command as Command
    from .protocol import ConfigError as ConfigError
    from .protocol import Model as Model
    from .protocol import OutcomeUnknown as OutcomeUnknown
    from .protocol import Payload as Payload
    from .protocol import PolicyDenied as PolicyDenied
    from .protocol import Refused as Refused
    from .protocol import TargetId as TargetId
    from .protocol import Unreachable as Unreachable
    from .protocol import path_from_text as path_from_text
    from .protocol import path_to_text as path_to_text
    from .support import Credential as Credential
    from .support.omitting import Omittable as Omittable
else:
    __getattr__, __dir__, __all__ = lazy_names(
        __name__,
        {
            "._agent.agent": ["Agent"],
            "._api.action": ["Action", "NoParams", "Params", "action"],
            "._api.asyncio_loop": ["AsyncioLoop", "open_asyncio"],
            "._api.blobs": ["BlobWriter", "Blobs"],
            "._api.context": ["ActionContext"],
            "._api.hookspecs": ["hookimpl"],
            "._api.facts": ["Fact"],
            "._api.host": ["Host"],
            "._api.providers": [
                "Artifact",
                "CaptureProvider",
                "Connection",
                "Definition",
                "Endpoint",
                "Guard",
                "ParserEngine",
                "Read",
                "TargetProvider",
                "Transport",
                "Write",
            ],
            "._api.returns": ["NoResult"],
            "._api.schemas": ["Secret"],
            "._api.streams": ["Input", "Output"],
            "._plugins.config": ["AgentConfig"],
            "._policy.files": ["Files"],
            "._policy.origins": ["Origin", "Origins", "is_public"],
            "._policy.staging": ["StagedFile"],
            ".protocol": [
                "ActionError",
                "Blob",
                "CheetahError",
                "Command",
                "ConfigError",
                "Model",
                "OutcomeUnknown",
                "Payload",
                "PolicyDenied",
                "Refused",
                "TargetId",
                "Unreachable",
                "path_from_text",
                "path_to_text",
            ],
            ".support": ["Credential"],
            ".support.omitting": ["Omittable"],
        },
    )
