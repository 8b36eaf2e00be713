"""Registration."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from cheetah_core import Credential, Endpoint, Transport, hookimpl

from ._endpoint import WebSocketEndpoint


class WebSocketTransport:
    """Another transport may wrap this, to change only how a server is found."""

    schemes = ("http", "https")

    async def enroll(self, invitation: Credential, name: str) -> Credential:
        async with aclosing(WebSocketEndpoint(invitation)) as endpoint:
            return await endpoint.enroll(name, invitation.attempt)

    @asynccontextmanager
    async def open_endpoint(self, credential: Credential) -> AsyncIterator[Endpoint]:
        async with aclosing(WebSocketEndpoint(credential)) as endpoint:
            yield endpoint


@hookimpl
def cheetah_register_transports() -> list[Transport]:
    return [WebSocketTransport()]
