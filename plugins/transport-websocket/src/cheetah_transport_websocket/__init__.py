"""The standard transport: the agent dials a WebSocket for messages, and uses HTTP for blobs."""

from ._transport import cheetah_register_transports

__all__ = ["cheetah_register_transports"]
