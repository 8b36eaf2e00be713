"""Builds a node's parts from the bottom up, and starts and stops its background work."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cheetah_core.protocol import Unreachable
from cheetah_core.support import private_dir

from .._access.tokens import Tokens
from .._access.vault import Vault
from .._agents.connected import Connected
from .._agents.descriptions import Descriptions
from .._agents.identities import Identities
from .._agents.registry import Agents
from .._cluster.identity import Identity
from .._cluster.metrics import Metrics
from .._cluster.signals import Signals
from .._cluster.tasks import Tasks
from .._commands.commands import Commands
from .._commands.erasure import Erasure
from .._commands.intake import Intake
from .._commands.parsers import Parsers
from .._commands.progress import Progress
from .._config import ServerConfig
from .._delivery.handshake import Handshake
from .._delivery.link import AgentLink, LinkParts
from .._delivery.results import Results
from .._events.horizon import Horizon
from .._events.intake import EventIntake
from .._events.log import EventLog
from .._jobs.due import serve_due
from .._node import Node
from .._store import Connection, Database, events, nodes, open_engine, settings, sqlite_url
from .._store.blobs import BlobStore
from .._store.objects import open_objects
from .._store.space import Space
from .._streams.callers import Callers
from .._streams.following import Following
from .._streams.hubs import Hubs
from .._streams.inputs import Inputs
from .._streams.peers import Peers
from .._upkeep.retention import Cleaner
from .._upkeep.sweeper import Sweeper

if TYPE_CHECKING:
    from .._access.authority import Authority
    from .._jobs.jobs import Jobs
    from .._jobs.rollout import Rollout


def store_locations(config: ServerConfig, state_dir: Path) -> tuple[str, str]:
    """The database's URL and the blob store's."""
    private_dir(state_dir)
    return config.database or sqlite_url(state_dir / "cheetah.db"), config.blobs or str(state_dir / "blobs")


def _load_authority(connection: Connection) -> "Authority":
    from .._access.authority import Authority  # X.509 is slow to load, and a server on loopback needs none.

    return Authority.load(connection)


@asynccontextmanager
async def open_node(
    config: ServerConfig, state_dir: Path, public_url: str, realm: str = "", peer_url: str = ""
) -> AsyncIterator[Node]:
    """All of a server but its port."""
    database_url, blobs_url = store_locations(config, state_dir)
    identity = Identity(realm, peer_url)
    async with AsyncExitStack() as stack:
        database = Database(stack.enter_context(open_engine(database_url, alone=not realm)))
        stack.push_async_callback(database.aclose)
        objects = open_objects(blobs_url)
        # An embedded run has one user, who may be running it to free some space.
        space = Space(database.file, objects.folder, 0 if realm else config.reserve_mb)
        blobs = BlobStore(database, objects, space)
        await blobs.check_identity()

        def join(connection: Connection) -> "tuple[Vault, Authority | None, str]":
            settings.get_or_create(connection, settings.ACCESS_VERSION, bytes)
            nodes.register(connection, vars(identity), database.read_clock(connection))
            authority = _load_authority(connection) if config.pins_own_ca else None
            return Vault(connection), authority, events.log_id(connection)

        async def leave() -> None:
            with suppress(Unreachable):
                await database.write(nodes.unregister, identity.id, database.now())

        vault, authority, log_id = await database.write(join)
        stack.push_async_callback(leave)
        connected = Connected[AgentLink](realm)
        metrics = Metrics(agents=lambda: len(connected.by_id), is_disk_low=lambda: space.is_low)
        signals, tasks = Signals(database, identity.id, metrics), Tasks(metrics.count_restart)
        stack.push_async_callback(tasks.aclose)

        descriptions, erasure = Descriptions(database), Erasure(database, blobs)
        agents = Agents(realm, database, signals, vault, authority, descriptions, connected)
        results = Results(database, blobs, vault, descriptions, config.retention)
        emitted = EventIntake(database, space)
        link_parts = LinkParts(config, database, space, signals, tasks, vault, results, emitted, connected)
        intake = Intake(vault, config.retention, database.now)
        tokens = Tokens(database, signals, authority, public_url)
        inputs, peers = Inputs(blobs, vault), Peers(identity, config, public_url, vault, authority)
        hubs = Hubs(config.heartbeat, database, blobs, signals, tasks, connected, inputs, peers)
        following = Following(database, blobs, signals, hubs, peers)
        cleaner = Cleaner(config.retention, database, blobs, space, erasure, metrics)

        def load_jobs() -> "Jobs":
            from .._jobs.jobs import Jobs

            return Jobs(config, database, blobs, space, signals, vault, agents, intake, inputs)

        def load_rollout() -> "Rollout":
            from .._jobs.rollout import Rollout

            return Rollout(config, database, space, signals, vault, intake, connected)

        tasks.keep_running(lambda: space.serve(database))
        tasks.keep_running(lambda: serve_due(signals, load_rollout))
        tasks.keep_running(
            Sweeper(identity, config.agent_lost_after, database, signals, tasks, metrics, connected).serve
        )
        tasks.keep_running(cleaner.serve)
        if not realm:  # An embedded run is over too soon to get through a store.
            tasks.keep_running(cleaner.serve_orphans)
        if database.file is None:
            signals.has_peers = True  # Until the first sweep knows better.
            tasks.keep_running(signals.serve_peers)
        yield Node(
            public_url=public_url,
            database=database,
            blobs=blobs,
            space=space,
            signals=signals,
            tasks=tasks,
            metrics=metrics,
            vault=vault,
            authority=authority,
            tokens=tokens,
            agents=agents,
            identities=Identities(config, agents),
            handshake=Handshake(identity, config, descriptions, link_parts, hubs.serve_agent),
            commands=Commands(
                config, database, blobs, space, signals, vault, agents, connected, intake, inputs
            ),
            erasure=erasure,
            parsers=Parsers(database, blobs),
            load_jobs=load_jobs,
            events=EventLog(log_id, realm, database, Horizon(database, signals)),
            progress=Progress(database, signals, following),
            inputs=inputs,
            peers=peers,
            hubs=hubs,
            following=following,
            stream_callers=Callers(tokens, hubs, following),
        )
