import base64
import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from cheetah_core.testing import open_harness

MIB = 1024 * 1024


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("text", ["a\r\nb\nc\r", "a\0b", "\ufeffcafé \U0001f406\n", ""])
async def test_text_comes_back_byte_for_byte(harness, root, text):
    data, path = text.encode(), str(root / "new/folders/a")
    written = await harness.run("write_file", {"path": "new/folders/a", "content": text})
    assert written.payload == {"path": path, "size": len(data), "sha256": sha256(data)}
    assert (root / "new/folders/a").read_bytes() == data
    read = await harness.run("read_file", {"path": path})
    assert read.payload == {**written.payload, "content": text, "encoding": "utf-8", "file_size": len(data)}


async def test_bytes_that_are_not_text_need_base64(harness, root):
    params = {"path": "a", "encoding": "base64"}
    assert (await harness.run("write_file", {**params, "content": "Yf9i"})).payload["size"] == 3
    assert (root / "a").read_bytes() == b"a\xffb"
    assert (await harness.run("read_file", params)).payload["content"] == "Yf9i"
    error = (await harness.run("read_file", {"path": "a"})).error
    assert (error.code, "encoding=base64" in error.message) == ("read_error", True)


async def test_five_megabytes_come_back_whole(harness, root):
    (root / "a").write_bytes(data := os.urandom(5 * MIB))
    result = await harness.run("read_file", {"path": "a", "encoding": "base64"})
    assert base64.b64decode(result.payload["content"]) == data


@pytest.mark.parametrize(
    ("part", "content"),
    [
        ({"offset": 2}, "cdef"),
        ({"length": 2}, "ab"),
        ({"offset": 4, "length": 10**9}, "ef"),
        ({"offset": 9}, ""),
    ],
)
async def test_part_of_a_file(harness, root, part, content):
    (root / "a").write_text("abcdef")
    payload = (await harness.run("read_file", {"path": "a", **part})).payload
    assert (payload["content"], payload["size"], payload["file_size"]) == (content, len(content), 6)


async def test_over_64_mebibytes_must_be_read_in_parts(harness, root):
    with (root / "a").open("wb") as file:
        file.truncate(64 * MIB + 1)
    error = (await harness.run("read_file", {"path": "a"})).error
    assert (error.code, "cheetah cp" in error.message) == ("too_large", True)
    assert (await harness.run("read_file", {"path": "a", "offset": 64 * MIB})).payload["content"] == "\0"


@pytest.mark.parametrize(
    ("name", "params", "code"),
    [
        ("read_file", {}, "missing_param"),
        ("read_file", {"path": 1}, "invalid_param"),
        ("read_file", {"path": "a\0"}, "invalid_param"),
        ("read_file", {"path": "file", "encoding": "latin-1"}, "invalid_encoding"),
        ("read_file", {"path": "absent"}, "not_found"),
        ("read_file", {"path": "file/below"}, "not_found"),
        ("read_file", {"path": "."}, "is_directory"),
        ("read_file", {"path": "loop"}, "read_error"),
        ("read_file", {"path": "fifo"}, "not_regular_file"),
        ("send_file", {"path": "fifo"}, "not_regular_file"),
        ("send_file", {"path": "absent"}, "not_found"),
        ("send_file", {"path": "."}, "is_directory"),
        ("write_file", {"path": "file"}, "missing_param"),
        ("write_file", {"path": "file", "content": "", "encoding": "hex"}, "invalid_encoding"),
        ("write_file", {"path": "file", "content": "", "mode": "4755"}, "invalid_param"),
        ("write_file", {"path": "file", "content": "", "mode": 644}, "invalid_param"),
        ("write_file", {"path": "file/below", "content": ""}, "write_error"),
        ("write_file", {"path": "new/", "content": ""}, "write_error"),
        ("write_file", {"path": ".", "content": ""}, "write_error"),
        ("write_file", {"path": "x" * 300, "content": ""}, "write_error"),
        ("write_file", {"path": "fifo", "content": ""}, "not_regular_file"),
        ("write_file", {"path": "fifo", "content": "", "append": True}, "not_regular_file"),
        ("list_dir", {}, "missing_param"),
        ("list_dir", {"path": "absent"}, "not_found"),
        ("list_dir", {"path": "file"}, "not_directory"),
        ("list_dir", {"path": "fifo"}, "not_directory"),
        ("list_dir", {"path": "x" * 300}, "list_error"),
        ("delete_file", {"path": "absent"}, "not_found"),
    ],
)
async def test_each_fault_has_its_code_and_changes_nothing(harness, root, name, params, code):
    (root / "file").write_text("old")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "fifo")
    assert (await harness.run(name, params)).code == code
    assert (await harness.run("ping")).status == "applied"
    assert (sorted(os.listdir(root)), (root / "file").read_text()) == (["fifo", "file", "loop"], "old")
    # This open would succeed if a thread were still waiting to read the FIFO.
    with pytest.raises(OSError, match="No such device"):
        os.open(root / "fifo", os.O_WRONLY | os.O_NONBLOCK)


@pytest.mark.parametrize("content", ["YQ", "Y Q==", "YQ==\n", "-_-_", "é"])
async def test_base64_is_strict(harness, content):
    result = await harness.run("write_file", {"path": "a", "content": content, "encoding": "base64"})
    assert (result.code, result.started) == ("invalid_param", False)


async def test_replacing_is_atomic_and_keeps_the_mode(harness, root):
    (root / "a").write_text("old")
    (root / "a").chmod(0o750)
    with (root / "a").open() as reader:
        await harness.run("write_file", {"path": "a", "content": "new"})
        assert (reader.read(), (root / "a").read_text()) == ("old", "new")
    assert (root / "a").stat().st_mode & 0o777 == 0o750


async def test_replacing_keeps_the_owner(harness, root):
    (root / "a").touch()
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max(os.getgroups(), default=os.getegid()))
    os.chown(root / "a", *owner)
    assert (await harness.run("write_file", {"path": "a", "content": "new"})).status == "applied"
    assert ((root / "a").stat().st_uid, (root / "a").stat().st_gid) == owner


@pytest.mark.parametrize("append", [False, True])
async def test_the_data_and_its_name_are_synced(harness, root, monkeypatch, append):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.append(os.fstat(fd).st_ino), fsync(fd)))
    await harness.run("write_file", {"path": "a", "content": "new", "append": append})
    assert synced == [(root / "a").stat().st_ino, root.stat().st_ino]


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize("mode", ["640", "0640", 0o640, None])
async def test_a_new_file_gets_the_given_mode_or_the_usual_one(harness, root, mode, append):
    (root / "usual").touch()
    await harness.run("write_file", {"path": "a", "content": "", "mode": mode, "append": append})
    assert (root / "a").stat().st_mode == (0o100640 if mode else (root / "usual").stat().st_mode)


@pytest.mark.parametrize("mode", [400, 440, 444, 500, 600, 644, 755])
async def test_a_number_that_spells_a_mode_is_refused_with_its_spelling(harness, mode):
    result = await harness.run("write_file", {"path": "a", "content": "", "mode": mode})
    assert (result.code, result.started) == ("invalid_param", False)
    assert f'"0{mode}"' in result.error.message


async def test_a_copied_mode_may_be_any_number(harness, root):
    await harness.run("receive_file", {"path": "a", "sha256": harness.put_blob(b"").sha256, "mode": 0o764})
    assert (root / "a").stat().st_mode & 0o777 == 0o764


@pytest.mark.parametrize("action", ["write_file", "receive_file"])
async def test_the_payload_says_when_a_file_was_written_in_place(harness, root, action):
    (root / "a").write_text("older")
    (root / "twin").hardlink_to(root / "a")
    source = {"content": "new"} if action == "write_file" else {"sha256": harness.put_blob(b"new").sha256}
    result = await harness.run(action, {"path": "a", **source})
    assert result.payload == {"path": str(root / "a"), "size": 3, "sha256": sha256(b"new"), "in_place": True}
    assert (root / "twin").read_text() == "new"


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize(("content", "code", "after"), [("789\n", None, "789"), ("x", "write_error", "700")])
async def test_a_file_in_proc_is_written_as_by_a_shell(append, content, code, after):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        setting = Path(f"/proc/{child.pid}/oom_score_adj")
        setting.write_text("700")
        async with open_harness(plugins=["console-fs"], roots=[setting.parent]) as harness:
            result = await harness.run(
                "write_file", {"path": str(setting), "content": content, "append": append}
            )
        assert (result.code, setting.read_text().strip()) == (code, after)


async def test_a_write_goes_through_a_link_inside_the_roots(harness, root):
    (root / "link").symlink_to("a")
    result = await harness.run("write_file", {"path": "link", "content": "new"})
    assert (result.payload["path"], (root / "a").read_text()) == (str(root / "a"), "new")
    assert (root / "link").is_symlink()


async def test_appends_all_arrive(harness, root):
    commands = [harness.send("write_file", {"path": "a", "content": c, "append": True}) for c in "abcdefgh"]
    assert sorted([(await command.wait()).payload["size"] for command in commands]) == list(range(1, 9))
    assert sorted((root / "a").read_text()) == list("abcdefgh")


async def test_of_rival_conditional_writes_exactly_one_wins(harness, root):
    params = {"path": "a", "if_sha256": sha256(b"old").upper()}
    assert (await harness.run("write_file", {**params, "content": ""})).code == "conflict"
    (root / "a").write_text("old")
    commands = {text: harness.send("write_file", {**params, "content": text}) for text in "abcdefgh"}
    codes = {text: (await command.wait()).code for text, command in commands.items()}
    assert codes.pop((root / "a").read_text()) is None
    assert set(codes.values()) == {"conflict"}


@pytest.mark.parametrize("append", [False, True])
async def test_a_full_disk_leaves_the_older_file(harness, root, disk_full_at, append):
    (root / "a").write_text("old")
    with disk_full_at(100_000):
        result = await harness.run("write_file", {"path": "a", "content": "x" * 200_000, "append": append})
    assert (result.code, "too large" in result.error.message) == ("write_error", True)
    assert (os.listdir(root), (root / "a").read_text()) == (["a"], "old")
