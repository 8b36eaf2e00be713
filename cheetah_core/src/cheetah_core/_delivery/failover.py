"""Several addresses of one deployment, behind one `Endpoint`."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlsplit

from .._api.providers import Connection, Endpoint, Read, Transport, Write
from .._plugins.composition import Composition
from ..protocol import Blob, ConfigError, Unreachable
from ..support import Credential


class _Failover:
    """Stays with an address until its connection fails, then moves to the next. Blobs follow."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        self._endpoints = deque(endpoints)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        endpoint = self._endpoints[0]
        try:
            async with endpoint.connect() as connection:
                yield connection
        except Unreachable:
            if self._endpoints[0] is endpoint:  # Several connections may fail together.
                self._endpoints.rotate(-1)
            raise

    async def upload(self, command_id: str, read: Read) -> Blob:
        return await self._endpoints[0].upload(command_id, read)

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        await self._endpoints[0].download(command_id, sha256, write)


@asynccontextmanager
async def open_failover(
    composition: Composition, credential: Credential, urls: Sequence[str]
) -> AsyncIterator[Endpoint]:
    credentials = [Credential(url, credential.token) for url in urls] or [credential]
    async with AsyncExitStack() as stack:
        yield _Failover(
            [
                await stack.enter_async_context(transport_for(composition, each.url).open_endpoint(each))
                for each in credentials
            ]
        )


def transport_for(composition: Composition, url: str) -> Transport:
    scheme = urlsplit(url).scheme
    if scheme not in composition.transports:
        ours = scheme in ("http", "https")
        wanted = (
            "cheetah-transport-websocket" if ours else "its plugin, whose name must start with `transport-`"
        )
        raise ConfigError(f"no installed transport reaches {scheme}:// servers; install {wanted}")
    return composition.transports[scheme]
