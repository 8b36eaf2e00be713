"""Listing, deleting, and the roots that hold for every action."""

import os
import random

import pytest

from cheetah_console_fs import _listings
from cheetah_core.testing import check_actions, check_descriptors, check_guards, open_harness


async def test_the_plugin_conforms(harness):
    blob = harness.put_blob(b"a")
    await check_actions(harness)
    await check_guards(
        harness, allowed=[("read_file", {"path": "a"})], refused=[("read_file", {"path": ".."})]
    )
    examples = [
        ("receive_file", {"path": "d", "directory": True, "mode": "755"}),
        ("receive_file", {"path": "d", "name": "a", "sha256": blob.sha256}),
        ("write_file", {"path": "d/a", "content": "", "append": True, "if_sha256": blob.sha256}),
        ("write_file", {"path": "b", "content": "Yg==", "encoding": "base64", "mode": "600"}),
        ("read_file", {"path": "b", "encoding": "base64", "offset": 0, "length": 1}),
        ("send_file", {"path": "b"}),
        ("list_dir", {"path": ".", "limit": 1, "cursor": "b"}),
        ("delete_file", {"path": "b"}),
    ]
    await check_descriptors(harness, examples)


async def test_a_listing_is_one_sorted_level(harness, root):
    (root / "d/deeper").mkdir(parents=True)
    (root / "c").symlink_to("nowhere")
    os.mkfifo(root / "b")
    (root / "a").write_text("abc")
    os.utime(root / "a", (0, 1_000_000_000.25))
    payload = (await harness.run("list_dir", {"path": "."})).payload
    assert (payload["path"], payload["count"], payload["has_more"]) == (str(root), 4, False)
    assert payload["entries"][0] == {
        "name": "a",
        "type": "file",
        "size": 3,
        "modified": "2001-09-09T01:46:40.250Z",
    }
    assert [entry["type"] for entry in payload["entries"]] == ["file", "other", "symlink", "directory"]


async def test_an_entry_that_vanishes_while_it_is_listed_is_kept_as_other(harness, root, monkeypatch):
    (root / "a").touch()
    stat = os.stat

    def after_removing(name, **options):
        if name == "a":
            os.unlink(root / "a")
        return stat(name, **options)

    monkeypatch.setattr(os, "stat", after_removing)
    entries = (await harness.run("list_dir", {"path": "."})).payload["entries"]
    assert entries == [{"name": "a", "type": "other", "size": 0, "modified": ""}]


async def test_pages_cover_every_name_once_even_as_files_go(harness, root):
    for name in "fedcba":
        (root / name).touch()
    first = (await harness.run("list_dir", {"path": ".", "limit": 3})).payload
    (root / "c").unlink()
    second = (
        await harness.run("list_dir", {"path": ".", "limit": 3, "cursor": first["next_cursor"]})
    ).payload
    assert [entry["name"] for entry in first["entries"] + second["entries"]] == list("abcdef")
    assert (first["has_more"], second["has_more"], second["next_cursor"]) == (True, False, None)


@pytest.fixture
def large(root):
    for number in range(3000):
        (root / f"{number:04}").touch()


@pytest.fixture
def scans(monkeypatch):
    """The folder is read whole once for each item that this list gains."""
    scans, scan = [], _listings._scan
    monkeypatch.setattr(_listings, "_scan", lambda *arguments: scans.append(1) or scan(*arguments))
    return scans


async def next_page(harness, root, cursor):
    """A page must be the folder as it is now."""
    page = (await harness.run("list_dir", {"path": ".", "limit": 100, "cursor": cursor})).payload
    left = sorted(name for name in os.listdir(root) if name > (cursor or ""))
    assert ([entry["name"] for entry in page["entries"]], page["has_more"]) == (left[:100], len(left) > 100)
    return page["next_cursor"]


@pytest.mark.parametrize("busy", [False, True])
@pytest.mark.parametrize(("names_per_scan", "most_scans"), [(250_000, 2), (1000, 5)])
async def test_paging_does_not_read_the_folder_for_each_page(
    harness, root, large, scans, monkeypatch, busy, names_per_scan, most_scans
):
    monkeypatch.setattr(_listings, "NAMES_PER_SCAN", names_per_scan)
    choose, cursor = random.Random(0), None
    while cursor := await next_page(harness, root, cursor):
        for name in choose.sample(os.listdir(root), 5 if busy else 0):
            (root / name).rename(root / f"{choose.randrange(3000):04}{choose.choice(['', 'x'])}")
    assert len(scans) <= most_scans


async def test_a_cursor_outlives_the_agent_and_can_be_used_twice(root, large):
    cursor = None
    for _ in range(2):
        async with open_harness(plugins=["console-fs"], roots=[root], workdir=root) as harness:
            for _ in range(3):
                await next_page(harness, root, cursor)
                cursor = await next_page(harness, root, cursor)
    assert cursor == "0599"


async def test_a_page_is_right_after_more_changes_than_the_kernel_reports(harness, root, large):
    cursor = await next_page(harness, root, "0000")
    for _ in range(4200):
        os.rename(root / "0000", root / "0000x")
        os.rename(root / "0000x", root / "0000")
    (root / "0150x").touch()
    assert await next_page(harness, root, cursor) == "0199"


async def test_abandoned_listings_are_bounded(harness, root, large):
    before = len(os.listdir("/proc/self/fd"))
    for number in range(30):
        await next_page(harness, root, f"{number:04}")
    assert len(os.listdir("/proc/self/fd")) - before <= _listings.MAX_KEPT_LISTINGS


async def test_names_that_are_not_utf8_stay_distinct_and_can_be_read(harness, root):
    names = [b"bad\xff.txt", "bad\ufffd.txt".encode(), "bad\U0010feff.txt".encode()]
    for name in names:
        (root / os.fsdecode(name)).write_text(name.hex())
    entries = (await harness.run("list_dir", {"path": "."})).payload["entries"]
    contents = [(await harness.run("read_file", {"path": e["name"]})).payload["content"] for e in entries]
    assert sorted(contents) == sorted(name.hex() for name in names)


async def test_one_file_or_empty_folder_is_deleted_but_never_a_root(harness, root):
    (root / "d").mkdir()
    (root / "d/a").touch()
    assert (await harness.run("delete_file", {"path": "d"})).code == "not_empty"
    for path in ("d/a", "d/"):
        result = await harness.run("delete_file", {"path": path})
        assert result.payload == {"path": str(root / path), "deleted": True}
    assert (await harness.run("delete_file", {"path": "."})).status == "denied"
    assert os.listdir(root) == []


@pytest.mark.parametrize("path", ["link", "link/"])
async def test_deleting_a_link_spares_what_it_points_to(harness, root, path):
    (root / "a").touch()
    (root / "link").symlink_to("a")
    await harness.run("delete_file", {"path": path})
    assert os.listdir(root) == ["a"]


def every_action(folder, sha256):
    return [
        ("read_file", {"path": f"{folder}/secret"}),
        ("send_file", {"path": f"{folder}/secret"}),
        ("list_dir", {"path": folder}),
        ("write_file", {"path": f"{folder}/new/a", "content": "a"}),
        ("write_file", {"path": f"{folder}/secret", "content": "a", "append": True}),
        ("delete_file", {"path": f"{folder}/secret"}),
        ("receive_file", {"path": f"{folder}/a", "sha256": sha256}),
        ("receive_file", {"path": f"{folder}/new", "directory": True}),
    ]


@pytest.fixture
def outside(root):
    outside = root.with_name("R2")
    outside.mkdir()
    (outside / "secret").write_text("secret")
    yield outside
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"secret": "secret"}


@pytest.mark.parametrize("folder", ["link", "../R2", "{root}/../R2", "{root}2", "absent/../link"])
async def test_no_action_leaves_the_roots(harness, root, outside, folder):
    (root / "link").symlink_to(outside)
    for name, params in every_action(folder.format(root=root), harness.put_blob(b"a").sha256):
        result = await harness.run(name, params)
        assert (name, result.status, result.started) == (name, "denied", False)
        assert "policy.roots" in result.error.message
    assert os.listdir(root) == ["link"]


async def test_a_name_cannot_lead_out_of_its_folder(harness, root, outside):
    (root / "link").symlink_to(outside / "secret")
    params = {"path": ".", "sha256": harness.put_blob(b"a").sha256}
    codes = [
        (await harness.run("receive_file", {**params, "name": n})).code for n in ("link", "..", "../R2/a")
    ]
    assert codes == ["policy_denied", "invalid_param", "invalid_param"]


async def test_a_read_only_root_is_only_read(outside):
    async with open_harness(plugins=["console-fs"], read_only_roots=[outside]) as harness:
        requests = every_action(str(outside), harness.put_blob(b"a").sha256)
        statuses = [(await harness.run(name, params)).status for name, params in requests]
    assert statuses == ["applied"] * 3 + ["denied"] * 5
