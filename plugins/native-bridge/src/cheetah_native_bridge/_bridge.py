"""Keeps one bridge running, with the description that it first gave, and remembers its targets."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import trio

from cheetah_core import ActionError, ConfigError, TargetId
from cheetah_core.protocol import ungrouped
from cheetah_core.support import backoff

from ._conversation import Call, Conversation, EventListener, unavailable
from ._posix import open_program
from ._protocol import PROTOCOL, BridgeFault, Description, OpenTarget, TargetList, TargetsChanged, read
from ._settings import BridgeSettings

_HEALTHY_S = 30  # A run this long starts the backoff afresh.

log = logging.getLogger("cheetah.bridge")

# Told which targets have closed, and which command closed them.
TargetsListener = Callable[[list[tuple[str, TargetId]], str | None], None]


class Bridge:
    """`description` is there once `serve` has started."""

    description: Description

    def __init__(
        self,
        name: str,
        settings: BridgeSettings,
        workdir: Path,
        inherit_env: Sequence[str],
        on_targets: TargetsListener,
        on_event: EventListener,
    ) -> None:
        self.name = name
        self.prefix = settings.prefix  # The agent's names have it, and the program's do not.
        self.targets: dict[str, list[OpenTarget]] = {}
        self._settings = settings
        self._workdir = workdir
        self._inherit_env = inherit_env
        self._on_targets = on_targets
        self._on_event = on_event
        self._conversation: Conversation | None = None
        self._start_fault: str | None = None
        self._attempted = trio.Event()
        self._described = False

    async def conversation(self) -> Conversation:
        """The live conversation. It waits for a first restart, and refuses at once while restarts are failing."""
        with trio.move_on_after(self._settings.startup_timeout_s):
            while self._start_fault is None:
                if self._conversation and self._conversation.fault is None:
                    return self._conversation
                await self._attempted.wait()
        raise unavailable(self.name, self._start_fault or "is still restarting")

    async def serve(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Raises `ConfigError` if the first start fails. Later ones are tried without end."""
        pauses = backoff()
        while True:
            began = trio.current_time()
            fault = await self._run_once(task_status)
            if not self._described:
                raise ConfigError(f"bridge {self.name} {fault}")
            if trio.current_time() - began > _HEALTHY_S + self._settings.startup_timeout_s:
                pauses = backoff()
            log.warning("bridge %s %s; restarting it in %.1f s", self.name, fault, pause_s := next(pauses))
            await trio.sleep(pause_s)

    async def _run_once(self, task_status: trio.TaskStatus[None]) -> str:
        """Returns why the run ended, with detail that only the machine's owner may see."""
        try:
            with ungrouped():
                async with (
                    open_program(self._settings, self._workdir, self._inherit_env) as program,
                    trio.open_nursery() as nursery,
                ):
                    conversation = Conversation(self.name, self._settings, program, self._on_event)
                    nursery.start_soon(conversation.serve)
                    first = not self._described
                    await self._begin(conversation)
                    if first and self._described:
                        task_status.started()
        except BridgeFault as fault:
            self._note_attempt(str(fault))
            return str(fault)
        self._conversation = None
        self._set_targets(TargetList(), None)
        return f"{conversation.fault}{conversation.clues()}"

    async def _begin(self, conversation: Conversation) -> None:
        # A change can be read before this task wakes to the description, and is then the newer of the two.
        latest: list[TargetsChanged] = []

        def hold(change: TargetsChanged, command_id: str | None) -> None:
            latest[:] = [change]

        conversation.on_targets = hold
        try:
            description = await self._describe(conversation)
            if self._described and description.frozen_part() != self.description.frozen_part():
                raise BridgeFault(
                    "describes itself differently than at startup; restart the agent to accept that"
                )
            if not self._described:
                self.description = description
            self._set_targets(latest[0] if latest else description, None)
        except BridgeFault as fault:
            conversation.kill(str(fault))
            self._note_attempt(conversation.fault)
        else:
            conversation.on_targets = self._set_targets
            self._conversation, self._described = conversation, True
            self._note_attempt(None)

    async def _describe(self, conversation: Conversation) -> Description:
        async def limit() -> None:
            await trio.sleep(seconds := self._settings.startup_timeout_s)
            conversation.kill(f"did not describe itself within {seconds:g} s (startup_timeout_s)")

        try:
            with ungrouped():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(limit)
                    response = await conversation.ask(Call("describe", {"protocol": PROTOCOL}))
                    nursery.cancel_scope.cancel()
        except ActionError:
            raise BridgeFault(conversation.fault) from None
        if response.error:
            raise BridgeFault(f"refused to describe itself: {response.error.message[:500]}")
        return read(Description, response.result, "description")

    def _note_attempt(self, fault: str | None) -> None:
        self._start_fault = fault
        self._attempted.set()
        self._attempted = trio.Event()

    def _set_targets(self, listed: TargetList, command_id: str | None) -> None:
        if listed.targets == self.targets:
            return
        if not listed.targets.keys() <= {offer.kind for offer in self.description.target_kinds}:
            raise BridgeFault("listed targets of a kind that is not among its target_kinds")
        before, self.targets = self._keys(), listed.targets
        self._on_targets(list(before - self._keys()), command_id)

    def _keys(self) -> set[tuple[str, TargetId]]:
        return {
            (self.prefix + kind, target.id) for kind, targets in self.targets.items() for target in targets
        }
