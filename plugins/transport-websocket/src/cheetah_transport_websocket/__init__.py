"""The standard transport: the agent dials a WebSocket for messages, and uses HTTP for blobs."""

from ._transport import WebSocketTransport, cheetah_register_transports

__all__ = ["WebSocketTransport", "cheetah_register_transports"]
