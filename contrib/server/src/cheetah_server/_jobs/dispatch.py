"""Sets a move's commands on their way.

Left to itself, each agent's connection would search the queue for its one command. So those whose agent is on this
node, with nothing ahead of them, are marked as sent together.
"""

import asyncio

from .._agents.connected import Connected
from .._cluster.signals import Signals
from .._delivery.link import AgentLink
from .._store import Database, Row, delivery


def dispatch(
    database: Database, signals: Signals, connected: Connected[AgentLink], queued: list[Row]
) -> None:
    reserved = []
    for row in queued:
        link = connected.by_id.get(row["agent_id"])
        if link and (epoch := link.sender.reserve()):
            reserved.append((link.sender, epoch, row))
            continue
        if link:
            link.sender.reservation_settled(None, None, None)
        signals.fire("agent", row["agent_id"])

    def committed(write: asyncio.Future[dict[str, Row]]) -> None:
        error = write.exception()
        for sender, epoch, row in reserved:
            sent = None if error else write.result().get(row["id"])
            sender.reservation_settled(epoch, sent, error)
            if not sent:
                signals.fire("agent", row["agent_id"])

    if reserved:
        chosen = [(epoch, row) for _, epoch, row in reserved]
        database.write(delivery.send_chosen, chosen, database.now()).add_done_callback(committed)
