"""The parts of one running server, as the routes reach them. No part is handed this: each gets what it uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ._access.tokens import Tokens
from ._access.vault import Vault
from ._agents.identities import Identities
from ._agents.registry import Agents
from ._cluster.metrics import Metrics
from ._cluster.signals import Signals
from ._cluster.tasks import Tasks
from ._commands.commands import Commands
from ._commands.erasure import Erasure
from ._commands.parsers import Parsers
from ._commands.progress import Progress
from ._delivery.handshake import Handshake
from ._events.log import EventLog
from ._store import Database
from ._store.blobs import BlobStore
from ._store.space import Space
from ._streams.callers import Callers
from ._streams.following import Following
from ._streams.hubs import Hubs
from ._streams.inputs import Inputs
from ._streams.peers import Peers

if TYPE_CHECKING:
    from ._access.authority import Authority
    from ._jobs.jobs import Jobs


@dataclass(frozen=True, kw_only=True)
class Node:
    public_url: str
    database: Database
    blobs: BlobStore
    space: Space
    signals: Signals
    tasks: Tasks
    metrics: Metrics
    vault: Vault
    authority: "Authority | None"  # Set when clients are to pin the server's own CA.
    tokens: Tokens
    agents: Agents
    identities: Identities
    handshake: Handshake
    commands: Commands
    erasure: Erasure
    parsers: Parsers
    load_jobs: Callable[[], "Jobs"]
    events: EventLog
    progress: Progress
    inputs: Inputs
    peers: Peers
    hubs: Hubs
    following: Following
    stream_callers: Callers

    @cached_property
    def jobs(self) -> "Jobs":
        """Loaded on first use, since most embedded runs have none."""
        return self.load_jobs()
