"""Plugins' events on their way out of an agent, with the test as its server."""

import shutil
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio

from cheetah_core import ActionError, Agent, AgentConfig, Model
from cheetah_core.testing import MemoryTransport, open_harness


@asynccontextmanager
async def _running(state_dir, *, durable=False):
    """An agent with two plugins, whose hosts are ``one`` and ``two``. Leaving cancels it where it stands."""
    bench, transport, opened = SimpleNamespace(), MemoryTransport(), trio.Event()

    def plugin(name):
        @asynccontextmanager
        async def open_plugin(settings, host):
            setattr(bench, name, host)
            opened.set()
            yield

        return SimpleNamespace(name=name, open_plugin=open_plugin)

    async def connect(features=("events",)):
        bench.link = await transport.accept()
        await bench.link.next_message()
        bench.link.send_nowait({"type": "welcome", "name": "a", "heartbeat_ms": 10**9, "features": features})

    async def receive():
        while (message := await bench.link.next_message())["type"] != "events":
            pass
        return message

    async def take_all():
        """Until the agent has had nothing to say for a minute of the virtual clock."""
        taken = []
        with trio.move_on_after(60):
            while True:
                taken += (await receive())["events"]
                bench.link.send_nowait({"type": "events_ack", "seq": taken[-1]["seq"]})
        return [(event["type"], event["data"]) for event in taken]

    bench.connect, bench.receive, bench.take_all = connect, receive, take_all
    agent = Agent(
        AgentConfig(enable=[]),
        plugins=[transport, plugin("one"), plugin("two")],
        state_dir=state_dir,
        credential=transport.credential,
        durable=durable,
    )
    async with trio.open_nursery() as nursery:
        nursery.start_soon(agent.run)
        await opened.wait()
        await trio.lowlevel.checkpoint()
        yield bench
        nursery.cancel_scope.cancel()


class Space(Model):
    free_mib: int


async def test_events_wait_for_a_server_that_knows_them_and_are_sent_until_acknowledged(
    tmp_path, autojump_clock
):
    async with _running(tmp_path) as bench:
        await bench.one.emit("disk.low", {"free_mib": 2})
        await bench.two.emit("disk.low", Space(free_mib=1))
        bench.one.emit_nowait("disk.full")
        await bench.connect(features=[])
        assert await bench.take_all() == []
        bench.link.close()
        await bench.connect()
        await bench.receive()
        bench.link.close()
        await bench.connect()
        assert await bench.take_all() == [
            ("disk.low", {"free_mib": 2}),
            ("disk.low", {"free_mib": 1}),
            ("disk.full", {}),
        ]
        bench.link.close()
        await bench.connect()
        assert await bench.take_all() == []


async def test_an_event_outlasts_a_kill_and_keeps_its_identity(tmp_path):
    async with _running(tmp_path / "first", durable=True) as bench:
        await bench.one.emit("old")
        shutil.copytree(tmp_path / "first", tmp_path / "killed")
        await bench.connect()
        unacknowledged = await bench.receive()
    async with _running(tmp_path / "killed", durable=True) as bench:
        await bench.one.emit("new")
        await bench.connect()
        again = await bench.receive()
        assert (again["origin"], again["events"]) == (unacknowledged["origin"], unacknowledged["events"])
        bench.link.send_nowait({"type": "events_ack", "seq": again["events"][-1]["seq"]})
        new = await bench.receive()
        assert new["origin"] != again["origin"]
        shutil.copytree(tmp_path / "killed", tmp_path / "killed again")
    async with _running(tmp_path / "killed again", durable=True) as bench:
        await bench.connect()
        assert (await bench.receive())["events"] == new["events"]


async def test_a_loop_that_floods_is_slowed_and_loses_nothing(tmp_path, autojump_clock):
    async with _running(tmp_path) as bench:
        began = trio.current_time()
        for number in range(700):
            await bench.one.emit("tick", {"n": number})
        assert trio.current_time() - began == pytest.approx(2)
        await bench.connect()
        assert await bench.take_all() == [("tick", {"n": number}) for number in range(700)]


async def test_what_cannot_be_slowed_is_dropped_and_counted_and_costs_no_other_plugin(
    tmp_path, autojump_clock
):
    async with _running(tmp_path) as bench:
        async with trio.open_nursery() as nursery:
            for _ in range(1000):
                nursery.start_soon(bench.one.emit, "tick")
        for _ in range(600):
            bench.two.emit_nowait("tock", part="noisy")
        bench.two.emit_nowait("calm")
        await bench.connect()
        taken = await bench.take_all()
    ticks, tocks = taken.count(("tick", {})), taken.count(("tock", {}))
    assert (ticks, tocks) == (pytest.approx(600, abs=1), pytest.approx(500, abs=1))
    assert ("calm", {}) in taken
    assert {data["source"]: data["count"] for kind, data in taken if kind == "events.dropped"} == {
        "one": 1000 - ticks,
        "two/noisy": 600 - tocks,
    }


async def test_a_full_spool_keeps_the_oldest_and_one_count_of_the_rest(tmp_path, autojump_clock):
    async with _running(tmp_path) as bench:
        for number in range(1100):
            await bench.one.emit("bulky", {"n": number, "pad": "x" * 9500})
        await trio.sleep(2)
        await bench.two.emit("calm")
        await bench.connect()
        *kept, dropped, calm = await bench.take_all()
    assert [data["n"] for _, data in kept] == list(range(1000))
    assert (dropped, calm) == (("events.dropped", {"source": "one", "count": 100}), ("calm", {}))


@pytest.mark.parametrize(
    ("kind", "data", "words"),
    [
        ("command.ended", {}, "Cheetah's own"),
        ("Agent.renamed", {}, "Cheetah's own"),
        ("events.dropped", {"source": "x", "count": 1}, "Cheetah's own"),
        ("disk low", {}, "letters, digits"),
        (None, {}, "letters, digits"),
        ("a", [1], "must be an object"),
        ("a", {"n": float("nan")}, "not a JSON value"),
        ("a", {"text": "x" * 16_384}, "limit is 16,384"),
    ],
)
async def test_an_event_that_cannot_be_is_an_error_for_its_plugin(tmp_path, kind, data, words):
    async with _running(tmp_path) as bench:
        with pytest.raises(ActionError, match=words) as raised:
            await bench.one.emit(kind, data)
    assert raised.value.code == "invalid_event"


async def test_the_harness_shows_what_a_plugin_emits(boxes):
    async with open_harness(plugins=[boxes]) as harness:
        for number in (1, 2):
            await boxes.host.emit("box.opened", {"id": number})
        assert await harness.until_event("box.opened", 2) == [{"id": 1}, {"id": 2}]
        assert harness.events[0] == ("box.opened", {"id": 1})
