"""What callers do with commands: send, wait, follow, cancel and approve."""

import asyncio
from contextlib import suppress

import sqlalchemy as sa

from cheetah_core.protocol import FINAL, LEASE_ACTIONS, CommandRequest, Refused

from . import _agents, _audit, _moves, _parsers, _policy, _records, _visibility
from ._access import Caller
from ._node import Node
from ._store.database import one, rows
from ._store.space import DiskFull
from ._store.steps import with_content
from ._store.tables import Row, agents, commands, progress

_PROGRESS_PAGE_BYTES = 512 * 1024
_PROGRESS_PAGE_EVENTS = 1000
_PROGRESS_POLL_S = 2

NOT_STORED = (Refused, DiskFull, sa.exc.IntegrityError)

c = commands.c
_BY_ID = sa.select(commands).where(c.id == sa.bindparam("id"))
_STANDING = sa.select(c.status, c.caller, c.options, c.progress_dropped).where(c.id == sa.bindparam("id"))
_NEXT_EVENTS = (progress.c.command_id == sa.bindparam("id")) & (progress.c.seq > sa.bindparam("after"))
_EVENT_SEQS = (
    sa.select(progress.c.seq).where(_NEXT_EVENTS).order_by(progress.c.seq).limit(_PROGRESS_PAGE_EVENTS)
)
_EVENTS = (
    sa.select(progress.c.event)
    .where(_NEXT_EVENTS, progress.c.seq <= sa.bindparam("last"))
    .order_by(progress.c.seq)
)


async def prepare(
    node: Node, caller: Caller, request: CommandRequest, *, decision: _policy.Decision | None = None
) -> _moves.Arrival:
    """Look up all that a request names, and apply central policy unless a ``decision`` is given."""
    keeps_a_lease = request.action in LEASE_ACTIONS - {"acquire_lease"}
    if not keeps_a_lease:
        node.space.require_for_new_work()
    agent = await _agents.by_name(node, request.agent)
    # A token with a selector is told the same of an agent that does not exist as of one that is not its own.
    if agent is None and caller.on is None:
        raise await _agents.not_found(node, caller, request.agent)
    actions = (await _agents.describe(node, agent))["actions"] if agent and caller.sees_agent(agent) else {}
    descriptor = _policy.descriptor_for(actions, request)
    decision = decision or _policy.decide(node.config, caller, agent, request, descriptor)
    definitions = {}
    if request.capture and request.capture.parsers:
        definitions = await node.database.read(_parsers.digests, request.capture)
    for digest in request.blobs:
        await node.blobs.find(("caller", caller.name), digest)
    content = _records.content_of(node, request, actions, held=decision.effect == "hold")
    row = _records.new_row(node, caller, request, content, agent, actions, decision, definitions)
    # Those who wait for a target must not fill the queue against its holder.
    max_queued = node.config.max_queued * (2 if keeps_a_lease or request.lease else 1)
    return _moves.Arrival(row, {*request.blobs, *definitions.values()}, max_queued=max_queued)


def commit(node: Node, arrival: _moves.Arrival) -> asyncio.Future[Row]:
    """Store a command and set it on its way. Commands keep the order of these calls."""
    row = arrival.row
    link = node.links.get(row["agent_id"]) if row["status"] == "queued" else None
    if link:
        arrival.session = link.courier.reserve()
    answer: asyncio.Future[Row] = asyncio.get_running_loop().create_future()

    def committed(write: asyncio.Future[Row]) -> None:
        error = write.exception()
        stored = None if error else write.result()
        if link:
            link.courier.reservation_settled(arrival.session, stored, error)
        if stored and stored["status"] == "queued":
            node.signals.fire("agent", stored["agent_id"])
        elif stored and stored["status"] in FINAL:
            node.announce_end(stored)
        if not answer.cancelled():
            answer.set_exception(error) if error else answer.set_result(write.result())

    node.database.write_bulk(_moves.insert, arrival).add_done_callback(committed)
    return answer


async def repeated(node: Node, caller: Caller, request: CommandRequest, refusal: Exception) -> Row:
    """The earlier command that a request repeats. Whatever kept the request from being stored, that one was."""
    same = c.id == request.id
    if request.idempotency_key:
        same |= c.idempotency_mac == _records.idempotency_mac(node, caller, request.idempotency_key)
    earlier = (
        await node.database.select(sa.select(commands).where(same))
        if request.id or request.idempotency_key
        else []
    )
    for row in earlier:
        if row["request_mac"] == _records.request_mac(node, caller, request):
            return row
    if earlier or isinstance(refusal, sa.exc.IntegrityError):
        what = "idempotency_key" if request.idempotency_key else "id"
        raise Refused("conflict", f"that {what} was already used for a different command")
    raise refusal


async def submit(
    node: Node, caller: Caller, request: CommandRequest, *, decision: _policy.Decision | None = None
) -> Row:
    try:
        return await commit(node, await prepare(node, caller, request, decision=decision))
    except NOT_STORED as refusal:
        return await repeated(node, caller, request, refusal)


def _visible(row: Row | None, caller: Caller, command_id: str) -> Row:
    if row is None or not caller.sees(row):
        raise Refused("not_found", f"there is no command {command_id}")
    return row


def load(connection: sa.Connection, command_id: str) -> Row | None:
    return next(iter(with_content(connection, rows(connection.execute(_BY_ID, {"id": command_id})))), None)


async def get(node: Node, caller: Caller, command_id: str) -> Row:
    return _visible(await node.database.read(load, command_id), caller, command_id)


async def wait(node: Node, caller: Caller, command_id: str, timeout_s: float | None) -> Row:
    """The command once it is final, or as it stands when time runs out."""
    deadline = None if timeout_s is None else asyncio.get_running_loop().time() + timeout_s
    while True:
        with node.signals.listen("command", command_id) as ended:
            row = await get(node, caller, command_id)
            if row["status"] in FINAL or timeout_s == 0:
                return row
            del row  # Its params may be large, and the wait long.
            try:
                async with asyncio.timeout_at(deadline):
                    if final := await ended:
                        return dict(final)
            except TimeoutError:
                timeout_s = 0


async def next_progress(
    node: Node, caller: Caller, command_id: str, after: int, timeout_s: float
) -> tuple[list[bytes], int, bool]:
    """The events after a cursor, the new cursor, and whether they are the last."""

    def read(connection: sa.Connection) -> tuple[list[bytes], int, bool]:
        # The status first: events are committed before the result, so a final one means that all are in.
        row = _visible(one(connection.execute(_STANDING, {"id": command_id})), caller, command_id)
        _visibility.require_content(row, caller, "its progress")
        if row["progress_dropped"]:
            raise Refused("progress_dropped", "the command's progress is no longer kept; see its record")
        key = {"id": command_id, "after": after}
        seqs = list(connection.scalars(_EVENT_SEQS, key))
        if not seqs:
            return [], after, row["status"] in FINAL
        # A seq is a byte offset, so the sizes are known without reading the events.
        fitting = [seq for seq in seqs if seq - seqs[0] < _PROGRESS_PAGE_BYTES]
        events = connection.scalars(_EVENTS, {**key, "last": fitting[-1]})
        return (
            [_visibility.shown(event, row, caller) for event in events],
            fitting[-1],
            row["status"] in FINAL and len(fitting) == len(seqs) < _PROGRESS_PAGE_EVENTS,
        )

    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout_s
    while True:
        with (
            node.signals.listen("progress", command_id) as more,
            node.signals.listen("command", command_id) as ended,
        ):
            events, cursor, done = await node.database.read(read)
            if events or done or clock() >= deadline:
                return events, cursor, done
            with suppress(TimeoutError):
                pause_s = min(_PROGRESS_POLL_S, deadline - clock())
                await asyncio.wait([more, ended], timeout=pause_s, return_when=asyncio.FIRST_COMPLETED)


async def cancel(node: Node, caller: Caller, command_id: str) -> Row:
    """Ask for a command to stop. One that has ended stays as it is."""
    caller.require("operator", "cancelling")
    await get(node, caller, command_id)
    now = node.database.now()

    def change(connection: sa.Connection) -> tuple[list[Row], set[str]]:
        ended, agent_ids = _moves.cancel(connection, c.id == command_id, caller.name, now)
        if agent_ids:
            _audit.note(connection, now, caller.name, "command.cancel", command_id)
        return ended, agent_ids

    node.announce(*await node.database.write(change))
    return await get(node, caller, command_id)


async def decide(node: Node, caller: Caller, command_id: str, *, approve: bool) -> Row:
    """Approve or reject a held command. Its request cannot change, so this covers exactly what was shown."""
    caller.require("operator", "deciding on a command", unscoped=True)
    now, this = node.database.now(), c.id == command_id

    def change(connection: sa.Connection) -> Row:
        row = _visible(
            one(connection.execute(_BY_ID.with_for_update(), {"id": command_id})), caller, command_id
        )
        _policy.check_approver(caller, row, "command")
        if row["deadline"] < now:
            raise Refused("conflict", "the time for approving the command has run out")
        if approve:
            agent = one(connection.execute(sa.select(agents.c.node).where(agents.c.id == row["agent_id"])))
            window_ms = row["options"].get("queue_ms", _records.DEFAULT_WINDOW_MS)
            values = {"status": "queued", "approved_by": caller.name, "deadline": now + window_ms}
            values |= _records.offline_ending(row, agent, now)
        else:
            values = _moves.ending("denied", "rejected", f"{caller.name} rejected it", now, by="approver")
        connection.execute(commands.update().where(this).values(values))
        _audit.note(
            connection, now, caller.name, "command.approve" if approve else "command.reject", command_id
        )
        return row | values

    row = await node.database.write(change)
    node.announce(*(([row], set()) if row["status"] in FINAL else ([], {row["agent_id"]})))
    return row
