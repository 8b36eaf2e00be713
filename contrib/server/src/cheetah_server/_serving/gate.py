"""The one door. Every request but ``/healthz`` has its Host, Origin and credential checked here.

It stands in front of routing, so a new route is protected without doing anything. The path alone says which
credential counts: a session for the dashboard, a secret between nodes, and a bearer token for all the rest.
"""

from collections.abc import Collection
from functools import cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from cheetah_core.protocol import CheetahError, Refused

from .._access.caller import Caller
from .._node import Node
from .._refusals import error_response
from .._sockets.routes import router as sockets


@cache
def rest_app() -> ASGIApp:
    """Loaded on first use, since most embedded runs use only WebSockets."""
    from .._api.app import build_app

    return build_app()


class Gate:
    def __init__(self, node: Node, hosts: Collection[str]) -> None:
        self._node = node
        self._hosts = hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, state = scope["path"], scope.setdefault("state", {})
        state["node"] = self._node
        app: ASGIApp = rest_app() if scope["type"] == "http" else sockets
        if path.startswith(
            "/v1/node/"
        ):  # Its secret is for this node alone, whatever name it was reached by.
            try:
                self._node.peers.authenticate(
                    Headers(scope=scope).get("authorization", "").removeprefix("Bearer ")
                )
            except Refused as error:
                app = error_response(error)
        elif path != "/healthz":
            headers = Headers(scope=scope)
            try:
                self._check_site(scope, headers)
                if scope["type"] == "http" and (path == "/" or path.startswith("/ui/")):
                    app = await self._admit_to_dashboard(Request(scope, receive))
                else:
                    state["identity"] = await self._identify(path, headers)
            except CheetahError as error:
                app = error_response(error)
        await app(scope, receive, send)

    async def _admit_to_dashboard(self, request: Request) -> ASGIApp:
        from .. import _dashboard  # Not at startup: most embedded runs never show a page.

        try:
            request.state.identity = await _dashboard.identify(self._node, request)
        except CheetahError as error:
            return _dashboard.refusal(request, error)
        return _dashboard.app

    def _check_site(self, scope: Scope, headers: Headers) -> None:
        """Loopback is no protection from a web page, which can point its own name at it."""
        host = headers.get("host", "")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if name not in self._hosts and name != scope["server"][0]:
            raise Refused(
                "forbidden",
                f"the Host {host[:100]!r} is not this server's; set --public-url or allowed_hosts",
            )
        own = f"{'https' if scope['scheme'] in ('https', 'wss') else 'http'}://{host}"
        if headers.get("origin") not in (None, own, self._node.public_url):
            raise Refused("forbidden", "requests from another site's pages are not accepted")

    async def _identify(self, path: str, headers: Headers) -> object:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Refused("unauthorized", "a token is needed, as `Authorization: Bearer TOKEN`")
        if path == "/v1/enroll":
            return await self._node.tokens.find(secret, "join")
        if path == "/v1/agent/connect":
            return await self._node.handshake.admit(self._node.agents.authenticate(secret))
        if path.startswith("/v1/agent/"):
            return await self._node.agents.authenticate(secret)
        caller = Caller.of(await self._node.tokens.find(secret, "caller"))
        return caller if path in ("/metrics", "/v1/whoami") else caller.require_more_than_metrics()
