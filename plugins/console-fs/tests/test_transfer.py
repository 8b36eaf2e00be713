import hashlib
import os
import random

import pytest
import trio

from cheetah_core import Unreachable
from cheetah_core.testing import MemoryTransport, open_harness

MIB = 1024 * 1024
DATA = random.Random(0).randbytes(3 * MIB + 5)
SHA256 = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def midway(monkeypatch):
    """Has the server's end call ``event(rest)`` in mid-transfer, and go on with the bytes that it returns."""

    def midway(event):
        async def download(self, command_id, sha256, write):
            await write(DATA[:MIB])
            await write(await event(DATA[MIB:]))

        async def upload(self, command_id, read):
            data = await event(await read())
            while chunk := await read():
                data += chunk
            return self.put_blob(data)

        monkeypatch.setattr(MemoryTransport, "download", download)
        monkeypatch.setattr(MemoryTransport, "upload", upload)

    return midway


@pytest.fixture
def older_file_survives(root):
    (root / "a").write_text("old")
    yield
    assert (os.listdir(root), (root / "a").read_text()) == (["a"], "old")


async def drop(data):
    raise Unreachable("the connection was reset")


async def corrupt(data):
    return data[::-1]


@pytest.mark.parametrize("data", [DATA, b""], ids=["large", "empty"])
async def test_a_file_goes_there_and_back_with_its_mode(harness, root, data):
    blob = harness.put_blob(data)
    received = await harness.run("receive_file", {"path": "new/a", "sha256": blob.sha256, "mode": "0751"})
    assert received.payload == {"path": str(root / "new/a"), "size": len(data), "sha256": blob.sha256}
    assert (root / "new/a").read_bytes() == data
    harness.blobs.clear()
    sent = await harness.run("send_file", {"path": "new/a"})
    assert sent.payload == {**received.payload, "mode": "0751"}
    assert harness.blobs == {blob.sha256: data}


@pytest.mark.parametrize(("path", "lands"), [("d", "d/n"), ("new/", "new/n"), ("new", "new")])
async def test_name_is_used_only_inside_a_folder(harness, root, path, lands):
    (root / "d").mkdir()
    params = {"path": path, "name": "n", "sha256": harness.put_blob(b"a").sha256}
    assert (await harness.run("receive_file", params)).payload["path"] == str(root / lands)
    assert (root / lands).read_text() == "a"


async def test_making_a_folder_can_be_repeated(harness, root):
    for _ in range(2):
        result = await harness.run("receive_file", {"path": "a/b", "directory": True, "mode": "750"})
        assert result.payload == {"path": str(root / "a/b")}
    assert (await harness.run("list_dir", {"path": "a/b"})).payload["mode"] == "0750"


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({"path": "a"}, "missing_param"),
        ({"path": "a", "sha256": SHA256}, "transfer_failed"),
        ({"path": "a", "sha256": SHA256, "directory": True}, "invalid_param"),
        ({"path": "a", "directory": True}, "write_error"),
        ({"path": "new/", "sha256": SHA256}, "write_error"),
        ({"path": ".", "sha256": SHA256}, "write_error"),
    ],
)
async def test_a_bad_request_receives_nothing(harness, older_file_survives, params, code):
    assert (await harness.run("receive_file", params)).code == code


@pytest.mark.parametrize(("event", "code"), [(drop, "transfer_failed"), (corrupt, "checksum_mismatch")])
@pytest.mark.parametrize(("name", "params"), [("receive_file", {"sha256": SHA256}), ("send_file", {})])
async def test_a_broken_transfer_says_why(harness, midway, older_file_survives, name, params, event, code):
    midway(event)
    assert (await harness.run(name, {"path": "a", **params})).code == code


@pytest.mark.parametrize("room", [MIB, len(DATA) - 1])
async def test_a_full_disk_receives_nothing(harness, disk_full_at, older_file_survives, room):
    harness.put_blob(DATA)
    with disk_full_at(room):
        result = await harness.run("receive_file", {"path": "a", "sha256": SHA256})
    assert (result.code, "too large" in result.error.message) == ("write_error", True)


@pytest.mark.parametrize(("name", "params"), [("receive_file", {"sha256": SHA256}), ("send_file", {})])
async def test_a_cancel_stops_a_stalled_transfer(harness, root, midway, older_file_survives, name, params):
    stalled = trio.Event()

    async def stall(data):
        stalled.set()
        await trio.sleep_forever()

    midway(stall)
    command = harness.send(name, {"path": "a", **params})
    await stalled.wait()
    partial = [path.stat().st_mode & 0o777 for path in root.glob(".*")]
    assert partial == []
    command.cancel()
    assert (await command.wait()).status == "cancelled"


async def test_a_slow_transfer_reports_progress_and_has_no_time_limit(root, midway, mock_clock):
    async def dawdle(data):
        mock_clock.jump(3600)
        return data

    midway(dawdle)
    async with open_harness(plugins=["console-fs"], roots=[root], workdir=root) as harness:
        received = await harness.run("receive_file", {"path": "a", "sha256": SHA256})
        sent = await harness.run("send_file", {"path": "a"})
    assert (received.status, received.progress) == ("applied", [{"bytes": len(DATA), "total": None}])
    assert (sent.status, sent.progress) == ("applied", [{"bytes": 2 * MIB, "total": len(DATA)}])


@pytest.mark.parametrize(
    ("changed", "code"),
    [(DATA + b"more", None), (DATA[::-1] + b"more", "file_changed"), (DATA[: 2 * MIB], "file_changed")],
    ids=["appended", "rewritten", "cut"],
)
async def test_a_file_that_changes_is_sent_as_it_was_or_not_at_all(harness, root, midway, changed, code):
    async def change(data):
        (root / "a").write_bytes(changed)
        return data

    (root / "a").write_bytes(DATA)
    midway(change)
    result = await harness.run("send_file", {"path": "a"})
    assert (result.code, result.payload and result.payload["sha256"]) == (code, None if code else SHA256)
