"""The ASGI application."""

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
        schema = super().openapi()
        text = {"type": "string"}
        fault = {
            "type": "object",
            "properties": {"code": text, "message": text},
            "required": ["code", "message"],
        }
        body = {"type": "object", "properties": {"error": fault}, "required": ["error"]}
        refusal = {"description": "Refused.", "content": {"application/json": {"schema": body}}}
        for operation in (operation for path in schema["paths"].values() for operation in path.values()):
            operation["responses"].pop("422", None)
            operation["responses"]["4XX"] = refusal
        for unused in ("HTTPValidationError", "ValidationError"):
            schema["components"]["schemas"].pop(unused, None)
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
        schema["paths"]["/healthz"]["get"]["security"] = []
        return schema


def build_app(node: Node) -> FastAPI:
    app = _App(title="Cheetah", version="1", docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.node = node
    errors.install(app)
    for router in ROUTERS:
        app.include_router(router)
    return app
