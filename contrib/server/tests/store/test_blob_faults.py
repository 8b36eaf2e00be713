"""The blob store loses files, fails to delete them, and is left with files that no row leads to."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import pytest
from support.deployment import until
from support.programs import open_s3

from cheetah_core import Refused
from cheetah_server import ServerConfig
from cheetah_server._serving.startup import open_node
from cheetah_server._store.objects import _Bucket
from cheetah_server._store.outline import outline


def files(deployment):
    return {
        path.read_bytes(): path
        for path in (deployment.home / "server" / "blobs").glob("*/*")
        if path.is_file()
    }


def restart(deployment, settings=""):
    deployment.servers[0].stop()
    (deployment.home / "server.toml").write_text(settings)
    deployment.servers[0].start()


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 2)], ids=["lost", "cut"])
def test_uploading_a_damaged_blob_again_mends_it(deployment, start, damage):
    api = start()
    agent = api.agent()
    command = api.send(agent)
    blob = agent.upload(command, b"precious")
    damage(files(deployment)[b"precious"])
    agent.upload(command, b"precious")
    assert api.http.get(f"/v1/commands/{command['id']}/blobs/{blob['sha256']}").content == b"precious"


def test_an_erasure_says_that_it_is_incomplete_until_the_file_is_gone(deployment, start, new_database):
    api = start(*new_database())
    agent = api.agent()
    command = api.send(agent, sensitive=True)
    blob = agent.upload(command, b"secret")
    agent.serve(has_blobs=True, payload={"secret": 1})
    path = files(deployment)[b"secret"]
    path.unlink()
    path.mkdir()  # Which unlink refuses, even to root.
    api("POST", f"/v1/commands/{command['id']}/received", with_blobs=True)
    erased = api.record(command)["erased"]
    assert "not yet deleted" in erased.pop("incomplete")
    restart(deployment)
    until(lambda: "cheetah_blobs_undeleted 1" in api.http.get("/metrics").text)

    path.rmdir()
    path.write_bytes(b"secret")
    restart(deployment)
    until(lambda: "incomplete" not in api("GET", f"/v1/history/{command['id']}", keep=True)["erased"])
    assert (api.record(command)["erased"], files(deployment)) == ({**erased, "blobs": [blob["sha256"]]}, {})


def test_a_sensitive_command_that_nobody_reads_is_erased_at_its_age(deployment, start, new_database):
    api = start(*new_database(), config='[retention]\nsensitive = "1ms"')
    agent, away = api.agent(), api.agent(connected=False)
    secret = {"sensitive": True, "params": {"text": "secret"}}
    done, running, expired = api.send(agent, **secret), api.send(agent, **secret), api.send(away, **secret)
    agent.upload(done, b"secret")
    agent.expect("command")
    agent.expect("command")
    agent.finish(done, has_blobs=True)
    restart(deployment)

    def params():
        return [
            api("GET", f"/v1/history/{each['id']}", keep=True)["params"] for each in (done, running, expired)
        ]

    until(lambda: params() == [{}, {"text": "secret"}, {}] and not files(deployment))


@pytest.mark.parametrize("shared_store", [False, True])
def test_old_orphans_are_swept_unless_another_database_uses_the_store(deployment, start, shared_store):
    api = start()
    api.http.post("/v1/blobs", content=b"held")
    store = deployment.home / "server" / "blobs"
    deployment.servers[0].stop()
    if shared_store:
        (store / "store-0123").touch()
    (store / "ff").mkdir(exist_ok=True)
    for name, data in (
        (f"ff/{'f' * 32}", b"orphan"),
        (f"ff/{'e' * 32}", b"arriving"),
        ("ff/notes", b"other"),
    ):
        (store / name).write_bytes(data)
    for data in (b"held", b"orphan", b"other"):
        os.utime(files(deployment)[data], (0, 0))
    with (
        closing(sqlite3.connect(deployment.home / "server" / "cheetah.db", timeout=30)) as database,
        database,
    ):
        database.execute("DELETE FROM settings WHERE name = 'orphans_swept_at'")
    restart(deployment)
    deployment.servers[0].expect("not looking for orphaned" if shared_store else "deleted the orphaned")
    assert files(deployment).keys() == {
        b"held",
        b"arriving",
        b"other",
        *([b"orphan"] if shared_store else []),
    }


def test_background_work_that_fails_is_started_again(tmp_path):
    async def main():
        async with open_node(ServerConfig(), tmp_path, "") as node:
            again = asyncio.Event()

            def fail_once(topic):
                node.signals.awaited = lambda topic: again.set() or []
                raise KeyError("a bug")

            node.signals.awaited = fail_once
            await asyncio.wait_for(again.wait(), 30)
            assert node.metrics.restarts == 1

    asyncio.run(main())


def test_a_blob_outgrows_one_s3_object(monkeypatch):
    async def chunks(data):
        for start in range(0, len(data), 700):
            yield data[start : start + 700]

    async def main(url):
        bucket = _Bucket(url, object_bytes=1000)
        for size, objects in ((0, 1), (999, 1), (1000, 1), (2000, 2), (2500, 3)):
            await bucket.put("ab/blob", chunks(data := os.urandom(size)))
            assert b"".join([chunk async for chunk in bucket.get("ab/blob")]) == data
            assert (await bucket.size("ab/blob"), len(await bucket.listing("ab"))) == (size, objects)
            assert "ab/blob" in await bucket.listing("ab")
            await bucket.delete("ab/blob")
            assert (await bucket.size("ab/blob"), await bucket.listing("ab")) == (None, {})

    with open_s3() as (url, env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        asyncio.run(main(url))


@pytest.mark.parametrize(
    "body", [b"[]", b'{"a": 1}, "status": "applied"', b'{"a": 1}\0"', b'{"a": "\xff"}', b"{a: 1}"]
)
def test_a_large_payload_has_to_be_one_json_object(body):
    with pytest.raises(Refused, match="not a JSON object"):
        outline(bytearray(body), [])


def test_checking_a_large_payload_lets_other_threads_run():
    body, turns = bytearray(b'{"rows": [%s{}]}' % (b'{"a": 1, "b": "text"},' * 500_000)), 0
    checking = threading.Thread(target=outline, args=[body, ["rows"]])
    checking.start()
    while checking.is_alive():
        checking.join(0.0001)
        turns += 1
    assert turns > 20  # A parser that kept the interpreter's lock would allow one or two.
