import base64
import random
from concurrent.futures import ThreadPoolExecutor

import anyio
import psutil
import pytest
from support.deployment import until

from cheetah_sdk import AsyncClient, Client, CommandError, Refused, SendOptions, Step, output_bytes

both_loops = pytest.mark.parametrize("backend", ["asyncio", "trio"])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_file_is_written_listed_and_read_back_whole(fleet, client, remote):
    assert fleet.login.url.startswith("https://")
    client.call("web-1", "write_file", {"path": f"{remote}/note", "content": "é\r\n"}).raise_for_status()
    assert (remote / "note").read_bytes() == "é\r\n".encode()
    (remote / "big").write_bytes(big := random.Random(1).randbytes(5_000_000))

    listing = client.call("web-1", "list_dir", {"path": str(remote)}).payload
    assert [(entry["name"], entry["size"]) for entry in listing["entries"]] == [
        ("big", 5_000_000),
        ("note", 4),
    ]
    record = client.call("web-1", "read_file", {"path": f"{remote}/big", "encoding": "base64"})
    assert base64.b64decode(record.payload["content"]) == big
    assert client.history.get(record.id) == record


def test_output_arrives_while_the_program_runs(client, remote):
    script = "echo one; until [ -e go ]; do sleep .02; done; printf 'tw\\377' >&2"
    command = client.send("web-1", "exec", {"command": script, "cwd": str(remote)})
    events = command.progress()
    assert output_bytes(next(events)) == b"one\n"
    with pytest.raises(TimeoutError, match=command.id):
        command.wait(0.05)
    (remote / "go").touch()
    assert [(event["stream"], output_bytes(event)) for event in events] == [("stderr", b"tw\xff")]
    assert command.wait(0).status == command.wait().status == "applied"
    assert b"".join(map(output_bytes, client.command(command.id).progress())) == b"one\ntw\xff"


def test_cancel_ends_the_whole_process_tree(client):
    script = "sleep 300 & a=$!; setsid sleep 300 & echo $a $!; wait"
    command = client.send("web-1", "exec", {"command": script})
    pids = [int(word) for word in output_bytes(next(command.progress())).split()]
    command.cancel()
    assert command.wait().status == "cancelled"
    assert [is_gone(pid) for pid in pids] == [True, True]


def test_a_denial_names_the_setting_and_raises_on_request(fleet, client):
    record = client.call("web-2", "exec", {"argv": ["true"]})
    assert (record.status, record.started) == ("denied", False)
    assert "policy.allow" in record.error.message
    assert "--allow exec" in record.error.message
    assert "policy.roots" in client.call("web-1", "list_dir", {"path": str(fleet.folder)}).error.message
    with fleet.client(check=True) as strict:
        with pytest.raises(CommandError, match="exec on web-2 ended as denied") as raised:
            strict.call("web-2", "exec", {"argv": ["true"]})
        assert raised.value.code == raised.value.record.error.code == "policy_denied"
        assert strict.call("web-1", "exec", {"argv": ["false"]}).exit_code == 1


@both_loops
def test_the_async_client_runs_calls_side_by_side(fleet, backend):
    async def main():
        async with AsyncClient(fleet.login.url, fleet.login.token) as client:
            echoed = {}

            async def echo(word):
                echoed[word] = (await client.call("web-1", "exec", {"argv": ["echo", word]})).payload[
                    "stdout"
                ]

            async with anyio.create_task_group() as tasks:
                for word in "abcdefgh":
                    tasks.start_soon(echo, word)
            assert echoed == {word: word for word in "abcdefgh"}
            command = await client.send("web-1", "exec", {"argv": ["echo", "hi"]})
            assert [output_bytes(event) async for event in command.progress()] == [b"hi\n"]
            assert (await client.history.get(command.id)).exit_code == 0
            await client.call("nobody", "ping")

    with pytest.raises(Refused, match="no agent is named 'nobody'"):  # Not wrapped in a group.
        anyio.run(main, backend=backend)


@both_loops
def test_cancelling_a_call_cancels_its_command(fleet, client, remote, backend):
    options = SendOptions(tags=[remote.name])

    async def main():
        async with (
            AsyncClient(fleet.login.url, fleet.login.token) as caller,
            anyio.create_task_group() as tasks,
        ):
            params = {"command": "touch started; sleep 300", "cwd": str(remote)}
            tasks.start_soon(caller.call, "web-1", "exec", params, options)
            await anyio.to_thread.run_sync(until, (remote / "started").exists)
            tasks.cancel_scope.cancel()

    anyio.run(main, backend=backend)
    (command,) = client.history.list(tag=remote.name)
    assert client.command(command["id"]).wait().status == "cancelled"


def test_threads_share_a_client_and_closing_it_releases_them(fleet, client):
    command = client.send("web-1", "exec", {"argv": ["sleep", "300"]})
    with ThreadPoolExecutor(8) as pool:
        with Client(fleet.login.url, fleet.login.token) as shared:
            waiting = pool.submit(shared.command(command.id).wait)
            assert {r.status for r in pool.map(lambda _: shared.call("web-2", "ping"), range(50))} == {
                "applied"
            }
        assert waiting.exception(30).code == "closed"
    command.cancel()


def test_an_idempotency_key_runs_a_command_once(client, remote):
    options = SendOptions(idempotency_key=remote.name)
    params = {"path": f"{remote}/log", "content": "x", "append": True}
    assert len({client.call("web-1", "write_file", params, options).id for _ in range(2)}) == 1
    assert (remote / "log").read_text() == "x"
    with pytest.raises(Refused, match="idempotency"):
        client.call("web-1", "ping", None, options)


def test_a_sensitive_result_is_erased_once_it_has_arrived(client):
    record = client.call("web-1", "exec", {"argv": ["echo", "hush"]}, SendOptions(sensitive=True))
    assert record.payload["stdout"] == "hush"
    assert "hush" not in repr(client.history.get(record.id))


def test_fan_out_yields_a_record_for_each_agent(client):
    records = client.fan_out("role=web", "exec", {"argv": ["true"]}, batch=1)
    assert [(r.agent, r.status) for r in records] == [("web-1", "applied"), ("web-2", "denied")]
    with pytest.raises(Refused, match="no agent matches"):
        list(client.fan_out("role=db", "ping"))


def test_a_job_stops_on_each_agent_at_its_first_failure_and_can_be_retried(client):
    job = client.start_job("web-*", [Step("ping"), Step("exec", {"argv": ["true"]}), Step("ping")])
    view = client.job(job.id).wait()
    assert [(a["state"], len(a["commands"])) for a in view["agents"]] == [("succeeded", 3), ("failed", 2)]
    assert [record.agent for record in job.retry().records()] == ["web-2", "web-2"]


def test_two_callers_with_leases_never_interleave(fleet, client, remote):
    target = {"flow_id": client.call("web-1", "create_flow").payload["id"]}

    def write(letter):
        with fleet.client(check=True) as caller:
            for _ in range(3):
                with caller.lease("web-1", target) as flow:
                    for _ in range(4):
                        flow.call("write_file", {"path": f"{remote}/log", "content": letter, "append": True})

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "ab"))
    log = (remote / "log").read_text()
    assert sorted(log[start : start + 4] for start in range(0, 24, 4)) == ["aaaa"] * 3 + ["bbbb"] * 3


def test_a_lease_is_renewed_while_held_and_released_after_an_error(client):
    target = {"flow_id": client.call("web-1", "create_flow").payload["id"]}
    with pytest.raises(ZeroDivisionError), client.lease("web-1", target, ttl_ms=1500) as first:
        with pytest.raises(CommandError), client.lease("web-1", target, wait_ms=2000):
            pass
        assert first.call("list_flows").status == "applied"
        raise ZeroDivisionError
    assert client.call("web-1", "get_state").payload["leases"] == []
    with client.lease("web-1", target) as second:
        assert second.fence > first.fence


def test_a_lease_whose_holder_is_stuck_runs_out(fleet, client):
    target = {"flow_id": client.call("web-1", "create_flow").payload["id"]}

    async def main():
        async with (
            AsyncClient(fleet.login.url, fleet.login.token) as stuck,
            stuck.lease("web-1", target, ttl_ms=200) as flow,
        ):
            # This blocks the holder's loop, and so its renewals, until the other caller has had its turn.
            assert client.call("web-1", "list_flows", None, SendOptions(target=target)).status == "applied"
            return await flow.call("list_flows")

    assert anyio.run(main).error.code == "lease_lost"
