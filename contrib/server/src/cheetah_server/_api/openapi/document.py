"""The server's document. FastAPI describes what routes take, and `answers` says what they give."""

from collections.abc import Iterable

from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from cheetah_core.protocol import Outcome, Record

from ..._refusals import STATUSES
from .. import shapes
from .schemas import Schema, portable, ref

_ABOUT = "Times are milliseconds since 1970. A later server may add fields, error codes and types of events."
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_NOT_JSON: dict[str | None, Schema] = {
    "bytes": {"description": "The bytes.", "content": _BYTES},
    "text": {"description": "The text.", "content": {"text/plain": {"schema": {"type": "string"}}}},
    None: {"description": "Done."},
}


def _json(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _refusals() -> Schema:
    codes = "; ".join(f"`{code}` is {status}" for code, status in STATUSES.items())
    return {
        "Refused": _json(
            f"Refused. The status follows from the code: {codes}; others are 400.",
            ref("Refusal"),
        ),
        "Unavailable": _json(
            "The server cannot answer just now. Repeating the request may work.", ref("Refusal")
        ),
    }


def complete(document: Schema, routers: Iterable[APIRouter]) -> Schema:
    """Add to what FastAPI has made of the routes."""
    routes = [route for router in routers for route in router.routes if isinstance(route, APIRoute)]
    names = {vars(route.endpoint)["answer"] for route in routes} - _NOT_JSON.keys()
    answers, shared = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(getattr(shapes, name))) for name in (*names, "Refusal")],
        ref_template="#/components/schemas/{model}",
    )
    for route in routes:
        name = vars(route.endpoint)["answer"]
        success = _NOT_JSON.get(name) or _json(route.description, answers[name, "validation"])
        for method in route.methods or ():
            operation = document["paths"][route.path][method.lower()]
            operation["operationId"] = route.name
            operation["responses"] = {
                str(route.status_code or 200): success,
                "4XX": {"$ref": "#/components/responses/Refused"},
                "503": {"$ref": "#/components/responses/Unavailable"},
            }
            if vars(route.endpoint)["takes_bytes"]:
                operation["requestBody"] = {"required": True, "content": _BYTES}
            if any(each["name"] == "range" for each in operation.get("parameters", ())):
                operation["responses"]["206"] = {"description": "The range.", "content": _BYTES}
                operation["responses"]["416"] = {"description": "The range starts past the end."}

    schemas = document["components"]["schemas"] | shared["$defs"]
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for whole in (
        schemas[Outcome.__name__],
        schemas[Record.__name__],
    ):  # Their defaults are for older servers.
        whole["required"] = list(whole["properties"])
        for field in whole["properties"].values():
            field.pop("default", None)
    document["components"] = {
        "schemas": {
            name: portable(schemas[name], lambda target: {"$ref": target}) for name in sorted(schemas)
        },
        "responses": _refusals(),
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    document["info"]["description"] = _ABOUT
    document["security"] = [{"token": []}]
    document["paths"]["/healthz"]["get"]["security"] = []
    return document
