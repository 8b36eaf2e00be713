"""The ASGI application."""

from functools import cached_property
from typing import Any

from fastapi import FastAPI

from .._node import Node
from . import admin, agents, callers, commands, errors, events, jobs, streams

ROUTERS = (
    commands.router,
    callers.router,
    streams.router,
    agents.router,
    jobs.router,
    events.router,
    admin.router,
)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return self._document

    @cached_property
    def _document(self) -> dict[str, Any]:
        from .openapi.document import complete  # Not at startup: few servers are ever asked for it.

        return complete(super().openapi(), ROUTERS)


def build_app(node: Node) -> FastAPI:
    app = _App(title="Cheetah", version="1", docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.node = node
    errors.install(app)
    for router in ROUTERS:
        app.include_router(router)
    return app
