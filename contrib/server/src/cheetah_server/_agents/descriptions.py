"""What agents said of themselves when they last connected. A fleet has few distinct descriptions."""

import hashlib
from collections import OrderedDict

from cheetah_core.protocol import encode

from .._json import quick_json
from .._store import Database, Row, agents

_CACHED = 256


def digest_of(body: Row) -> str:
    return hashlib.sha256(quick_json(body)).hexdigest()


def indexed(body: Row | None) -> Row:
    """A description with its actions by name. An agent that never connected has none."""
    body = body or {"actions": [], "capabilities": {}, "version": None, "platform": None}
    return {**body, "actions": {action["name"]: action for action in body["actions"]}}


class Descriptions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cache: OrderedDict[str, Row] = OrderedDict()

    def cached(self, digest: str) -> Row | None:
        return self._cache.get(digest)

    def remember(self, digest: str, body: Row | None) -> Row:
        if digest not in self._cache:
            self._cache[digest] = indexed(body)
            if len(self._cache) > _CACHED:
                self._cache.popitem(last=False)
        return self._cache[digest]

    async def of(self, agent: Row) -> Row:
        if (digest := agent["description"]) is None:
            return indexed(None)
        return self._cache.get(digest) or self.remember(
            digest, await self._database.read(agents.description, digest)
        )

    async def actions_json(self, agent: Row) -> bytes:
        """Encoded once, since that takes longer than several commands do."""
        description = await self.of(agent)
        if "actions_json" not in description:
            description["actions_json"] = encode([*description["actions"].values()])
        return bytes(description["actions_json"])
