"""The way to a server, for agents and callers alike: pinned TLS, the proxy, HTTP and WebSockets.

It needs the ``connection`` extra. Each library is imported on first use, since many programs need only one.
"""

import hashlib
import re
import ssl
import time
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import sniffio

from ..protocol import CheetahError, Refused, Unreachable, decode, innermost, server_error, ungrouped
from ._credentials import Credential
from ._hangups import UntilHangup, outlast_hangup
from ._httpcore import load_httpcore
from ._proxies import proxy_for
from ._state import write_private
from ._tls import EagerTls

if TYPE_CHECKING:
    import httpx

_CONNECT_S = 10
_IDLE_S = 120  # A transfer that moves nothing for this long has failed.
_MAX_UNVERIFIED_BYTES = 64 * 1024
# What a proxy says of a request's own shape, and so would say again.
_FINAL_STATUSES = {
    411: ("invalid_request", "it wants the length of a body in advance"),
    413: ("too_large", "the body is over its size limit"),
    414: ("too_large", "the URL is over its size limit"),
    415: ("invalid_request", "it does not take a body of this type"),
    431: ("too_large", "the headers are over its size limit"),
}


class ServerConnection:
    """One server, on trio or asyncio. Library errors leave here as `Unreachable` or `Refused`.

    Nothing is dialled until it is needed. Its owner must `aclose` it. A pinned CA is kept in the
    folder ``authorities``, which spares each short-lived caller a connection to fetch it.
    """

    def __init__(self, credential: Credential, *, authorities: Path | None = None) -> None:
        self._authorities = authorities
        self.url = credential.url
        self.has_answered = False
        self._fingerprint = credential.fingerprint
        self._headers = {"Authorization": f"Bearer {credential.token}"}
        self._proxy = proxy_for(self.url)
        self._closed = False
        self._tls: ssl.SSLContext | None = None
        self._http: httpx.AsyncClient | None = None
        self._blocking_http: httpx.Client | None = None

    async def aclose(self) -> None:
        self._closed = True
        if self._blocking_http:
            self._blocking_http.close()
        if self._http:
            await self._http.aclose()

    async def trust(self) -> ssl.SSLContext | None:
        """What verifies the server, or None for http. `Refused` if another one answers in its place."""
        if self._tls is None and self.url.startswith("https:"):
            self._tls = await self._pinned() if self._fingerprint else ssl.create_default_context()
        if self._closed:
            raise Refused("closed", "the client has been closed")
        return self._tls

    @asynccontextmanager
    async def open_websocket(
        self, path: str, *, max_bytes: int, keepalive: bool = True
    ) -> AsyncIterator[Any]:
        """An authenticated connection of websockets', for the running loop. It raises `ConnectionClosed` in use.

        :param max_bytes: The largest message to accept.
        :param keepalive: Send pings, for a protocol with no heartbeat of its own.
        """
        from websockets.exceptions import InvalidStatus, WebSocketException

        tls = await self.trust()
        connect: Any
        failures: tuple[type[Exception], ...] = (OSError, EOFError, WebSocketException)
        if sniffio.current_async_library() == "trio":
            import trio
            from websockets.trio.client import connect

            from ._trio_websocket import create_connection

            if tls:
                tls.sslobject_class = EagerTls
            connect = partial(connect, create_connection=create_connection)
            failures += (trio.BrokenResourceError, trio.TooSlowError)
        else:
            from websockets.asyncio.client import connect
        dial = connect(
            f"ws{self.url.removeprefix('http')}{path}",
            additional_headers=self._headers,
            proxy=self._proxy,
            compression=None,
            open_timeout=_CONNECT_S,
            ping_interval=20 if keepalive else None,
            close_timeout=1,
            max_size=max_bytes,
            **({"ssl": tls} if tls else {}),
        )
        async with AsyncExitStack() as stack:
            try:
                with ungrouped():
                    socket = await stack.enter_async_context(dial)
            except InvalidStatus as error:
                raise server_error(self.url, error.response.status_code, bytes(error.response.body)) from None
            except failures as error:
                raise self._unreachable(error) from error
            self.has_answered = True
            yield socket

    @asynccontextmanager
    async def open_response(
        self, method: str, path: str, content: bytes | AsyncIterator[bytes] | None = None, **request: Any
    ) -> AsyncIterator["httpx.Response"]:
        """A successful response, with its body still to be read. The keywords are httpx's."""
        import httpx

        tls = await self.trust()
        self._http = self._http or httpx.AsyncClient(headers=self._headers, **self._options(tls))
        body = UntilHangup(content) if isinstance(content, AsyncIterator) else content
        extensions = {"trace": outlast_hangup} if sniffio.current_async_library() == "trio" else {}
        with self._translated():
            async with self._http.stream(
                method, path, content=body, extensions=extensions, **request
            ) as response:
                if not response.is_success:
                    said = b""
                    with suppress(httpx.HTTPError, ssl.SSLError):  # The status counts, even with no body.
                        said = await response.aread()
                    raise self._refusal(response.status_code, said)
                self.has_answered = True
                yield response

    async def request(
        self, method: str, path: str, content: bytes | AsyncIterator[bytes] | None = None, **request: Any
    ) -> Any:
        """The JSON of `open_response`'s answer, or None if it is empty."""
        async with self.open_response(method, path, content, **request) as response:
            body = await response.aread()
        try:
            return decode(body) if body else None
        except Refused:
            raise server_error(self.url, response.status_code, body) from None

    async def blocking_body(self, path: str, chunk_bytes: int) -> Generator[bytes, None, None]:
        """A large body, for a thread to read and close. Through the event loop it takes twice as long."""
        import httpx

        tls = await self.trust()
        http = self._blocking_http = self._blocking_http or httpx.Client(
            headers=self._headers, **self._options(tls)
        )

        def chunks() -> Generator[bytes, None, None]:
            with self._translated(), http.stream("GET", path) as response:
                if not response.is_success:
                    raise self._refusal(response.status_code, response.read())
                yield from response.iter_bytes(chunk_bytes)

        return chunks()

    async def _pinned(self) -> ssl.SSLContext:
        """Trust the CA that has the token's fingerprint, and it alone."""
        der, kept = b"", self._authorities and self._authorities / f"{self._fingerprint}.der"
        with suppress(OSError):
            der = kept.read_bytes() if kept else b""
        if hashlib.sha256(der).hexdigest() != self._fingerprint:
            der = await self._fetch_authority()
            if kept:
                with suppress(OSError):
                    write_private(kept, der)
        context = ssl.create_default_context(cadata=der)
        # This CA signs for one server only, so the name or address used to reach it does not matter.
        context.check_hostname = False
        return context

    async def _fetch_authority(self) -> bytes:
        import httpx

        body, plain = b"", {"Accept-Encoding": "identity"}
        with self._translated():  # Unverified, and so sent no token.
            async with (
                httpx.AsyncClient(headers=plain, **self._options(False)) as http,
                http.stream("GET", "/healthz", timeout=_CONNECT_S) as response,
                aclosing(response.aiter_raw()) as chunks,  # type: ignore[type-var]
            ):
                async for chunk in chunks:
                    if len(body := body + chunk) > _MAX_UNVERIFIED_BYTES:
                        break
        if not response.is_success:
            raise server_error(self.url, response.status_code, body)
        der = b""
        with suppress(Refused, KeyError, TypeError, ValueError):
            der = ssl.PEM_cert_to_DER_cert(str(decode(body)["ca"]))
        if hashlib.sha256(der).hexdigest() != self._fingerprint:
            raise Refused("wrong_server", f"{self.url} does not have the CA that the token was issued under")
        return der

    def _options(self, tls: ssl.SSLContext | bool | None) -> dict[str, Any]:
        import httpx

        load_httpcore()
        # An https:// proxy is verified by the system's authorities, whatever the server's is.
        proxy_tls = ssl.create_default_context() if (self._proxy or "").startswith("https:") else None
        return {
            "base_url": self.url,
            "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if tls is None else tls,
            "proxy": httpx.Proxy(self._proxy, ssl_context=proxy_tls) if self._proxy else None,
            "trust_env": False,
            "timeout": httpx.Timeout(_IDLE_S, connect=_CONNECT_S),
            "limits": httpx.Limits(max_keepalive_connections=20),  # Unbounded, or long polls starve the rest.
        }

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.TimeoutException as error:
            raise Unreachable(f"{self.url} did not answer in time") from error
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError) as error:
            raise Unreachable(f"lost the connection to {self.url}: {innermost(error)}") from error
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: BaseException) -> Unreachable:
        reason = innermost(error)
        if dates := re.search(r"certificate (has expired|is not yet valid)", reason):
            other = "the server's" if self._fingerprint else "the certificate's dates"
            reason = (
                f"the {dates[0]} by this machine's clock, which says "
                f"{time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}; check that clock, and {other}"
            )
        elif self._fingerprint and "certificate verify failed" in reason:
            reason = "it does not have the CA that the token was issued under"
        route = f" through the proxy {urlsplit(self._proxy).netloc.rpartition('@')[2]}" if self._proxy else ""
        return Unreachable(f"cannot reach {self.url}{route}: {reason}")

    def _refusal(self, status: int, body: bytes) -> CheetahError:
        """Like `server_error`, but a proxy's answer is final too if repeating the request cannot change it."""
        error = server_error(self.url, status, body)
        if isinstance(error, Unreachable) and status in _FINAL_STATUSES:
            code, cause = _FINAL_STATUSES[status]
            return Refused(code, f"a proxy in front of {self.url} answered with HTTP {status}: {cause}")
        return error
