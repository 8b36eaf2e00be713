"""``delete_tree``."""

import os
import subprocess
import sys

import pytest
from support.mounts import after_mounting

from cheetah_console_fs._delete_tree import Removed, remove_tree
from cheetah_core.testing import open_harness


def plant(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)


async def test_a_tree_goes_and_what_its_links_lead_to_stays(harness, root, tmp_path):
    plant(root, "tree/a", "tree/in/b", "tree/in/deeper/c", "beside/d")
    plant(tmp_path, "outside/e")
    (root / "tree/empty").mkdir()
    (root / "tree/in/out").symlink_to(tmp_path / "outside")
    (root / "link").symlink_to(root / "beside")
    os.mkfifo(root / "tree/pipe")
    result = await harness.run("delete_tree", {"path": "tree"})
    assert result.payload == {"path": str(root / "tree"), "deleted": True, "files": 5, "folders": 4}
    assert (await harness.run("delete_tree", {"path": "link/"})).payload["files"] == 1
    assert [each.name for each in root.rglob("*")] == ["beside", "d"]
    assert (tmp_path / "outside/e").exists()
    assert (await harness.run("delete_tree", {"path": "tree"})).code == "not_found"


@pytest.mark.parametrize("path", [".", "a", "a/inner", "b", "b/kept", "a/inner/..", "..", "out/x"])
async def test_no_root_is_removed_and_nothing_outside_them(root, tmp_path, path):
    plant(root, "a/inner/file", "a/file", "b/kept/file", "b/file")
    plant(tmp_path, "outside/x/file")
    (root / "out").symlink_to(tmp_path / "outside")
    before = sorted(tmp_path.rglob("*"))
    roots = {"roots": [root, root / "a/inner"], "read_only_roots": [root / "b/kept"]}
    async with open_harness(plugins=["console-fs"], workdir=root, **roots) as harness:
        result = await harness.run("delete_tree", {"path": path})
    assert (result.status, result.started) == ("denied", False)
    assert sorted(tmp_path.rglob("*")) == before


async def test_a_deny_of_delete_file_covers_it(root):
    plant(root, "tree/a")
    async with open_harness(
        plugins=["console-fs"], roots=[root], workdir=root, deny=["delete_file"]
    ) as harness:
        assert (await harness.run("delete_tree", {"path": "tree"})).status == "denied"


def test_a_removal_can_be_stopped(root):
    plant(root, *(f"tree/{number}" for number in range(5)))
    folder, removed = os.open(root, os.O_RDONLY), Removed()
    assert not remove_tree(folder, "tree", removed, stop=lambda: removed.files == 2)
    os.close(folder)
    assert len(os.listdir(root / "tree")) == 3


def test_a_mount_is_not_entered_even_on_the_same_device(root):
    plant(root, "tree/in/mount/hidden", "elsewhere/precious")
    program = (
        "import os; from cheetah_console_fs._delete_tree import Removed, remove_tree;"
        "remove_tree(os.open('.', os.O_RDONLY), 'tree', Removed())"
    )
    mounted = after_mounting("mount --bind elsewhere tree/in/mount")
    ended = subprocess.run(
        [*mounted, sys.executable, "-c", program], cwd=root, capture_output=True, text=True
    )
    assert "busy: 'tree/in/mount'" in ended.stderr
    assert (root / "elsewhere/precious").exists()
