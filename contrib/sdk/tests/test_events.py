import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from cheetah_sdk import AsyncClient, Refused


def latest(client):
    return list(client.events())[-1].cursor


def test_events_come_once_each_over_many_pages(fleet, client):
    start = latest(client)

    async def main():
        async with AsyncClient(fleet.login.url, fleet.login.token) as other:
            records = await asyncio.gather(*(other.call("web-1", "ping") for _ in range(510)))
            return records, [event async for event in other.events(after=start, types=["command.*", "job.*"])]

    records, events = asyncio.run(main())
    assert sorted(event.data["id"] for event in events) == sorted(record.id for record in records)
    assert list(client.events(after=events[-3].cursor, types="command.ended")) == events[-2:]
    assert {(event.type, event.agent) for event in client.events(types=["agent.on*"])} >= {
        ("agent.online", "web-1")
    }
    assert list(client.events(after="now")) == []


def test_a_gap_is_not_passed_over(client):
    with pytest.raises(Refused) as raised:
        list(client.events(after="00000000-1-1"))
    assert raised.value.code == "cursor_expired"


def test_a_follower_rides_out_a_restart(deployment):
    server, client = deployment.start_server(), deployment.client()
    agent = deployment.start_agent("one")
    events = client.events(types=["command.ended"], follow=True)
    first = client.call("one", "ping")
    assert next(events).data["id"] == first.id
    with ThreadPoolExecutor(1) as pool:
        waiting, since = pool.submit(next, events), len(agent.log)
        server.kill()
        server.start()
        agent.expect("connected as", since=since)
        second = client.call("one", "ping")
        assert waiting.result().data["id"] == second.id
