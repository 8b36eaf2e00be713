"""Reaches ``acme://NAME`` at the address that the owner's settings give for that name."""

from dataclasses import replace

from cheetah_core import Model, hookimpl
from cheetah_transport_websocket import WebSocketTransport


class Settings(Model):
    places: dict[str, str] = {}


class ByName:
    schemes = ("acme",)

    def __init__(self, places):
        self._places = places
        self._inner = WebSocketTransport()

    def _located(self, credential):
        return replace(credential, url=self._places[credential.url.removeprefix("acme://")])

    async def enroll(self, invitation, name):
        return replace(await self._inner.enroll(self._located(invitation), name), url=invitation.url)

    def open_endpoint(self, credential):
        return self._inner.open_endpoint(self._located(credential))


@hookimpl
def cheetah_register_transports(settings):
    return [ByName(settings.places)]
