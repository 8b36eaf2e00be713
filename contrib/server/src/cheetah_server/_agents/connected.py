"""The agents that are connected to this node."""

from typing import Generic, Protocol, TypeVar

from .._store import Row


class Link(Protocol):
    agent: Row

    def close(self, reason: str) -> None: ...


L = TypeVar("L", bound=Link)


class Connected(Generic[L]):
    def __init__(self, realm: str) -> None:
        self._realm = realm
        self.by_id: dict[str, L] = {}
        self.by_name: dict[str, L] = {}  # Only those of this node's realm.

    def add(self, link: L) -> None:
        self.by_id[link.agent["id"]] = link
        if link.agent["realm"] == self._realm:
            self.by_name[link.agent["name"]] = link

    def update(self, agent_id: str, values: Row) -> None:
        """Bring the row of an agent up to date, if it is here."""
        if link := self.by_id.get(agent_id):
            self.discard(link)
            link.agent |= values
            self.add(link)

    def discard(self, link: L) -> None:
        for links, key in ((self.by_id, link.agent["id"]), (self.by_name, link.agent["name"])):
            if links.get(key) is link:
                del links[key]
