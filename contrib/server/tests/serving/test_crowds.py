"""A fleet that dials at once is let in a few at a time, and costs little once it is in."""

import asyncio
import socket
from contextlib import ExitStack

import psutil
import pytest

from cheetah_core.protocol import Unreachable
from cheetah_server._agents import admission
from cheetah_server._serving import accepting


def test_agents_that_are_alike_share_their_descriptors(api, shared):
    schema = {"properties": {f"p{number}": {"enum": [[number]]} for number in range(5000)}}
    actions = [{"name": "large", "summary": "", "metadata": {}, "schema": schema}]  # Over 2 MB, once parsed.
    server, sizes = psutil.Process(shared.servers[0].process.pid), []
    for _ in range(35):
        api.agent(connected=False).connect(actions=actions)
        sizes.append(server.memory_info().rss)
    assert sizes[-1] - sizes[4] < 20_000_000


def test_a_place_is_given_up_by_leaving_by_ending_and_by_being_slow(monkeypatch):
    monkeypatch.setattr(admission, "_AT_ONCE", 2)
    monkeypatch.setattr(admission, "_QUEUE_S", 0.05)
    monkeypatch.setattr(admission, "_TURN_S", 1000)

    async def main():
        door = admission.Admission()
        for _ in range(3):
            await door.enter("insistent")
        await asyncio.create_task(door.enter("hung up"))
        await door.enter("second")
        with pytest.raises(Unreachable, match="busy"):
            await door.enter("third")
        door.leave("second")
        monkeypatch.setattr(admission, "_TURN_S", 0)
        await door.enter("slow")
        await door.enter("third")

    asyncio.run(main())


@pytest.mark.parametrize(("is_crowded", "expected"), [(True, accepting._AT_ONCE), (False, 40)])
def test_connections_stay_with_the_kernel_while_the_server_is_crowded(monkeypatch, is_crowded, expected):
    monkeypatch.setattr(accepting, "_PAUSE_S", 1000)
    taken = []

    async def connect(connection):
        taken.append(connection.close())

    async def main():
        with socket.create_server(("127.0.0.1", 0), backlog=64) as listener, ExitStack() as stack:
            for _ in range(40):
                stack.enter_context(socket.create_connection(listener.getsockname()))
            acceptor = accepting.Acceptor(listener, connect, lambda: is_crowded)
            for _ in range(20):
                await asyncio.sleep(0)
            await acceptor.aclose()

    asyncio.run(main())
    assert len(taken) == expected
