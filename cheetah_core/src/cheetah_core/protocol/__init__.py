"""What agents, servers and callers share: messages, statuses, errors and their JSON. Nothing here does I/O.

`cheetah_core.protocol.frames` has the messages on the WebSockets, and `streams` the binary frames.
Each name is loaded on first use, so that a caller never loads the models that only check.
"""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

if TYPE_CHECKING:
    from ._capture import MAX_DEFINITION_BYTES as MAX_DEFINITION_BYTES
    from ._capture import Capture as Capture
    from ._capture import ParserName as ParserName
    from ._capture import ParserRequest as ParserRequest
    from ._descriptors import Capabilities as Capabilities
    from ._descriptors import Descriptor as Descriptor
    from ._descriptors import Traits as Traits
    from ._descriptors import gist as gist
    from ._errors import ActionError as ActionError
    from ._errors import CheetahError as CheetahError
    from ._errors import ConfigError as ConfigError
    from ._errors import OutcomeUnknown as OutcomeUnknown
    from ._errors import PolicyDenied as PolicyDenied
    from ._errors import Refused as Refused
    from ._errors import Unreachable as Unreachable
    from ._errors import innermost as innermost
    from ._errors import leaves as leaves
    from ._errors import root_cause as root_cause
    from ._errors import ungrouped as ungrouped
    from ._json import MAX_DEPTH as MAX_DEPTH
    from ._json import MAX_MESSAGE_BYTES as MAX_MESSAGE_BYTES
    from ._json import check_size as check_size
    from ._json import decode as decode
    from ._json import encode as encode
    from ._json import server_error as server_error
    from ._json import splice as splice
    from ._json import take_frame as take_frame
    from ._masking import mask_params as mask_params
    from ._masking import mask_result as mask_result
    from ._model import WHOLE as WHOLE
    from ._model import ActionName as ActionName
    from ._model import CommandId as CommandId
    from ._model import M as M
    from ._model import Model as Model
    from ._model import Sha256 as Sha256
    from ._model import Tolerant as Tolerant
    from ._model import explain as explain
    from ._model import ships_schemas as ships_schemas
    from ._model import validate as validate
    from ._model import whole as whole
    from ._names import ACQUIRE_LEASE as ACQUIRE_LEASE
    from ._names import AGENT_NAME as AGENT_NAME
    from ._names import CAPTURE as CAPTURE
    from ._names import CHECK_POLICY as CHECK_POLICY
    from ._names import LEASE_ACTIONS as LEASE_ACTIONS
    from ._names import QUERIES as QUERIES
    from ._names import RELEASE_LEASE as RELEASE_LEASE
    from ._names import RENEW_LEASE as RENEW_LEASE
    from ._names import new_command_id as new_command_id
    from ._names import policy_matches as policy_matches
    from ._orders import Order as Order
    from ._orders import Target as Target
    from ._orders import TargetId as TargetId
    from ._orders import Work as Work
    from ._outcomes import MAX_INLINE_PAYLOAD_BYTES as MAX_INLINE_PAYLOAD_BYTES
    from ._outcomes import MAX_PAYLOAD_BYTES as MAX_PAYLOAD_BYTES
    from ._outcomes import Blob as Blob
    from ._outcomes import Error as Error
    from ._outcomes import Loss as Loss
    from ._outcomes import Outcome as Outcome
    from ._outcomes import Payload as Payload
    from ._outcomes import Record as Record
    from ._outcomes import StreamSummary as StreamSummary
    from ._paths import path_from_text as path_from_text
    from ._paths import path_to_text as path_to_text
    from ._requests import ChosenId as ChosenId
    from ._requests import CommandRequest as CommandRequest
    from ._requests import Handling as Handling
    from ._requests import Step as Step
    from ._requests import Tag as Tag
    from ._schemas import schema_branches as schema_branches
    from ._shape import Shape as Shape
    from ._shape import about as about
    from ._status import FINAL as FINAL
    from ._status import TRANSITIONS as TRANSITIONS
    from ._status import FinalStatus as FinalStatus
    from ._status import Status as Status
    from ._status import sources as sources
    from ._url_secrets import MASK as MASK
    from ._url_secrets import blot_urls as blot_urls
    from ._url_secrets import mask_urls as mask_urls
    from ._url_secrets import url_secrets as url_secrets
    from ._url_secrets import without_echoes as without_echoes
    from ._variants import variant_for as variant_for
    from ._variants import variants as variants
    from ._wording import shorten as shorten
    from .frames import PROTOCOL as PROTOCOL
    from .frames import Command as Command
    from .frames import Result as Result
else:
    __getattr__, __dir__, __all__ = lazy_names(
        __name__,
        {
            "._capture": ["Capture", "MAX_DEFINITION_BYTES", "ParserName", "ParserRequest"],
            "._descriptors": ["Capabilities", "Descriptor", "Traits", "gist"],
            "._errors": [
                "ActionError",
                "CheetahError",
                "ConfigError",
                "OutcomeUnknown",
                "PolicyDenied",
                "Refused",
                "Unreachable",
                "innermost",
                "leaves",
                "root_cause",
                "ungrouped",
            ],
            "._json": [
                "MAX_DEPTH",
                "MAX_MESSAGE_BYTES",
                "check_size",
                "decode",
                "encode",
                "server_error",
                "splice",
                "take_frame",
            ],
            "._masking": ["mask_params", "mask_result"],
            "._model": [
                "ActionName",
                "CommandId",
                "M",
                "Model",
                "Sha256",
                "Tolerant",
                "WHOLE",
                "explain",
                "ships_schemas",
                "validate",
                "whole",
            ],
            "._names": [
                "ACQUIRE_LEASE",
                "AGENT_NAME",
                "CAPTURE",
                "CHECK_POLICY",
                "LEASE_ACTIONS",
                "QUERIES",
                "RELEASE_LEASE",
                "RENEW_LEASE",
                "new_command_id",
                "policy_matches",
            ],
            "._orders": ["Order", "Target", "TargetId", "Work"],
            "._outcomes": [
                "Blob",
                "Error",
                "Loss",
                "MAX_INLINE_PAYLOAD_BYTES",
                "MAX_PAYLOAD_BYTES",
                "Outcome",
                "Payload",
                "Record",
                "StreamSummary",
            ],
            "._paths": ["path_from_text", "path_to_text"],
            "._requests": ["ChosenId", "CommandRequest", "Handling", "Step", "Tag"],
            "._schemas": ["schema_branches"],
            "._variants": ["variant_for", "variants"],
            "._shape": ["Shape", "about"],
            "._status": ["FINAL", "FinalStatus", "Status", "TRANSITIONS", "sources"],
            "._url_secrets": ["MASK", "blot_urls", "mask_urls", "url_secrets", "without_echoes"],
            "._wording": ["shorten"],
            ".frames": ["Command", "PROTOCOL", "Result"],
        },
    )
