"""Whole copies, as the agent sees them. The SDK's tests have both sides."""

import io
import os
from pathlib import Path

import pytest
import trio

from cheetah_core import Files
from cheetah_core.copying import Meter, Rules, Sending, Side, Wire, read_manifest
from cheetah_core.testing import open_harness


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def packed(path, tick=lambda meter: None, **rules):
    side = Side(
        Files(Path("/"), [Path("/")]), Rules(**rules), lambda path, error: error, Meter(tick, each_step=True)
    )
    (sending := Sending(side)).scan(str(path))
    try:
        with Wire(None, stored := io.BytesIO()) as wire:
            sending.send(wire)
    finally:
        side.close()
    return stored.getvalue()


def names_in(stored):
    return [entry.name for entry in read_manifest(Wire(io.BytesIO(stored), None)) if entry.kind == "f"]


FOLDER = {"path": ".", "stream": True, "directory": True}


async def test_a_folders_digest_is_that_of_its_listing_by_sha256sum(harness, root, tmp_path):
    plant(source := tmp_path / "source", "b", "a/x", "a.txt", "a/é\n")
    params = {"path": "copy", "stream": True, "directory": True}
    result = await harness.run("receive_file", params, input=packed(source))
    line = "find . -type f -printf '%P\\0' | LC_ALL=C sort -z | xargs -0 sha256sum -z | sha256sum"
    listed = await trio.run_process(line, shell=True, cwd=source, capture_stdout=True)
    assert result.payload["listing_sha256"] == listed.stdout.split()[0].decode()


async def test_a_folder_needs_list_dir_and_deleting_needs_delete_tree(harness, root, tmp_path):
    plant(root, "old")
    plant(tmp_path, "source/new")
    listing = await harness.run("send_file", {"path": ".", "stream": True})
    assert (listing.code, any(listing.output.values())) == ("is_directory", False)
    for params in ({"delete": True}, {"directory": False}):
        result = await harness.run("receive_file", FOLDER | params, input=packed(tmp_path / "source"))
        assert (result.code, files_in(root)) == ("invalid_param", ["old"])


async def test_a_cut_copy_keeps_whole_files_lists_them_and_deletes_nothing(harness, root, tmp_path):
    plant(root, "old")
    plant(tmp_path / "source", "a", "b")
    cut = packed(tmp_path / "source")[:-1]
    result = await harness.run("receive_file", FOLDER | {"delete": True}, input=cut, also=["delete_tree"])
    assert (result.code, result.payload["changes"]) == ("transfer_failed", {"created": ["a"]})
    assert files_in(root) == ["a", "old"]


async def test_policy_holds_for_each_path_inside_a_copy(root, tmp_path):
    plant(root, "sealed/old", "extra/sealed/old", "extra/old")
    plant(tmp_path, "source/sealed/new", "source/fine", "outside")
    (tmp_path / "source/absolute").symlink_to(tmp_path / "source/fine")
    sealed = [root / "sealed", root / "extra/sealed"]
    async with open_harness(
        plugins=["console-fs"], roots=[root], read_only_roots=sealed, workdir=root
    ) as harness:
        stored, params = packed(tmp_path / "source", archive=True), FOLDER | {"delete": True, "archive": True}
        result = await harness.run("receive_file", params, input=stored, also=["delete_tree"])
        assert [(each["name"], each["code"]) for each in result.payload["failures"]] == [
            ("sealed", "policy_denied"),
            ("absolute", "link_outside"),
            ("extra/sealed", "policy_denied"),
        ]
        assert files_in(root) == ["extra/sealed/old", "fine", "sealed/old"]
        (root / "out").symlink_to(tmp_path / "outside")
        sent = await harness.run(
            "send_file", {"path": ".", "stream": True, "follow_links": True}, also=["list_dir"]
        )
    assert [(each["name"], each["code"]) for each in sent.payload["failures"]] == [("out", "policy_denied")]
    assert "out" not in names_in(sent.output["data"])


async def test_more_files_than_may_be_open_are_published_in_batches(harness, root, tmp_path, monkeypatch):
    plant(tmp_path / "source", *map(str, range(50)))
    monkeypatch.setattr(os, "sysconf", lambda name: 100)
    result = await harness.run("receive_file", FOLDER, input=packed(tmp_path / "source"))
    assert (result.payload["files"], files_in(root)) == (50, files_in(tmp_path / "source"))


@pytest.mark.parametrize("is_appended", [True, False])
async def test_a_file_that_changes_is_sent_as_it_was_or_not_at_all(harness, root, tmp_path, is_appended):
    (log := tmp_path / "log").write_bytes(data := os.urandom(5_000_000))

    def change(meter):
        if meter.name is not None and log.stat().st_size == len(data):
            log.write_bytes((data if is_appended else data[::-1]) + b"more")

    if is_appended:
        await harness.run("receive_file", {"path": "log", "stream": True}, input=packed(log, change))
        assert (root / "log").read_bytes() == data
    else:
        with pytest.raises(Exception, match="rewritten while"):
            packed(log, change)


@pytest.mark.parametrize(
    ("pattern", "gone"),
    [
        ("*.pyc", "a.pyc src/lib/b.pyc"),
        ("/*.pyc", "a.pyc"),
        ("lib", "lib src/lib/b.pyc src/lib/c"),
        ("lib/", "src/lib/b.pyc src/lib/c"),
        ("lib/c", "src/lib/c"),
        ("src/*.pyc", ""),
        ("src/**/*.pyc", "src/lib/b.pyc"),
    ],
)
def test_what_a_pattern_excludes(root, pattern, gone):
    plant(root, "a.pyc", "lib", "src/lib/b.pyc", "src/lib/c")
    assert sorted({*files_in(root)} - {*names_in(packed(root, exclude=[pattern]))}) == gone.split()
