"""Who a request is from, and what it names."""

import re
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request

from cheetah_core.protocol import Refused, validate

from .._access.caller import Caller
from .._node import Node

PAGE_ROWS = 50

Q = TypeVar("Q", bound=BaseModel)
T = TypeVar("T")


@dataclass(frozen=True)
class Visit:
    node: Node
    caller: Caller
    form: dict[str, str]
    session_id: str = ""  # Empty only while signing in.

    @property
    def csrf(self) -> str:
        return self.node.vault.mac(f"csrf:{self.session_id}".encode()).hex()

    @property
    def can_cancel(self) -> bool:
        return self.caller.role != "viewer"


class Paged(BaseModel):
    model_config = ConfigDict(extra="ignore")

    cursor: int | None = Field(default=None, ge=0, lt=2**53)


def visit_of(request: Request) -> Visit:
    visit: Visit = request.state.identity
    return visit


def named(request: Request, key: str) -> str:
    value: str = request.path_params[key]
    if len(value) > 256 or not value.isprintable():
        raise Refused("not_found", "there is no page at this address")
    return value


def filters(request: Request) -> dict[str, str]:
    """The query, without the fields that a form left blank."""
    return {key: value.strip() for key, value in request.query_params.items() if value.strip()}


def query(request: Request, model: type[Q]) -> Q:
    return validate(model, filters(request))


def fields_of(request: Request, model: type[BaseModel]) -> dict[str, Any]:
    """The part of the query that a model which forbids extras has fields for."""
    return {key: value for key, value in filters(request).items() if key in model.model_fields}


def one_page(request: Request, items: list[T]) -> tuple[list[T], int | None]:
    """The part of a whole list that the request asks for, and the cursor of the next."""
    start = query(request, Paged).cursor or 0
    end = start + PAGE_ROWS
    return items[start:end], end if end < len(items) else None


def link(request: Request, **changes: Any) -> str:
    """This page with another query. None removes a key."""
    kept = {key: value for key, value in (filters(request) | changes).items() if value is not None}
    return f"{request.scope['path']}?{urlencode(kept)}".removesuffix("?")


def own_page(address: str) -> str:
    """``address`` if it is the dashboard's, and otherwise the front page."""
    return address if re.fullmatch(r"/(ui/[\w/.-]*)?(\?[!-~]*)?", address, re.ASCII) else "/"
