"""Starts and stops a node: its stores and its background work."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from cheetah_core.protocol import ConfigError, Unreachable
from cheetah_core.support import open_lock, private_dir

from . import _sweeper, _tls
from ._config import ServerConfig
from ._node import Node
from ._retention import serve_orphans, serve_retention
from ._rollout import serve_jobs
from ._signals import Signals
from ._store.blobs import BlobStore
from ._store.database import Database
from ._store.engine import create_engine, is_sqlite, migrate, sqlite_url
from ._store.objects import open_objects
from ._store.space import Space
from ._vault import Vault, setting


def store_locations(config: ServerConfig, state_dir: Path) -> tuple[str, str]:
    """The database's URL and the blob store's."""
    private_dir(state_dir)
    return config.database or sqlite_url(state_dir / "cheetah.db"), config.blobs or str(state_dir / "blobs")


@asynccontextmanager
async def open_node(
    config: ServerConfig, state_dir: Path, public_url: str, realm: str = ""
) -> AsyncIterator[Node]:
    """All of a server but its port."""
    database_url, blobs_url = store_locations(config, state_dir)
    async with AsyncExitStack() as stack:
        engine = create_engine(database_url)
        stack.callback(engine.dispose)
        if is_sqlite(engine) and not realm:
            try:
                stack.enter_context(open_lock(Path(f"{engine.url.database}.lock")))
            except BlockingIOError:
                raise ConfigError(
                    f"another server is using {engine.url.database}; several servers need PostgreSQL"
                ) from None
        migrate(engine)
        database = Database(engine)
        stack.push_async_callback(database.aclose)

        def load_keys(connection: sa.Connection) -> tuple[Vault, _tls.Authority | None]:
            setting(connection, "access_version", bytes)
            ca = setting(connection, "ca", _tls.new_authority) if config.pins_own_ca else None
            return Vault(connection), _tls.Authority(ca) if ca else None

        node_id = os.urandom(8).hex()
        objects = open_objects(blobs_url)
        file = Path(engine.url.database or "") if is_sqlite(engine) else None
        # An embedded run has one user, who may be running it to free some space.
        space = Space(file, objects.folder, 0 if realm else config.reserve_mb)
        blobs = BlobStore(database, objects, space)
        await blobs.check_identity()
        vault, authority = await database.write(load_keys)
        signals = Signals(database, node_id)
        node = Node(node_id, realm, config, public_url, database, blobs, space, signals, vault, authority)
        node.metrics.disk_low.set_function(lambda: space.is_low)
        await database.write(_sweeper.register, node)
        node.keep_running(lambda: space.serve(database))
        node.keep_running(lambda: serve_jobs(node))
        node.keep_running(lambda: _sweeper.Sweeper(node).serve())
        node.keep_running(lambda: serve_retention(node))
        node.keep_running(lambda: serve_orphans(node))
        if not is_sqlite(engine):
            node.signals.has_peers = True  # Until the first sweep knows better.
            node.keep_running(signals.serve_postgres)
        try:
            yield node
        finally:
            for task in node.tasks:
                task.cancel()
            await asyncio.gather(*node.tasks, return_exceptions=True)
            with suppress(Unreachable):
                await database.write(_sweeper.unregister, node)
