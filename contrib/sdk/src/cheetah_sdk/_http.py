"""The server's address and trust, its REST routes, and the patience to ride out its restart."""

import ssl
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager
from http.client import HTTPException
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.error import URLError
from urllib.parse import quote

import anyio

from cheetah_core.protocol import Refused, Unreachable, decode, encode, innermost, server_error
from cheetah_core.support import Credential, backoff

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")

CHUNK_BYTES = 1024 * 1024
DISK_FULL = "disk_full"  # The server has stored nothing, and will not until someone makes room.
CONNECT_S = 10
_IDLE_S = 120


def path_segment(text: str) -> str:
    """``text`` as one part of a path, whatever it holds."""
    return quote(text, safe="", errors="replace").replace(".", "%2E") or "%20"


class Server:
    """Library errors leave here as `Unreachable` or `Refused`."""

    def __init__(self, credential: Credential, retry_s: float) -> None:
        self.credential = credential
        self.headers = {"Authorization": f"Bearer {credential.token}"}
        # A server that has never answered is probably not restarting, so it is not waited for.
        self.has_answered = False
        self.retry_s = retry_s
        self._closed = False
        self._tls: ssl.SSLContext | None = None
        self._http: httpx.AsyncClient | None = None

    async def aclose(self) -> None:
        self._closed = True
        if self._http:
            await self._http.aclose()

    async def patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat something that is safe to repeat, until the server has been failing for ``retry_s``."""
        pauses, give_up_at = backoff(0.1, 2), None
        while True:
            try:
                return await attempt()
            except Unreachable as error:
                give_up_at = give_up_at or anyio.current_time() + self.retry_s
                if (
                    not self.has_answered
                    or error.code in ("internal_error", DISK_FULL)
                    or anyio.current_time() >= give_up_at
                ):
                    raise
            await anyio.sleep(next(pauses))

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        *,
        repeatable: bool = False,
    ) -> Any:
        import httpx

        content = None if body is None else encode(body)
        params = {key: value for key, value in (query or {}).items() if value is not None}
        if params:  # Given apart, they would replace the path's own query.
            path = str(httpx.URL(path).copy_merge_params(params))

        async def attempt() -> Any:
            async with self.stream(method, path, content=content) as response:
                data = await response.aread()
            try:
                return decode(data) if data else None
            except Refused:
                raise server_error(self.credential.url, response.status_code, data) from None

        return await (self.patiently(attempt) if repeatable or method == "GET" else attempt())

    @asynccontextmanager
    async def stream(self, method: str, path: str, **request: Any) -> AsyncIterator["httpx.Response"]:
        tls = await self.tls()
        if self._closed:
            raise Refused("closed", "the client has been closed")
        self._http = self._http or self._client(tls, self.headers)
        with self._errors():
            async with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    raise self.credential.refusal(response.status_code, await response.aread())
                self.has_answered = True
                yield response

    async def fetch(self, path: str, write: Callable[[bytes], object]) -> None:
        """Stream a large body in one thread, which also calls ``write``.

        httpx reads 64 KiB at a time through the event loop, which takes twice as long.
        """
        url, opener = self.credential.url, self.credential.opener(await self.tls())

        def chunks() -> Generator[bytes, None, None]:
            try:
                with opener.open(
                    urllib.request.Request(url + path, headers=self.headers), timeout=_IDLE_S
                ) as response:
                    if response.status != 200:
                        raise server_error(url, response.status, response.read(CHUNK_BYTES))
                    while chunk := response.read(CHUNK_BYTES):
                        yield chunk
                    if response.length:
                        raise Unreachable(
                            f"lost the connection to {url} with {response.length:,} bytes to come"
                        )
            except (URLError, ssl.SSLCertVerificationError) as error:
                raise self.credential.unreachable(error) from error
            except (OSError, HTTPException) as error:
                raise Unreachable(f"lost the connection to {url}: {innermost(error)}") from error

        def copy() -> None:
            with closing(chunks()) as body:
                for chunk in body:
                    anyio.from_thread.check_cancelled()
                    write(chunk)

        await anyio.to_thread.run_sync(copy, abandon_on_cancel=True)

    async def tls(self) -> ssl.SSLContext | None:
        if self._tls is None and self.credential.url.startswith("https:"):
            self._tls = self.credential.tls_context(
                await self._offered_ca() if self.credential.fingerprint else None
            )
        return self._tls

    async def _offered_ca(self) -> str:
        # Unverified, and so sent no token. The answer counts only if it matches the fingerprint.
        with self._errors():
            async with self._client(False, {}) as http:
                response = await http.get("/healthz", timeout=CONNECT_S)
        if not response.is_success:
            raise server_error(self.credential.url, response.status_code, response.content)
        try:
            return str(decode(response.content)["ca"])
        except (Refused, KeyError, TypeError):
            return ""

    def _client(self, tls: ssl.SSLContext | bool | None, headers: Mapping[str, str]) -> "httpx.AsyncClient":
        import httpx  # Commands alone never need it.

        proxy = self.credential.proxy()
        return httpx.AsyncClient(
            base_url=self.credential.url,
            headers=headers,
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if tls is None else tls,
            proxy=httpx.Proxy(proxy, ssl_context=self.credential.proxy_tls_context()) if proxy else None,
            trust_env=False,
            timeout=httpx.Timeout(_IDLE_S, connect=CONNECT_S),
            limits=httpx.Limits(max_keepalive_connections=20),  # Unbounded, or long polls starve the rest.
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.TimeoutException as error:
            raise Unreachable(f"{self.credential.url} did not answer in time") from error
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError) as error:
            raise Unreachable(f"lost the connection to {self.credential.url}: {innermost(error)}") from error
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise self.credential.unreachable(error) from error
