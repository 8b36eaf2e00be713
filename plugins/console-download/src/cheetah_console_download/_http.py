"""HTTP for one download at a time. Importing this loads httpx, so only the first download does.

It uses httpx's transport and no client: a client would keep cookies between commands, log whole URLs,
and reuse a connection to one address for a name that its certificate was never checked against.
No message quotes the server, since a server can echo a secret.
"""

import base64
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import httpcore
import httpx
import trio

from cheetah_core import ActionError, Origin, Origins
from cheetah_core.protocol import innermost

from ._params import Settings
from ._route import Route, find_routes

MAX_REDIRECTS = 10

_CONNECT_S = 10
_HOST = re.compile(r"^((?:\w+:)?//(?:[^/?#]*@)?)([^/?#:]+)")
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "identity", "User-Agent": "cheetah"}

# At its own 64 KiB, going round the event loop takes longer than hashing and writing.
httpcore.AsyncHTTP11Connection.READ_NUM_BYTES = 1024 * 1024


class _TlsForHost:
    """A TLS context that asks for and verifies ``host``, whichever address is dialled.

    httpcore's ``sni_hostname`` extension would do, except that it is ignored inside a proxy's tunnel.
    """

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._context = context
        self._host = host.rstrip(".")
        self.set_alpn_protocols = context.set_alpn_protocols

    def wrap_bio(self, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO, **_: Any) -> ssl.SSLObject:
        return self._context.wrap_bio(incoming, outgoing, server_hostname=self._host)


class Body:
    """A successful response, not yet read."""

    def __init__(self, response: httpx.Response, url: httpx.URL, origin: Origin, idle_s: float) -> None:
        # A redirect's query is often a signature, which is as good as a password.
        self.url = f"{origin}{url.raw_path.decode().partition('?')[0]}"
        self.headers: Mapping[str, str] = response.headers
        declared = "" if "transfer-encoding" in self.headers else self.headers.get("content-length", "")
        self.length = int(declared) if declared.isdecimal() else None
        self._response = response
        self._origin = origin
        self._idle_s = idle_s

    async def pour(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Hand over the bytes as they were sent, with no content coding undone."""
        chunks = self._response.aiter_raw()
        try:
            async for chunk in chunks:
                await write(chunk)
        except httpx.TransportError as error:
            so_far = f"{self._response.num_bytes_downloaded:,}"
            so_far += " bytes" if self.length is None else f" of {self.length:,} bytes"
            if isinstance(error, httpx.TimeoutException):
                message = f"{self._origin} sent nothing for {self._idle_s:g} s, after {so_far}"
                raise ActionError("stalled", message) from None
            raise ActionError(
                "incomplete", f"the response of {self._origin} broke off after {so_far}"
            ) from None
        finally:
            # Closing the outer generator would leave httpx's inner ones to the garbage collector.
            # A cancellation at the socket unwinds them all.
            with trio.move_on_after(0, shield=True), suppress(httpx.TransportError):
                async for _ in chunks:
                    pass


class Fetcher:
    """Follows URLs under origin policy. It keeps its last connection for the next one."""

    def __init__(self, tls: ssl.SSLContext, origins: Origins, settings: Settings) -> None:
        self._tls = tls
        self._origins = origins
        self._settings = settings
        self._held: tuple[Route, httpx.AsyncHTTPTransport] | None = None

    async def aclose(self) -> None:
        held, self._held = self._held, None
        if held:
            await held[1].aclose()

    @asynccontextmanager
    async def open(self, address: str, secrets: Mapping[str, str]) -> AsyncIterator[Body]:
        """GET ``address``. ``secrets`` are headers, sent until a redirect leaves its origin."""
        url, origin = _parse(address)
        private = httpx.Headers({name: value.strip() for name, value in secrets.items()})
        for _ in range(MAX_REDIRECTS + 1):
            if url.userinfo:
                login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
                private.setdefault("Authorization", f"Basic {login}")
            response = await self._get(url, origin, private)
            try:
                if not response.has_redirect_location:
                    _require_whole_file(response, origin)
                    yield Body(response, url, origin, self._settings.idle_timeout_s)
                    return
            finally:
                await response.aclose()
            try:
                url, following = _parse(response.headers["location"], base=url)
            except ActionError:
                raise ActionError(
                    "invalid_url", f"{origin} redirects to no valid http or https URL"
                ) from None
            if following != origin:
                origin, private = following, httpx.Headers()
        raise ActionError("too_many_redirects", f"still being redirected after {MAX_REDIRECTS} hops")

    async def _get(self, url: httpx.URL, origin: Origin, private: httpx.Headers) -> httpx.Response:
        headers = httpx.Headers({"Host": url.netloc.decode(), **_HEADERS})
        headers.update(private)
        idle_s = self._settings.idle_timeout_s
        routes = list(await find_routes(origin, self._origins, self._settings))
        # The server may have closed a kept connection just now, so that attempt is an extra one.
        kept = [self._held[0]] if self._held and self._held[0] in routes else []
        why = "it has no address"
        for attempt, route in enumerate(kept + routes):
            request = httpx.Request(
                "GET",
                url.copy_with(host=route.host, userinfo=b"", fragment=None),
                headers=headers,
                extensions={"timeout": httpx.Timeout(idle_s, connect=min(_CONNECT_S, idle_s)).as_dict()},
            )
            try:
                # One limit for the whole head, or a server could trickle it for ever.
                with trio.fail_after(idle_s + min(_CONNECT_S, idle_s)):
                    return await (await self._transport(route)).handle_async_request(request)
            except httpx.ConnectTimeout:
                why = "the connection timed out"
            except httpx.ConnectError as error:
                why = innermost(error)
            except httpx.ProxyError as error:
                why = f"it answered HTTP {str(error)[:3]}"
            except (httpx.TimeoutException, trio.TooSlowError):
                raise ActionError("stalled", f"{origin} did not answer within {idle_s:g} s") from None
            except httpx.TransportError:
                if attempt >= len(kept):
                    raise ActionError(
                        "bad_response", f"{origin} hung up, or did not answer in HTTP"
                    ) from None
            await self.aclose()
        via = " through the proxy" if routes and routes[0].proxy else ""
        raise ActionError("connect_error", f"cannot connect to {origin}{via}: {why}")

    async def _transport(self, route: Route) -> httpx.AsyncHTTPTransport:
        if self._held is None or self._held[0] != route:
            await self.aclose()
            tls = cast(ssl.SSLContext, _TlsForHost(self._tls, route.origin.host))
            self._held = route, httpx.AsyncHTTPTransport(verify=tls, proxy=self._proxy(route))
        return self._held[1]

    def _proxy(self, route: Route) -> httpx.Proxy | None:
        if route.proxy is None:
            return None
        try:
            url, origin = _parse(route.proxy)
        except ActionError:
            raise ActionError("connect_error", "the agent's proxy is not an http or https URL") from None
        return httpx.Proxy(url, ssl_context=self._tls if origin.scheme == "https" else None)


def _parse(address: str, base: httpx.URL | None = None) -> tuple[httpx.URL, Origin]:
    # httpx has rules of its own for a name that is not ASCII, so it is given the one that policy judges.
    if (match := _HOST.match(address)) and not match[2].isascii():
        address = match[1] + Origin.of(f"http://{match[2]}").host + address[match.end() :]
    try:
        url = base.join(address) if base else httpx.URL(address)
        return url, Origin.of(str(url))
    except (httpx.InvalidURL, ValueError):
        raise ActionError("invalid_url", "the URL is not valid") from None


def _require_whole_file(response: httpx.Response, origin: Origin) -> None:
    status = response.status_code
    if not response.is_success or status == httpx.codes.PARTIAL_CONTENT:
        answer = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
        raise ActionError("http_error", f"{origin} answered {answer}", details={"status": status})
