"""The agent's half of the delivery rules, with the test as its server."""

import itertools
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
import trio
import trio.testing

from cheetah_core import Agent, AgentConfig, ConfigError, Credential, Refused, Unreachable, action, hookimpl
from cheetah_core._delivery.journal import FORMAT, Journal
from cheetah_core.protocol import new_command_id
from cheetah_core.testing import MemoryTransport


class Bench:
    """An agent that can be started again and again on one state folder."""

    name = "bench"

    def __init__(self, state_dir):
        self.state_dir, self.transport = state_dir, MemoryTransport()
        self.runs, self.recovered, self.gate = [], [], trio.Event()

    async def recover(self, command_id):
        self.recovered.append(command_id)

    @hookimpl
    def cheetah_register_actions(self):
        async def work(ctx, params):
            self.runs.append(ctx.command.id)
            if params.get("gated"):
                await self.gate.wait()
            for number in range(params.get("events", 0)):
                await ctx.progress({"n": number, "pad": "x" * 100_000})
            self.progressed = True
            return {"text": "x" * params.get("size", 1)}

        return [
            action(name="change", summary="Change.", schema=False, recover=self.recover)(work),
            action(name="look", summary="Look.", schema=False, read_only=True)(work),
        ]

    @asynccontextmanager
    async def running(self, *more, durable=True, **config):
        """Leaving the block cancels the agent where it stands."""
        settings = AgentConfig(enable=[], policy={"allow": ["*"]}, **config)
        plugins = [self.transport, self, *more]
        self.agent = Agent(
            settings,
            plugins=plugins,
            state_dir=self.state_dir,
            credential=self.transport.credential,
            durable=durable,
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.agent.run)
            yield nursery
            nursery.cancel_scope.cancel()

    async def connect(self, heartbeat_ms=10**9, **welcome):
        self.link = await self.transport.accept()
        self.hello = await self.link.next_message()
        self.link.send_nowait({"type": "welcome", "name": "test", "heartbeat_ms": heartbeat_ms, **welcome})
        return [each for ids in (await self.expect("inventory"))["commands"].values() for each in ids]

    def send(self, name="change", command_id=None, deliver_by_ms=None, **params):
        command_id = command_id or new_command_id()
        self.link.send_nowait(
            {
                "type": "command",
                "id": command_id,
                "action": name,
                "params": params,
                "deliver_by_ms": deliver_by_ms,
            }
        )
        return command_id

    async def expect(self, kind):
        while (message := await self.link.next_message())["type"] != kind:
            pass
        return message

    async def ack(self, command_id):
        self.link.send_nowait({"type": "ack", "id": command_id})
        self.link.send_nowait({"type": "probe"})
        await self.expect("heartbeat")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "agent")


async def test_a_handler_starts_once_however_often_its_command_comes(bench):
    async with bench.running():
        await bench.connect()
        command = bench.send(gated=True)
        await bench.expect("started")
        bench.send(command_id=command)
        bench.gate.set()
        result = await bench.expect("result")
        bench.send(command_id=command)
        assert await bench.expect("result") == result
        await bench.ack(command)
    async with bench.running():
        assert await bench.connect() == []
        bench.send(command_id=command)
        assert (await bench.expect("result"))["error"]["code"] == "duplicate"
    assert bench.runs == [command]


async def test_a_lost_connection_stops_nothing_and_the_inventory_covers_all_that_was_accepted(bench):
    async with bench.running():
        await bench.connect()
        running, finished = bench.send("look", gated=True), bench.send("look")
        await bench.expect("result")
        bench.link.close()
        assert await bench.connect() == [running, finished]
        assert (await bench.expect("result"))["id"] == finished
        bench.gate.set()
        assert (await bench.expect("result"))["status"] == "applied"


@pytest.mark.parametrize("name", ["change", "look"])
async def test_a_result_and_its_blob_outlive_the_agent_until_they_are_acknowledged(bench, name):
    async with bench.running():
        await bench.connect()
        command = bench.send(name, size=2_000_000)
        result = await bench.expect("result")
        assert result["payload_blob"]["sha256"] in bench.transport.blobs  # The blob goes first.
        journal_id, boot_id = bench.hello["journal_id"], bench.hello["boot_id"]
    bench.transport.blobs.clear()
    async with bench.running():
        assert await bench.connect() == [command]
        assert (bench.hello["journal_id"] == journal_id, bench.hello["boot_id"] == boot_id) == (True, False)
        assert await bench.expect("result") == result
        assert len(bench.transport.blobs[result["payload_blob"]["sha256"]]) > 2_000_000
        await bench.ack(command)
    async with bench.running():
        assert await bench.connect() == []
        assert list((bench.state_dir / "spool").iterdir()) == []
    assert (bench.state_dir / "journal.db").stat().st_size < 100_000


async def test_an_interrupted_command_is_cleaned_up_reported_unknown_and_not_run_again(bench):
    async with bench.running():
        await bench.connect()
        command = bench.send(gated=True)
        await bench.expect("started")
    async with bench.running():
        await bench.connect()
        result = await bench.expect("result")
        assert bench.recovered == [command]
    assert (result["status"], result["error"]["code"], bench.runs) == ("unknown", "interrupted", [command])


async def test_a_copy_of_a_journal_is_another_journal(bench, tmp_path):
    async with bench.running():
        await bench.connect()
    clone = Bench(shutil.copytree(bench.state_dir, tmp_path / "clone"))
    async with clone.running():
        await clone.connect()
    assert clone.hello["journal_id"] != bench.hello["journal_id"]


async def test_a_command_that_cannot_be_journalled_does_not_start(bench):
    async with bench.running():
        await bench.connect()
    with closing(sqlite3.connect(bench.state_dir / "journal.db")) as journal:
        journal.execute(
            "CREATE TRIGGER full BEFORE INSERT ON commands BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        )
    async with bench.running():
        await bench.connect()
        bench.send()
        result = await bench.expect("result")
    assert (result["status"], result["started"], result["error"]["code"]) == (
        "failed",
        False,
        "journal_error",
    )
    assert bench.runs == []


async def test_the_journal_forgets_old_acknowledged_commands(bench, monkeypatch):
    monkeypatch.setattr("cheetah_core._delivery.journal.REMEMBERED", 5)
    async with bench.running():
        await bench.connect()
        unacknowledged = bench.send()
        await bench.expect("result")
        for _ in range(30):
            bench.send()
            await bench.ack((await bench.expect("result"))["id"])
    with closing(sqlite3.connect(bench.state_dir / "journal.db")) as journal:
        kept = [command_id for (command_id,) in journal.execute("SELECT id FROM commands")]
    assert unacknowledged in kept
    assert len(kept) <= 7


async def test_a_newer_journal_and_a_second_process_are_refused(bench):
    def second():
        return Agent(
            AgentConfig(enable=[]), state_dir=bench.state_dir, credential=bench.transport.credential
        ).run()

    async with bench.running():
        await bench.connect()
        with pytest.raises(ConfigError, match="another process"):
            await second()
    with closing(sqlite3.connect(bench.state_dir / "journal.db")) as journal:
        journal.execute("PRAGMA user_version = 99")
    with pytest.raises(ConfigError, match=r"format 99.*upgrade the agent"):
        await second()


@pytest.mark.parametrize("stored_format", range(1, FORMAT + 1))
async def test_what_each_format_stored_opens_whole(bench, stored_format):
    """Each folder is the state that its release left, with the journal as SQL."""
    shutil.copytree(Path(__file__).with_name("formats") / str(stored_format), bench.state_dir)
    with closing(sqlite3.connect(bench.state_dir / "journal.db")) as journal:
        journal.executescript((bench.state_dir / "journal.sql").read_text())
    assert Credential.load(bench.state_dir / "credential.json") == Credential(
        "https://example.com", "cha_sample"
    )
    acknowledged, finished, interrupted = (f"{number:024}" for number in (1, 2, 3))
    async with bench.running():
        assert await bench.connect() == [finished, interrupted]
        bench.send(command_id=acknowledged)
        results = {result["id"]: result for result in [await bench.expect("result") for _ in range(3)]}
    assert results[finished]["payload"] == {"text": "x"}
    assert [results[each]["error"]["code"] for each in (acknowledged, interrupted)] == [
        "duplicate",
        "interrupted",
    ]
    assert bench.runs == []


async def test_an_agent_does_not_run_unenrolled():
    with pytest.raises(ConfigError, match="not enrolled"):
        await Agent(AgentConfig()).run()


async def test_a_frame_that_stalled_past_its_deadline_does_not_run(bench, autojump_clock):
    async with bench.running(durable=False):
        await bench.connect()
        deadline = bench.hello["clock_ms"] + 30_000
        await trio.sleep(29)
        punctual = bench.send(deliver_by_ms=deadline)
        await bench.expect("result")
        await trio.sleep(2)
        bench.send(deliver_by_ms=deadline)
        result = await bench.expect("result")
    assert (result["status"], result["started"], bench.runs) == ("expired", False, [punctual])


async def test_a_flood_of_progress_waits_for_the_server_and_control_still_gets_through(bench):
    async with bench.running(durable=False):
        await bench.connect()
        command = bench.send(events=10**6)
        await trio.testing.wait_all_tasks_blocked()
        bench.link.send_nowait({"type": "cancel", "id": command})
        events = 0
        while (message := await bench.link.next_message())["type"] != "result":
            events += message["type"] == "progress"
    assert message["status"] == "cancelled"
    assert 0 < events < 30  # About 2 MiB.


async def test_progress_is_spooled_through_an_outage_and_resumes_where_the_server_left_off(
    bench, autojump_clock
):
    async with bench.running(durable=False):
        await bench.connect()
        bench.progressed = False
        command, received = bench.send(events=200), {}
        for _ in range(5):
            message = await bench.expect("progress")
            received[message["seq"]] = message["event"]["n"]
        bench.link.send_nowait({"type": "progress_ack", "id": command, "seq": message["seq"]})
        await trio.testing.wait_all_tasks_blocked()
        bench.link.close()
        await trio.testing.wait_all_tasks_blocked()
        assert bench.progressed
        await bench.connect()
        assert (await bench.expect("progress"))["event"]["n"] == 4
        while (message := await bench.link.next_message())["type"] != "result":
            if message["type"] == "progress":
                received[message["seq"]] = message["event"]["n"]
    assert [received[seq] for seq in sorted(received)] == list(range(200))


async def test_a_silent_server_is_given_up_after_three_heartbeats(bench, autojump_clock):
    async with bench.running(durable=False):
        await bench.connect(heartbeat_ms=10_000)
        began = trio.current_time()
        assert (await bench.expect("heartbeat"))["clock_ms"] == pytest.approx(
            bench.hello["clock_ms"] + 10_000, abs=2
        )
        await bench.connect()
        assert 30 <= trio.current_time() - began < 31


async def test_retries_spread_over_a_growing_capped_window(bench, autojump_clock):
    attempts = []

    def refuse():
        attempts.append(trio.current_time())
        raise Unreachable("down")

    bench.transport.connect = refuse
    async with bench.running(durable=False):
        await trio.sleep(1000)
    pauses = [later - earlier for earlier, later in itertools.pairwise(attempts)]
    assert pauses[0] <= 0.25
    assert all(7 < pause <= 30 for pause in pauses[8:])
    assert len({round(pause, 3) for pause in pauses[8:]}) > 20


async def test_garbage_from_the_server_is_ignored_and_a_refusal_ends_the_agent(bench):
    with pytest.RaisesGroup(Refused):
        async with bench.running(durable=False):
            await bench.connect()
            for junk in (
                b"{",
                b"[]",
                b"{}",
                b"[" * 9999,
                b'{"type": "ack", "id": []}',
                b'{"type": "command", "id": "../x"}',
            ):
                bench.link.send_nowait(junk)
            bench.link.send_nowait(
                {"type": "command", "id": new_command_id(), "action": "change", "params": 5}
            )
            assert (await bench.expect("result"))["error"]["code"] == "agent_too_old"
            bench.link.send_nowait({"type": "refused", "code": "identity_in_use", "message": "no"})
            await trio.sleep_forever()


@pytest.mark.parametrize(("finishes_after_s", "status"), [(9, "applied"), (11, "cancelled")])
async def test_a_stopping_agent_takes_nothing_new_and_drains_up_to_its_deadline(
    bench, autojump_clock, finishes_after_s, status
):
    async with bench.running(durable=False, drain_s=10):
        await bench.connect()
        command = bench.send(gated=True)
        await bench.expect("started")
        bench.agent.stop()
        await bench.expect("draining")
        bench.send()
        assert (await bench.expect("result"))["status"] == "expired"
        await trio.sleep(finishes_after_s)
        bench.gate.set()
        assert (await bench.expect("result")).items() >= {"id": command, "status": status}.items()


@pytest.mark.parametrize("journalled", [False, True])
async def test_a_blob_that_is_refused_for_good_is_named_in_the_result(bench, journalled):
    async def refuse(command_id, read):
        raise Refused("too_large", "a proxy answered with HTTP 413")

    bench.transport.upload = refuse
    async with bench.running():
        await bench.connect()
        command_id = bench.send("change" if journalled else "look", size=300_000)
        result = await bench.expect("result")
        bench.link.close()
        assert await bench.connect() == [command_id]
        assert await bench.expect("result") == result
    assert (result["status"], result["payload_lost"], result.get("payload_blob")) == ("applied", True, None)
    (loss,) = result["lost"]
    assert (loss["what"], loss["size"], loss["reason"]) == (
        "payload",
        300_011,
        "a proxy answered with HTTP 413",
    )


async def test_what_interrupted_commands_left_is_ended_all_at_once(bench):
    async def recover(command_id):
        bench.recovered.append(command_id)
        if len(bench.recovered) == len(sent):
            all_begun.set()
        await all_begun.wait()
        overlapped.append(command_id)

    async with bench.running():
        await bench.connect()
        sent = [bench.send(gated=True) for _ in range(5)]
        for _ in sent:
            await bench.expect("started")
    bench.recover, all_begun, overlapped = recover, trio.Event(), []
    async with bench.running():
        await bench.connect()
    assert sorted(overlapped) == sorted(sent)


async def test_what_a_newer_server_adds_disturbs_nothing(bench, caplog):
    async with bench.running():
        await bench.connect()
        command_id = new_command_id()
        bench.link.send_nowait({"type": "weather", "outlook": "fine"})
        bench.link.send_nowait({"type": "command", "id": command_id, "action": "change", "trace": "abc"})
        assert (await bench.expect("result"))["status"] == "applied"
        bench.link.send_nowait({"type": "ack", "id": command_id, "node": "n2"})
        bench.link.send_nowait({"type": "probe", "urgent": True})
        await bench.expect("heartbeat")
        bench.link.close()
        assert await bench.connect() == []
    assert "bad message" not in caplog.text


@pytest.mark.parametrize("capture", [{"video": True}, {"settle_strategy": "network_idle"}])
async def test_a_command_that_asks_for_more_than_the_agent_knows_never_starts(bench, capture):
    async with bench.running():
        await bench.connect()
        bench.link.send_nowait(
            {"type": "command", "id": new_command_id(), "action": "change", "capture": capture}
        )
        result = await bench.expect("result")
    assert (result["status"], result["started"], result["error"]["code"]) == (
        "failed",
        False,
        "agent_too_old",
    )
    assert bench.runs == []


@pytest.mark.parametrize(("features", "said"), [(["waiting", "teleport"], ["waiting"]), ([], [])])
async def test_an_optional_message_goes_only_to_a_server_that_names_it(
    bench, boxes, features, said, autojump_clock
):
    async with bench.running(boxes, durable=False):
        await bench.connect(features=features)
        for _ in range(2):
            order = {"action": "change", "params": {"gated": True}, "target": {"box_id": 1}}
            bench.link.send_nowait({"type": "command", "id": new_command_id(), **order})
        await trio.sleep(1)
        bench.link.send_nowait({"type": "probe"})
        heard = []
        while (kind := (await bench.link.next_message())["type"]) != "heartbeat":
            heard.append(kind)
    assert sorted(set(heard) - {"state"}) == ["started", *said]


async def test_a_result_that_is_taken_at_once_costs_no_commit_of_its_own(bench, monkeypatch, autojump_clock):
    commits, commit = [], Journal._commit
    monkeypatch.setattr(
        Journal, "_commit", lambda self, batch: (commits.append(len(batch)), commit(self, batch))
    )
    async with bench.running(durable=False):
        await bench.connect()
        for _ in range(3):
            command_id = bench.send()
            await bench.expect("result")
            await bench.ack(command_id)
        assert commits == [1, 2, 2]
        await trio.sleep(0.05)
        assert len(commits) == 4  # The last one does not stay marked as running.
