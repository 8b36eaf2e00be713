"""Every route that a server answers: the OpenAPI document, the API and the dashboard."""

from fastapi import FastAPI

from cheetah_server import _dashboard
from cheetah_server._api.app import ROUTERS
from cheetah_server._sockets.routes import router as sockets


def route_table():
    bare = FastAPI(docs_url=None, redoc_url=None)
    return [route for part in (bare, *ROUTERS, sockets, _dashboard.app) for route in part.routes]
