"""The ASGI application."""

from functools import cached_property
from typing import Any

from fastapi import FastAPI

from . import admin, agents, commands, errors, events, jobs, streams

ROUTERS = (
    commands.router,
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


def build_app() -> FastAPI:
    app = _App(title="Cheetah", version="1", docs_url=None, redoc_url=None, redirect_slashes=False)
    errors.install(app)
    for router in ROUTERS:  # Included, each route would be built a second time, during some caller's request.
        app.router.routes += router.routes
    return app
