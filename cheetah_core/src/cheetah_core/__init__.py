"""Cheetah's agent runtime, the API for plugins, and the messages that servers and callers share."""

from ._action import Action, Params, Secret, action
from ._agent import Agent
from ._agent_commands import load_config, policy_options, run_until_signalled
from ._blobs import Blobs, BlobWriter
from ._capture_options import MAX_DEFINITION_BYTES, Capture, ParserName, ParserRequest
from ._cli import echo_json, main
from ._config import AgentConfig, PolicyConfig
from ._context import ActionContext
from ._core_actions import LEASE_ACTIONS, QUERIES, NoParams
from ._credentials import Credential, find_login, is_loopback, login_path
from ._enrolment import AGENT_NAME, enroll, host_name
from ._errors import (
    ActionError,
    CheetahError,
    ConfigError,
    OutcomeUnknown,
    PolicyDenied,
    Refused,
    Unreachable,
    innermost,
    root_cause,
    ungrouped,
)
from ._files import Files
from ._hookspecs import hookimpl
from ._host import Host
from ._json import MAX_DEPTH, MAX_MESSAGE_BYTES, check_size, decode, encode, server_error, take_frame
from ._link import backoff
from ._logs import log_to_stderr
from ._masking import mask_params
from ._messages import (
    MAX_PAYLOAD_BYTES,
    PROTOCOL,
    ActionName,
    Blob,
    Command,
    CommandId,
    CommandRequest,
    Error,
    Loss,
    Outcome,
    Payload,
    Record,
    Result,
    Sha256,
    Tag,
    Target,
    TargetId,
    new_command_id,
)
from ._model import WHOLE, Model, validate
from ._origins import Origin, Origins, Resolver, is_public
from ._paths import path_from_text, path_to_text
from ._policy import policy_matches
from ._providers import (
    Artifact,
    CaptureProvider,
    Connection,
    Definition,
    Endpoint,
    Guard,
    ParserEngine,
    Read,
    TargetProvider,
    Transport,
    Write,
)
from ._runtime import open_parser_engines
from ._settings import check_settings, read_toml
from ._staging import StagedFile
from ._state import home, open_lock, private_dir, start_writeback, sync_dir, write_private
from ._status import FINAL, TRANSITIONS, Status, sources
from ._text import did_you_mean, duration_ms, explain, printable, shorten
from ._url_secrets import MASK, mask_urls

__all__ = [
    "AGENT_NAME",
    "FINAL",
    "LEASE_ACTIONS",
    "MASK",
    "MAX_DEFINITION_BYTES",
    "MAX_DEPTH",
    "MAX_MESSAGE_BYTES",
    "MAX_PAYLOAD_BYTES",
    "PROTOCOL",
    "QUERIES",
    "TRANSITIONS",
    "WHOLE",
    "Action",
    "ActionContext",
    "ActionError",
    "ActionName",
    "Agent",
    "AgentConfig",
    "Artifact",
    "Blob",
    "BlobWriter",
    "Blobs",
    "Capture",
    "CaptureProvider",
    "CheetahError",
    "Command",
    "CommandId",
    "CommandRequest",
    "ConfigError",
    "Connection",
    "Credential",
    "Definition",
    "Endpoint",
    "Error",
    "Files",
    "Guard",
    "Host",
    "Loss",
    "Model",
    "NoParams",
    "Origin",
    "Origins",
    "Outcome",
    "OutcomeUnknown",
    "Params",
    "ParserEngine",
    "ParserName",
    "ParserRequest",
    "Payload",
    "PolicyConfig",
    "PolicyDenied",
    "Read",
    "Record",
    "Refused",
    "Resolver",
    "Result",
    "Secret",
    "Sha256",
    "StagedFile",
    "Status",
    "Tag",
    "Target",
    "TargetId",
    "TargetProvider",
    "Transport",
    "Unreachable",
    "Write",
    "action",
    "backoff",
    "check_settings",
    "check_size",
    "decode",
    "did_you_mean",
    "duration_ms",
    "echo_json",
    "encode",
    "enroll",
    "explain",
    "find_login",
    "home",
    "hookimpl",
    "host_name",
    "innermost",
    "is_loopback",
    "is_public",
    "load_config",
    "log_to_stderr",
    "login_path",
    "main",
    "mask_params",
    "mask_urls",
    "new_command_id",
    "open_lock",
    "open_parser_engines",
    "path_from_text",
    "path_to_text",
    "policy_matches",
    "policy_options",
    "printable",
    "private_dir",
    "read_toml",
    "root_cause",
    "run_until_signalled",
    "server_error",
    "shorten",
    "sources",
    "start_writeback",
    "sync_dir",
    "take_frame",
    "ungrouped",
    "validate",
    "write_private",
]
