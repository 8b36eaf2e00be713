"""Listens for cooperative pages, and serves the script that they include.

A connection gets in only from an origin that policy allows, with a token for that origin. All that it
can then do is answer requests about its own document.
"""

import errno
import logging
import os
import secrets
import ssl
from contextlib import suppress
from http import HTTPStatus
from typing import Literal

import trio
from websockets import ConnectionClosed, Request, Response
from websockets.frames import CloseCode
from websockets.trio.server import ServerConnection, serve

from cheetah_core import ActionError, CheetahError, ConfigError, Model, Origin, Origins, Refused
from cheetah_core.protocol import decode, validate
from cheetah_core.support import is_loopback, printable

from ..._origins import confirm
from ..._settings import PageSettings
from ..._support.home import page_secret, secret_path
from ..._tabs.provider import Tabs
from ...page import site_script
from .page import CooperativePage, send
from .tokens import MAX_TTL_S, check_token, expired

_HELLO_BYTES = 4096
_REPLY_BYTES = 32 * 1024 * 1024
_MAX_STRANGERS = 256
_RETRY_S = 1

log = logging.getLogger("cheetah.agent")
# The library would log each connection, and a traceback for each port scan.
_quiet = logging.Logger("cheetah.pages", logging.CRITICAL)


class _Hello(Model):
    type: Literal["hello"]
    token: str
    resume: str | None = None
    revision: int = 1  # Of the script.


async def serve_pages(
    settings: PageSettings, origins: Origins, tabs: Tabs, *, task_status: trio.TaskStatus[None]
) -> None:
    door, tls = _Door(settings, origins, tabs), _tls(settings)
    listeners = await _listen(settings)
    task_status.started()
    if listeners is None:
        # It may be this same agent, beside which its settings are being checked.
        log.warning("port %d is in use; pages cannot connect until it is free", settings.port)
        while (listeners := await _listen(settings)) is None:
            await trio.sleep(_RETRY_S)
    await serve(
        door.admit,
        listeners=listeners,
        ssl=tls,
        process_request=door.route,
        compression=None,
        server_header=None,
        max_size=_HELLO_BYTES,
        max_queue=1,
        close_timeout=1,
        logger=_quiet,
    )


async def _listen(settings: PageSettings) -> list[trio.SocketListener] | None:
    try:
        return await trio.open_tcp_listeners(settings.port, host=settings.host)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return None
        where = f"{settings.host}:{settings.port}"
        raise ConfigError(f"cannot listen for pages on {where}: {error.strerror}") from None


def _tls(settings: PageSettings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        key = settings.tls_key and os.path.expanduser(settings.tls_key)
        context.load_cert_chain(os.path.expanduser(settings.tls_cert), key, password="")
    except OSError as error:
        raise ConfigError(f"cannot load pages.tls_cert and pages.tls_key: {error.strerror}") from None
    return context


class _Door:
    def __init__(self, settings: PageSettings, origins: Origins, tabs: Tabs) -> None:
        self._tls = bool(settings.tls_cert)
        self._origins = origins
        self._tabs = tabs
        self._pages: dict[str, CooperativePage] = {}
        self._strangers = 0
        self._secret_path = secret_path()
        page_secret(self._secret_path)

    def route(self, socket: ServerConnection, request: Request) -> Response | None:
        if not self._tls and not _names_loopback(request):
            return socket.respond(HTTPStatus.MISDIRECTED_REQUEST, "This agent answers only on loopback.\n")
        if request.path.partition("?")[0] == "/cheetah.js":
            response = socket.respond(HTTPStatus.OK, site_script())
            del response.headers["Content-Type"]
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
            response.headers["Access-Control-Allow-Origin"] = "*"
            return response
        if request.path != "/":
            return socket.respond(HTTPStatus.NOT_FOUND, "Only /cheetah.js is served here.\n")
        if self._strangers >= _MAX_STRANGERS:
            return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, "Too many pages are connecting.\n")
        return None

    async def admit(self, socket: ServerConnection) -> None:
        """A refusal is a message and not an HTTP status, which a browser would hide from the page."""
        with suppress(ConnectionClosed):
            try:
                page, revision = await self._identify(socket)
            except CheetahError as refusal:
                log.info("refused a page: %s", printable(refusal.message))
                await send(socket, {"type": "refused", "code": refusal.code, "message": refusal.message})
                await socket.aclose(CloseCode.POLICY_VIOLATION)
                return
            socket.protocol.max_message_size = _REPLY_BYTES
            try:
                await page.serve(socket, revision)
            finally:
                if page.ended:
                    self._pages.pop(page.key, None)

    async def _identify(self, socket: ServerConnection) -> tuple[CooperativePage, int]:
        assert socket.request
        self._strangers += 1
        try:
            origin = await self._check_origin(socket.request.headers.get_all("Origin"))
            challenge, began = secrets.token_urlsafe(24), trio.current_time()
            with trio.fail_after(MAX_TTL_S):
                await send(socket, {"type": "challenge", "challenge": challenge})
                hello = validate(_Hello, decode(await socket.recv()))
        except trio.TooSlowError:
            raise expired() from None
        finally:
            self._strangers -= 1
        age_s = trio.current_time() - began
        secret = await trio.to_thread.run_sync(page_secret, self._secret_path)
        label = check_token(hello.token, secret, origin=origin, challenge=challenge, age_s=age_s).label
        page = self._pages.get(hello.resume or "")
        # A document that is connected and staying keeps its place, even if another tab has its key.
        if page and page.busy and not page.ended and (page.origin, page.traits["label"]) == (origin, label):
            return page, hello.revision
        if self._tabs.full:
            raise Refused("too_many_tabs", "the agent has as many tabs as it may")
        page = CooperativePage(origin, label, self._origins)
        self._pages[page.key] = page
        self._tabs.adopt(page)
        return page, hello.revision

    async def _check_origin(self, headers: list[str]) -> Origin:
        try:
            (url,) = headers
            return await confirm(self._origins, url)
        except (ValueError, OSError, ActionError):
            shown = headers[0][:200] if headers else "a page with no Origin"
            raise Refused("origin_denied", f"the agent's policy.origins does not allow {shown}") from None


def _names_loopback(request: Request) -> bool:
    try:
        (host,) = request.headers.get_all("Host")
        return is_loopback(Origin.of(f"http://{host}").host)
    except (ValueError, ActionError):
        return False
