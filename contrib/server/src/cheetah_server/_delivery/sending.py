"""Hands commands and cancels to one connected agent, in order and within its credits.

A command is committed as ``sent`` before its frame is written. It is stored that way at once if
nothing is ahead of it, and otherwise claimed from the queue when there is room. Only so many bytes are on
their way at once, so that on a slow link a cancel does not wait behind large params.
"""

import asyncio
from collections.abc import Callable

from cheetah_core.protocol import (
    RENEW_LEASE,
    Capture,
    Error,
    FinalStatus,
    Result,
    Unreachable,
    frames,
    splice,
)

from .._access.vault import Vault
from .._cluster.tasks import Tasks
from .._store import Database, Row, delivery
from .._store.delivery import Epoch
from .wire import Outbox

REPLACED = "a newer connection has taken over"

_MIN_TRANSIT_MS = 2000
_IN_FLIGHT_BYTES = 256 * 1024
_IN_LINE_BYTES = 8 * 1024 * 1024


class Sender:
    """``fail`` is told when it is in doubt whether a command was stored as sent.

    ``answer`` takes the result of a command that is not going to reach the agent, as if from the agent.
    ``missed_approval`` names the rule, if any, that should have held a command. ``withheld`` names the effects
    that a command must not have.
    """

    def __init__(
        self,
        database: Database,
        vault: Vault,
        tasks: Tasks,
        epoch: Epoch,
        hello: frames.Hello,
        outbox: Outbox,
        *,
        fail: Callable[[BaseException], None],
        answer: Callable[[Row, Result], None],
        missed_approval: Callable[[Row], str | None],
        withheld: Callable[[Row], list[str]],
    ) -> None:
        self.with_agent: dict[str, Row] = {}  # The only commands that the connection may speak of.
        self.credits = hello.credits
        self.features = frames.FEATURES.intersection(hello.features)
        self.ready = False
        self._database = database
        self._vault = vault
        self._tasks = tasks
        self._epoch = epoch
        self._outbox = outbox
        self._fail = fail
        self._answer = answer
        self._missed_approval = missed_approval
        self._withheld = withheld
        self._loop = asyncio.get_running_loop()
        self._agent_clock = (hello.clock_ms, self._loop.time())
        self._waiting: set[str] = set()  # For their targets, on the agent. They take no credit.
        self._reserved = 0
        self._being_queued = 0
        self._backlog = True  # Whether commands may be queued that a new one must not overtake.
        self._woken = False
        self._pumping = False
        self._line: dict[str, bytes] = {}  # Frames that wait for the agent to read those before them.
        self._lined_up = self._written = self._probed = self._read = 0

    def note_read(self, mark: int) -> None:
        self._read = max(self._read, min(mark, self._written))
        self._write_line()

    def note_clock(self, reading_ms: int) -> None:
        self._agent_clock = (reading_ms, self._loop.time())

    def begin(self, held: list[Row], *, has_news: bool) -> None:
        """Reconciling is over, and the agent has ``held``."""
        self.with_agent = {row["id"]: row for row in held}
        self.ready = True
        self._backlog = self._woken or has_news
        if self._backlog:
            self.wake()

    def settle(self, command_id: str) -> bool:
        """A command's result is committed, which frees its credit. Returns False for a repeat."""
        was_held = self.with_agent.pop(command_id, None) is not None
        self._waiting.discard(command_id)
        if self._backlog:
            self.wake()
        return was_held

    def note_waiting(self, command_id: str) -> None:
        self._waiting.add(command_id)
        if self._backlog:
            self.wake()

    @property
    def takes_input(self) -> bool:
        return frames.ORDER_FEATURES["input"] in self.features

    @property
    def _in_use(self) -> int:
        return len(self.with_agent) - len(self._waiting) + self._reserved

    @property
    def _room(self) -> int:
        return (
            0
            if self._outbox.budget.full or self._lined_up > _IN_LINE_BYTES
            else max(self.credits - self._in_use, 0)
        )

    def reserve(self) -> Epoch | None:
        """The epoch to store a new command under if it can go out at once, else None."""
        if self.ready and self._room and not (self._backlog or self._being_queued):
            self._reserved += 1
            return self._epoch
        self._being_queued += 1
        return None

    def reservation_settled(self, epoch: Epoch | None, row: Row | None, error: BaseException | None) -> None:
        if epoch is None:
            self._being_queued -= 1
            return
        self._reserved -= 1
        if row and row["status"] == "sent":
            self._deliver(row)
        elif row or isinstance(error, Unreachable):
            self._fail(error or Unreachable(REPLACED))

    def wake(self) -> None:
        """There may be something queued or cancelled for this agent."""
        self._backlog = self._woken = True
        if self.ready and not self._pumping:
            self._pumping = True
            self._tasks.spawn(self._pump())

    async def _pump(self) -> None:
        try:
            while self._woken and self.ready:
                self._woken = False
                await self._claim(self._room)
        except Exception as error:
            self._fail(error)
        self._pumping = False

    async def _claim(self, room: int) -> None:
        database = self._database
        spare = max(2 * self.credits - self._in_use - room, 0)  # An agent takes twice its credits.
        if (
            claimed := await database.write(delivery.claim, self._epoch, room, spare, database.now())
        ) is None:
            raise Unreachable(REPLACED)
        deliveries, cancelled = claimed
        for row in deliveries:
            self._deliver(row)
        for command_id in cancelled:
            self.with_agent.get(command_id, {})["cancel_requested"] = True
            if withdrawn := self._line.pop(command_id, None):
                self._lined_up -= len(withdrawn)
                self._end(
                    command_id, "cancelled", "cancelled", "it was cancelled before it reached the agent"
                )
            else:
                self._outbox.put(frames.Cancel(id=command_id))
        self._backlog = self._woken or len(deliveries) >= room

    def _deliver(self, row: Row) -> None:
        kept = self.with_agent[row["id"]] = row.copy()
        kept["sealed"] = None
        if row["step_key"]:  # No copy for each of a job's agents.
            kept |= {"params": b"", "capture": None}
        asked = {**row["options"], "action": row["action"]}
        if asked.get("input_optional") and not self.takes_input:
            asked.pop("input", None)
        if row["capture"]:  # An option that is left at its default must not trouble an older agent.
            asked["capture"] = Capture.model_validate(row["capture"]).model_dump(exclude_defaults=True)
        order = {name: asked[name] for name in frames.ORDER_FEATURES if name in asked}
        if missed := [name for name in order if frames.ORDER_FEATURES[name] not in self.features]:
            message = f"{row['agent']} would not understand the command's {missed[0]!r}; upgrade that agent"
            self._end(row["id"], "failed", "agent_too_old", message)
            return
        if rule := self._missed_approval(row):
            message = (
                f"central policy: it needs approval, now that {row['agent']} has described it; send it again"
            )
            self._end(row["id"], "denied", "policy_denied", message, by="central_policy", rule=rule)
            return
        # The agent's clock has run at least this far, so a frame that stalls cannot gain time.
        reading_ms, read_at = self._agent_clock
        agent_now_ms = reading_ms + int((self._loop.time() - read_at) * 1000)
        window_ms = max(row["deadline"] - self._database.now(), _MIN_TRANSIT_MS)
        # All of it was checked when it arrived, and the params stay the bytes that they were stored as.
        head = {"type": frames.Command.type, "id": row["id"], "caller": row["caller"], **order}
        head |= {"deliver_by_ms": agent_now_ms + window_ms, "definitions": asked.get("definitions", {})}
        if withheld := self._withheld(row):  # An agent that has the trait understands this.
            head["withheld"] = withheld
        line = splice(head, params=self._vault.real_params(row))
        if row["action"] == RENEW_LEASE or frames.RECEIPTS not in self.features:
            self._outbox.put(line)
        else:
            self._line[row["id"]] = line
            self._lined_up += len(line)
            self._write_line()

    def _write_line(self) -> None:
        while self._line and self._written - self._read < _IN_FLIGHT_BYTES:
            self._outbox.put(line := self._line.pop(next(iter(self._line))))
            self._lined_up -= len(line)
            self._written += len(line)
            if self._written - self._probed >= _IN_FLIGHT_BYTES // 2:
                self._probed = self._written
                self._outbox.put(frames.Probe(mark=self._written))

    def _end(self, command_id: str, status: FinalStatus, code: str, message: str, **details: str) -> None:
        error = Error(code=code, message=message, details=details or None)
        result = Result(id=command_id, status=status, started=False, error=error)
        self._answer(self.with_agent[command_id], result)
