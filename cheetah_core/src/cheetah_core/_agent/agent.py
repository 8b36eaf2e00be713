"""The agent: a runtime, its journal and its link, from startup to a clean stop."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import trio

from .._api.ids import lowest_id
from .._delivery.events import EventSpool
from .._delivery.failover import open_failover
from .._delivery.journal import Journal
from .._delivery.ledger import Ledger
from .._delivery.link import Link
from .._delivery.rotation import open_rotating
from .._execution.execution import Execution
from .._execution.runtime import open_runtime, policy_warnings
from .._plugins.config import AgentConfig
from .._policy.origins import Resolver, system_resolver
from ..protocol import ConfigError, frames, ungrouped
from ..support import Credential, open_lock, private_dir
from .checking import LOCK_FILE, note_open_plugins
from .enrolment import CREDENTIAL_FILE, agent_dir

_STOP_S = 15  # For handlers to clean up once told to stop.
_LAST_RESULTS_S = 3  # For the server to take the last results. The journal keeps what it does not.

log = logging.getLogger("cheetah.agent")


class Agent:
    """An agent that runs inside a trio program. It must have been enrolled.

    :param config: Settings, or the path of an agent.toml.
    :param plugins: Modules or objects to load beside the installed plugins that ``config`` enables.
    :param state_dir: Where its credential and journal live; by default under ``CHEETAH_HOME``.
    :param lasting_dir: Where plugins keep what must outlast a temporary ``state_dir``.
    :param credential: Used in place of the stored one.
    :param resolver: Looks up hosts for ``ctx.origins``.
    :param durable: False keeps the journal in memory, which is only ever right in a test.
    """

    def __init__(
        self,
        config: AgentConfig | Path | str,
        *,
        plugins: Iterable[Any] = (),
        state_dir: Path | None = None,
        lasting_dir: Path | None = None,
        credential: Credential | None = None,
        resolver: Resolver = system_resolver,
        durable: bool = True,
    ) -> None:
        self._config = config if isinstance(config, AgentConfig) else AgentConfig.load(config)
        self._plugins = tuple(plugins)
        self._state_dir = state_dir or agent_dir(self._config.name)
        self._lasting_dir = lasting_dir
        self._credential = credential
        self._resolver = resolver
        self._durable = durable
        self._link: Link | None = None
        self.restart_requested = False  # Whether `restart_agent` is why it stops.
        # `restart_agent` awaits this first, and an `ActionError` from it keeps the agent running.
        self.before_restart: Callable[[], Awaitable[None]] = trio.lowlevel.checkpoint
        self._stopping = trio.Event()
        self._patience = trio.CancelScope()

    def stop(self, *, drain: bool = True) -> None:
        """Have `run` return. With ``drain``, running commands get ``drain_s`` to finish first."""
        self._stopping.set()
        if not drain:
            self._patience.cancel()

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Serve until `stop`, reconnecting as needed. With ``nursery.start``, it has started once connected.

        Raises `ConfigError`, or `Refused` if the server turns the agent away. Cancelling it interrupts
        the running commands, which the next run reports as ``unknown``.
        """
        credential = self._credential or Credential.load(self._state_dir / CREDENTIAL_FILE)
        if credential is None:
            raise ConfigError(
                "this agent is not enrolled; make a join string with `cheetah token join` on the server, "
                "and pass it to `cheetah agent --join` or `cheetah enroll`"
            )
        spool = private_dir(self._state_dir / "spool")
        table: dict[str, Execution] = {}
        with ExitStack() as stack, ungrouped():
            try:
                lock = stack.enter_context(open_lock(self._state_dir / LOCK_FILE))
            except BlockingIOError:
                raise ConfigError(
                    f"another process is already running the agent in {self._state_dir}"
                ) from None
            journal_file = self._state_dir / "journal.db"
            lowest = lowest_id(self._state_dir, has_run=journal_file.exists())
            journal = stack.enter_context(closing(Journal(journal_file if self._durable else None)))
            events = EventSpool(journal)
            stack.callback(events.tally)
            async with (
                open_runtime(
                    self._config,
                    self._state_dir,
                    lasting_dir=self._lasting_dir,
                    plugins=self._plugins,
                    resolver=self._resolver,
                    executions=table,
                    lowest_id=lowest,
                    events=events,
                    targets_changed=self._report_targets,
                ) as runtime,
                open_rotating(
                    lambda each: open_failover(runtime.composition, each, self._config.servers),
                    credential,
                    None if self._credential else self._state_dir / CREDENTIAL_FILE,
                ) as endpoint,
                trio.open_nursery() as nursery,
            ):
                note_open_plugins(lock, runtime, self._config)
                for warning in policy_warnings(runtime):
                    log.warning("%s", warning)
                ledger = stack.enter_context(
                    closing(Ledger(runtime, table, journal, spool, endpoint, nursery))
                )
                runtime.restart = self._restart
                runtime.files.track_staging(self._state_dir / "staging")
                await ledger.recover()
                nursery.start_soon(journal.serve)
                nursery.start_soon(ledger.serve)
                nursery.start_soon(events.serve)
                self._link = Link(runtime, ledger, events, endpoint, journal.id)
                nursery.start_soon(self._link.serve, task_status.started)
                await self._stopping.wait()
                await self._drain(self._link)
                nursery.cancel_scope.cancel()

    async def _restart(self) -> None:
        await self.before_restart()
        self.restart_requested = True
        self.stop()

    def _report_targets(self) -> None:
        if self._link and self._link.conversation:
            self._link.conversation.report_targets()

    async def _drain(self, link: Link) -> None:
        ledger = link.ledger
        ledger.draining = True
        if link.conversation:
            link.conversation.send(frames.Draining())
        if running := sum(execution.result is None for execution in ledger.table.values()):
            log.info("stopping: %d running commands get up to %g s to finish", running, self._config.drain_s)
        with self._patience, trio.move_on_after(self._config.drain_s):
            await ledger.until_finished()
        for execution in ledger.table.values():
            execution.stop("agent_stopping", "the agent was shut down")
        with trio.move_on_after(_STOP_S):
            await ledger.until_finished()
        if link.conversation:
            with trio.move_on_after(_LAST_RESULTS_S):
                await ledger.until_acknowledged()
                if link.conversation and link.conversation.takes_events:
                    await link.events.until_delivered()
