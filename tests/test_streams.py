"""Streams from a caller through real servers to a real agent."""

import hashlib
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from support.deployment import Deployment, until
from support.programs import open_s3
from support.relay import Relay

from cheetah_core.protocol import Refused
from cheetah_sdk import SendOptions, Step, output_bytes

DATA = random.Random(1).randbytes(30_000_000)  # Several windows.
PIPE = SendOptions(input=True, pass_output=True)
CAT = {"argv": ["cat"], "timeout_ms": None}


@pytest.fixture(scope="module")
def shared(new_database, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("deployment")) as deployment:
        deployment.start_server(*new_database())
        deployment.start_agent("a", "--allow", "exec")
        yield deployment
        assert "Traceback" not in "".join(deployment.servers[0].log + deployment.agents["a"].log)


def joined(chunks, stream="stdout"):
    return b"".join(chunk.data for chunk in chunks if chunk.stream == stream)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def echoed(command, data, at=None):
    """Give ``data`` to cat, and return the digest of what comes back. ``at`` has things to do at offsets."""

    def write():
        command.write(data)
        command.close_input()

    got, due = bytearray(), sorted((at or {}).items())
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        for chunk in command.output():
            assert chunk.offset == len(got)
            got += chunk.data
            if due and len(got) > due[0][0]:
                due.pop(0)[1]()
        writing.result()
    return digest(got)


def stored_bytes(deployment):
    return sum(
        path.stat().st_size for path in (deployment.home / "server/blobs").rglob("*") if path.is_file()
    )


def peak_mb(service):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) / 1024
    )


def get(deployment, path, token=None, **headers):
    headers["Authorization"] = f"Bearer {token or deployment.login.token}"
    return httpx.get(deployment.login.url + path, headers=headers, trust_env=False)


@pytest.mark.parametrize("data", [b"", b"x", b"\0\xff" * 40_000], ids=["empty", "one byte", "binary"])
def test_the_end_of_input_arrives(shared, data):
    command = shared.client().send("a", "exec", {"argv": ["wc", "-c"]}, SendOptions(input=True))
    command.write(data)
    command.close_input()
    assert int(joined(command.output())) == int(command.result().payload["stdout"]) == len(data)


def test_what_is_passed_through_leaves_only_its_size_and_digest(shared):
    before = stored_bytes(shared)
    command = shared.client().send("a", "exec", CAT, PIPE)
    assert echoed(command, DATA) == digest(DATA)
    record = command.result()
    summaries = {name: (each.size, each.sha256) for name, each in record.streams.items()}
    assert summaries == dict.fromkeys(["stdin", "stdout"], (len(DATA), digest(DATA)))
    assert (record.status, record.payload["stdout"], stored_bytes(shared)) == ("applied", "", before)
    assert get(shared, f"/v1/commands/{command.id}/streams/stdout").status_code == 409


def test_output_is_recorded_once_and_read_from_anywhere(shared):
    (shared.root / "data").write_bytes(DATA)
    before, client = stored_bytes(shared), shared.client()
    command = client.send("a", "exec", {"command": "cat data; echo the end >&2"})
    record = command.result()
    assert len(DATA) - 32768 <= stored_bytes(shared) - before < 1.2 * len(DATA)
    assert record.payload["stdout_blob"] == {"sha256": digest(DATA), "size": len(DATA)}
    chunks = list(client.command(command.id).output())
    assert (digest(joined(chunks)), joined(chunks, "stderr")) == (digest(DATA), b"the end\n")
    with pytest.raises(Refused, match="cannot be -1"):
        next(command.output(-1))
    assert joined(command.output(10_000_001)) == DATA[10_000_001:]
    path = f"/v1/commands/{command.id}"
    assert digest(get(shared, f"{path}/blobs/{digest(DATA)}").content) == digest(DATA)
    for asked, part in (("20000000-20000009", DATA[20_000_000:20_000_010]), ("-5", DATA[-5:])):
        response = get(shared, f"{path}/streams/stdout", Range=f"bytes={asked}")
        assert (response.status_code, response.content) == (206, part)
    assert get(shared, f"{path}/streams/stdout", Range=f"bytes={len(DATA)}-").status_code == 416


def test_plain_http_and_progress_follow_live(shared):
    command = shared.client().send("a", "exec", CAT, SendOptions(input=True))
    url, events = f"{shared.login.url}/v1/commands/{command.id}/streams/stdout", command.progress()
    with httpx.stream("GET", url, headers={"Authorization": f"Bearer {shared.login.token}"}) as response:
        lines = response.iter_lines()
        for word in ("one", "twö"):
            command.write(f"{word}\n".encode())
            assert (next(lines), output_bytes(next(events))) == (word, f"{word}\n".encode())
        command.close_input()
        assert (list(lines), list(events)) == ([], [])


def test_others_read_masked_output_and_cannot_write(shared):
    command = shared.client().send("a", "exec", CAT, SendOptions(input=True))
    colleague = shared.client(shared.token("colleague"))
    own, seen, other = command.output(), colleague.command(command.id).output(), colleague.command(command.id)
    for part in (b"see https://host.test/?token=hun", b"ter2 now\n"):  # A secret that is cut in two.
        command.write(part)
        assert next(own).data == part
    other.take_over()
    with pytest.raises(Refused, match="only a command's caller"):
        other.until_read(1)
    command.close_input()
    assert joined(seen) == b"see https://host.test/?token=******* now\n"


def test_the_newest_connection_writes(shared):
    first = shared.client().send("a", "exec", CAT, SendOptions(input=True))
    first.write(b"one ")
    first.until_read(4)
    second = shared.client().command(first.id)
    second.take_over()
    second.write(b"two")
    second.close_input()
    assert joined(second.output()) == b"one two"
    with pytest.raises(Refused, match="taken over"):
        first.until_read(5)


def test_revoking_a_token_cuts_its_streams(shared):
    command = shared.client(shared.token("leaver")).send("a", "exec", CAT, PIPE)
    command.write(b"a")
    chunks = command.output()
    assert next(chunks).data == b"a"
    shared.request("DELETE", "/v1/tokens/leaver")
    with pytest.raises(Refused) as refusal:
        list(chunks)
    assert refusal.value.code in ("unauthorized", "output_lost")
    shared.client().command(command.id).cancel()


def test_stored_input_stands_in_for_its_caller_alone(shared):
    client, secret = shared.client(), b"a well-kept secret " * 100_000
    options = SendOptions(input=client.store_input(secret))
    job = client.start_job("*", [Step("exec", {"argv": ["sha256sum"]}, options)])
    (record,) = job.records()
    assert record.payload["stdout"].split()[0] == digest(secret)
    assert not [
        path for path in shared.home.rglob("*") if path.is_file() and secret[:40] in path.read_bytes()
    ]
    with pytest.raises(Refused, match="someone else's"):
        shared.client(shared.token("stranger")).send("a", "exec", CAT, options)


def test_a_hundred_at_once(shared):
    client = shared.client()
    commands = [client.send("a", "exec", CAT, SendOptions(input=True)) for _ in range(100)]
    for number, command in enumerate(commands):
        command.write(b"%d" % number)
        command.close_input()
    assert [joined(command.output()) for command in commands] == [b"%d" % number for number in range(100)]


@pytest.mark.parametrize("options", [PIPE, SendOptions(input=True)], ids=["passed", "recorded"])
def test_both_ends_go_on_after_cuts_and_a_killed_server(deployment, options):
    server = deployment.start_server()
    with Relay(server.url) as near, Relay(server.url) as far:
        deployment.start_agent("a", "--allow", "exec", "--server", far.url)
        command = deployment.client(url=near.url).send("a", "exec", CAT, options)
        at = {1: far.cut, 5_000_000: near.cut, 12_000_000: lambda: (server.kill(), server.start())}
        assert echoed(command, DATA, at) == digest(DATA)
        assert command.result().streams["stdin"].sha256 == digest(DATA)


def test_output_waits_on_the_agents_disk_through_its_restart_in_flat_memory(deployment):
    server = deployment.start_server()
    agent = deployment.start_agent("a", "--allow", "exec")
    client, size = deployment.client(), 100_000_000
    line = f"echo; until [ -e go ]; do sleep 0.02; done; head -c {size - 1} /dev/zero"
    command = client.send("a", "exec", {"command": line})
    next(command.output())
    before = peak_mb(agent)
    server.kill()
    (deployment.root / "go").touch()
    agent.expect(f"{command.id}.* applied")
    assert peak_mb(agent) - before < 45
    agent.stop()
    before = peak_mb(server.start())
    agent.start()
    assert digest(joined(command.output())) == digest(b"\n" + bytes(size - 1))
    assert peak_mb(server) - before < 80
    until(lambda: not list(agent.home.rglob("output*")), "an empty spool")


def test_output_that_dies_with_its_agent_never_looks_whole(deployment):
    deployment.start_server()
    agent = deployment.start_agent("a", "--allow", "exec")
    command = deployment.client().send("a", "exec", CAT, PIPE)
    command.write(b"a")
    chunks = command.output()
    next(chunks)
    agent.kill()
    agent.start()
    with pytest.raises(Refused, match="cut off after 1 bytes"):
        list(chunks)
    assert command.wait().status == "unknown"


def test_a_cancel_passes_the_bulk_on_a_slow_link(deployment):
    server = deployment.start_server()
    with Relay(server.url) as link:
        agent = deployment.start_agent("a", "--allow", "exec", "--server", link.url)
        client = deployment.client()
        sleeper = client.send("a", "exec", {"command": "echo; sleep 300"})
        next(sleeper.output())
        link.bytes_per_s = 1_000_000
        fed = client.send("a", "exec", {"argv": ["wc"]}, SendOptions(input=True))
        fed.write(DATA[:8_000_000])
        large = [client.send("a", "exec", {"argv": ["true"], "stdin": "x" * 900_000}) for _ in range(20)]
        sleeper.cancel()
        assert sleeper.wait().status == "cancelled"
        assert (
            sum(client.request("GET", f"/v1/commands/{each.id}")["status"] == "applied" for each in large)
            < 10
        )
        link.bytes_per_s = None
        fed.close_input()
        assert {each.wait().status for each in (fed, *large)} == {"applied"}
        assert sum("connected as" in line for line in agent.log) == 1


def test_bytes_cross_nodes_and_outlive_the_agents_node(deployment, postgres):
    with open_s3() as (bucket, env):
        common = ("--tls", "--database", postgres.new_database(), "--blobs", bucket)
        first, second = (deployment.start_server(*common, env=env) for _ in range(2))
        deployment.start_agent("a", "--allow", "exec", "--server", second.url, "--server", first.url)
        second.expect("agent a connected")
        client = deployment.client()
        assert echoed(client.send("a", "exec", CAT, PIPE), DATA) == digest(DATA)
        command = client.send("a", "exec", CAT, SendOptions(input=True))
        command.write(b"live")
        assert next(command.output()).data == b"live"
        assert echoed(command, DATA, {10_000_000: second.kill}) == digest(b"live" + DATA)
