"""``stat_path``, ``make_dir``, ``move_path``, and ``list_dir`` with a glob."""

import hashlib
import os
import subprocess
import sys

import pytest
from support.mounts import after_mounting

from cheetah_core.testing import open_harness


def plant(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)


async def test_a_path_is_described_as_stat_would(harness, root):
    plant(root, "a")
    (root / "a").chmod(0o4640)
    os.utime(root / "a", (0, 86400))
    (root / "link").symlink_to("/etc/passwd")
    os.mkfifo(root / "pipe")
    owner, group = subprocess.check_output(["stat", "-c", "%U %G", root / "a"], text=True).split()
    assert (await harness.run("stat_path", {"path": "a", "sha256": True})).payload == {
        "path": str(root / "a"),
        "exists": True,
        "type": "file",
        "size": 1,
        "mode": "4640",
        "owner": owner,
        "group": group,
        "modified": "1970-01-02T00:00:00.000Z",
        "sha256": hashlib.sha256(b"a").hexdigest(),
    }
    for path, kind, target in (
        ("link", "symlink", "/etc/passwd"),
        ("pipe", "other", None),
        (".", "directory", None),
    ):
        found = (await harness.run("stat_path", {"path": path, "sha256": True})).payload
        assert (found["type"], found.get("target"), "sha256" in found) == (kind, target, False)
    for path in ("b", "b/c", "a/c"):
        result = await harness.run("stat_path", {"path": path})
        assert (result.status, result.payload) == ("applied", {"path": str(root / path), "exists": False})


async def test_a_folder_is_made_once_with_its_parents_and_its_exact_mode(harness, root):
    for mode, created in (("0777", True), ("0700", False)):
        assert (await harness.run("make_dir", {"path": "a/b/", "mode": mode})).payload["created"] == created
        assert (root / "a/b").stat().st_mode & 0o7777 == 0o777
    plant(root, "file")
    for path in ("file", "file/in"):
        assert (await harness.run("make_dir", {"path": path})).code == "not_directory"


async def test_a_move_replaces_only_when_told_to(harness, root):
    plant(root, "a", "b", "tree/c", "full/d")
    for path, to, overwrite, code in (
        ("a", "b", False, "exists"),
        ("a", "tree", True, "is_directory"),
        ("a", "new/", False, "move_error"),
        ("a", "new/.", False, "move_error"),
        ("tree", "full", True, "not_empty"),
        ("tree", "tree/in/side", False, "move_error"),
        ("absent", "new/x", False, "not_found"),
    ):
        assert (await harness.run("move_path", {"path": path, "to": to, "overwrite": overwrite})).code == code
    os.link(root / "a", root / "twin")
    (root / "next").symlink_to("x/tree")
    (root / "current").symlink_to("full")
    for path, to in (("twin", "a"), ("a", "b"), ("b", "b"), ("tree", "x/tree"), ("next", "current")):
        result = await harness.run("move_path", {"path": path, "to": to, "overwrite": to != "x/tree"})
        assert result.payload == {"path": str(root / path), "to": str(root / to), "atomic": True}
    assert sorted(os.listdir(root)) == ["b", "current", "full", "x"]
    assert [(root / each).read_text() for each in ("b", "current/c", "full/d")] == ["a", "tree/c", "full/d"]


def test_a_move_to_another_file_system_arrives_whole_or_leaves_the_source(root):
    plant(root, "tree/in/a", "big/small")
    (root / "big/large").write_bytes(bytes(2 * 1024 * 1024))
    (root / "tree/link").symlink_to("in/a")
    (root / "tree/in/a").chmod(0o751)
    (root / "disk").mkdir()
    program = """
import os, subprocess, trio
from cheetah_core.testing import open_harness

async def main():
    async with open_harness(plugins=["console-fs"], roots=[os.getcwd()], workdir=os.getcwd()) as harness:
        assert (await harness.run("move_path", {"path": "big", "to": "disk/big"})).code == "move_error"
        assert not (await harness.run("move_path", {"path": "tree", "to": "disk/tree"})).payload["atomic"]
        twice = {"path": "big/small", "to": "disk/twin/small", "overwrite": True}
        os.mkdir("disk/twin")
        subprocess.run(["mount", "--bind", "big", "disk/twin"], check=True)
        assert (await harness.run("move_path", twice)).code == "move_error"
    assert sorted(os.listdir("disk")) == ["tree", "twin"] and os.readlink("disk/tree/link") == "in/a"
    assert open("disk/tree/link").read() == "tree/in/a" and os.stat("disk/tree/in/a").st_mode & 0o777 == 0o751

trio.run(main)
"""
    mounted = after_mounting("mount -t tmpfs -o size=1m none disk")
    subprocess.run([*mounted, sys.executable, "-c", program], cwd=root, check=True)
    assert sorted(os.listdir(root)) == ["big", "disk"] and len(os.listdir(root / "big")) == 2


async def test_nothing_reaches_past_the_roots_or_moves_one(root, tmp_path):
    plant(root, "a/inner/file", "kept/file", "file")
    plant(tmp_path, "outside/x")
    (root / "out").symlink_to(tmp_path / "outside")
    before = sorted(tmp_path.rglob("*"))
    roots = {"roots": [root, root / "a/inner", root / "later/root"], "read_only_roots": [root / "kept"]}
    async with open_harness(plugins=["console-fs"], workdir=root, **roots) as harness:
        for action, params in (
            *(("stat_path", {"path": path}) for path in ("out/x", "out/absent", "..")),
            *(("make_dir", {"path": path}) for path in ("out/new", "out", "kept/new")),
            *(("move_path", {"path": path, "to": "new"}) for path in ("out/x", "a", "kept/file", ".")),
            *(("move_path", {"path": "file", "to": to}) for to in ("out/new", "kept/new", "later", "../new")),
        ):
            result = await harness.run(action, params)
            assert (result.status, result.started) == ("denied", False), params
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("old", "covered"),
    [
        ("write_file", {"make_dir", "move_path"}),
        ("receive_file", {"make_dir", "move_path"}),
        ("delete_file", {"move_path"}),
        ("list_dir", {"stat_path"}),
        ("read_*", {"stat_path"}),
    ],
)
async def test_an_old_deny_covers_them_and_an_old_grant_does_not(root, old, covered):
    commands = {"stat_path": {}, "make_dir": {}, "move_path": {"to": "b"}}
    for policy, denied in (({"deny": [old]}, covered), ({"allow": [old]}, commands.keys())):
        async with open_harness(plugins=["console-fs"], roots=[root], workdir=root, **policy) as harness:
            results = {
                name: await harness.run(name, {"path": "a", **more}) for name, more in commands.items()
            }
        assert {name for name, result in results.items() if result.status == "denied"} == denied


@pytest.mark.parametrize(
    "glob", ["*", "*.log", "**/*.log", "a/**/b/*", "**/b/**/*.log", "./[a]*/?.log", "**/*"]
)
async def test_a_glob_pages_through_what_pathlib_finds(harness, root, glob):
    plant(
        root,
        "a.log",
        ".h.log",
        "a/x.log",
        "a/b/y.log",
        "a/b/b/z.log",
        "a-b/x.log",
        "a0",
        "a/c/b/n",
        "c.log/k",
    )
    expected = sorted(str(path.relative_to(root)) for path in root.glob(glob))
    found, cursor = [], None
    while cursor or not found:
        page = (
            await harness.run("list_dir", {"path": ".", "glob": glob, "limit": 2, "cursor": cursor})
        ).payload
        found, cursor = found + [entry["name"] for entry in page["entries"]], page["next_cursor"]
        assert found
    assert found == expected


async def test_a_glob_follows_no_link_and_stays_out_of_the_agents_state(root, tmp_path, monkeypatch):
    plant(root, "state/credential.json", "in/a")
    plant(tmp_path, "outside/x")
    (root / "out").symlink_to(tmp_path / "outside")
    monkeypatch.setenv("CHEETAH_HOME", str(root / "state"))
    async with open_harness(plugins=["console-fs"], roots=[root], workdir=root) as harness:
        for glob, names in (("**", "in in/a out state"), ("out/*", ""), ("*/", "in state")):
            page = (await harness.run("list_dir", {"path": ".", "glob": glob})).payload
            assert [entry["name"] for entry in page["entries"]] == names.split()
            assert page.get("skipped") == (["state"] if glob == "**" else None)
        for glob in ("../*", "/etc/*", "", "**.log", "*.{log,txt}"):
            assert (await harness.run("list_dir", {"path": ".", "glob": glob})).code == "invalid_param"
