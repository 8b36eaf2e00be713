"""One running server's shared parts."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import prometheus_client as prometheus

from cheetah_core.support import backoff

from ._config import ServerConfig
from ._signals import Signals
from ._store.blobs import BlobStore
from ._store.database import Database
from ._store.space import Space
from ._store.tables import Row
from ._tls import Authority
from ._vault import Vault

if TYPE_CHECKING:
    from ._link import AgentLink

log = logging.getLogger("cheetah.server")


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.finished = prometheus.Counter(
            "cheetah_commands_finished", "Commands that ended on this node.", ["status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "cheetah_command_seconds", "From a command's arrival to its end.", registry=registry
        )
        self.agents = prometheus.Gauge("cheetah_agents_connected", "Agents on this node.", registry=registry)
        self.callers = prometheus.Gauge(
            "cheetah_callers_connected", "Callers' WebSockets.", registry=registry
        )
        self.unsettled = prometheus.Gauge(
            "cheetah_commands_open", "Unfinished commands on all nodes.", ["status"], registry=registry
        )
        self.disk_low = prometheus.Gauge(
            "cheetah_disk_low", "1 while new work is refused for want of space.", registry=registry
        )
        self.undeleted = prometheus.Gauge(
            "cheetah_blobs_undeleted",
            "Files that should be gone, and could not be deleted.",
            registry=registry,
        )
        self.restarts = prometheus.Counter(
            "cheetah_task_restarts", "Background work that failed, and was started again.", registry=registry
        )


@dataclass
class Node:
    id: str
    realm: str
    config: ServerConfig
    public_url: str
    database: Database
    blobs: BlobStore
    space: Space
    signals: Signals
    vault: Vault
    authority: Authority | None  # Set when clients are to pin the server's own CA.
    metrics: Metrics = field(default_factory=Metrics)
    links: dict[str, "AgentLink"] = field(default_factory=dict)  # By agent id.
    links_by_name: dict[str, "AgentLink"] = field(default_factory=dict)
    descriptions: OrderedDict[str, dict[str, Any]] = field(default_factory=OrderedDict)
    parsing: asyncio.Lock = field(default_factory=asyncio.Lock)  # Large payloads are checked one at a time.
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run ``work`` until it ends or the server does, whatever becomes of the request that began it."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def keep_running(self, serve: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """For work that the promises depend on. If it fails, it is started again."""

        async def supervise() -> None:
            for pause_s in backoff(first_s=1):
                try:
                    await serve()
                    return
                except Exception:
                    log.exception("background work failed, and starts again in %.1f s", pause_s)
                    self.metrics.restarts.inc()
                await asyncio.sleep(pause_s)

        self.spawn(supervise())

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed: %s", error, exc_info=error)

    def announce(self, ended: Iterable[Row], agents_with_news: Iterable[str]) -> None:
        for row in ended:
            self.announce_end(row)
        for agent_id in agents_with_news:
            self.signals.fire("agent", agent_id)

    def announce_end(self, row: Row, *, whole: bool = False) -> None:
        """A command's final status is committed. A ``whole`` row spares this node's waiters a read."""
        self.metrics.finished.labels(row["status"]).inc()
        self.metrics.seconds.observe((row["finished_at"] - row["created_at"]) / 1000)
        self.signals.fire("command", row["id"], row if whole else None)
        if row["job_id"]:
            self.signals.fire_here("job_due", row["job_id"])
