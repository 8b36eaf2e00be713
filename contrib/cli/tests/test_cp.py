"""``cheetah cp`` beyond one plain copy. What a copy does to files is in the SDK's tests."""

import os

import pytest
from support.mounts import after_mounting


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    for name in "abc":
        (tmp_path / "site" / name).write_text(name)
    return tmp_path / "site"


def test_to_many_and_from_many(fleet, cli, site, tmp_path):
    there = fleet.root / tmp_path.name
    cli("cp", "site/.", f"role=web:{there}", "--batch", "1")
    (site / "a").write_text("changed")
    (site / "b").unlink()
    foreseen = cli("cp", "--delete", "--dry-run", "site/.", f"web-1:{there}").out.splitlines()
    assert foreseen == ["update a", "delete b", f"web-1:{there}: 1 would be updated, 1 would be deleted"]
    done = cli("cp", "--delete", "site/.", f"role=web:{there}", "--batch", "1")  # They share one folder.
    assert done.out.splitlines() == [
        f"web-1:{there}: 1 updated, 1 deleted",
        f"web-2:{there}: nothing to change",
    ]

    assert cli("cp", "site/a", f"role=web:{there}").out.count("nothing to change") == 2

    assert "web-3" in cli("cp", f"web-*:{there}/a", "logs", status=1).err
    cli("cp", f"role=web:{there}/.", "trees")
    for agent in ("web-1", "web-2"):
        assert (tmp_path / "logs" / agent / "a").read_text() == "changed"
        assert sorted(os.listdir(tmp_path / "trees" / agent)) == ["a", "c"]
    assert sorted(os.listdir(tmp_path / "logs")) == ["web-1", "web-2"]


def test_a_copy_says_that_it_waits_and_needs_one_approval(fleet, cli, start, site, tmp_path):
    intern = {**os.environ, "CHEETAH_URL": fleet.login.url, "CHEETAH_TOKEN": fleet.token("intern-copier")}
    with start("cp", site, f"web-1:{tmp_path.name}", env=intern, text=True) as process:
        cli("approve", process.stderr.readline().partition("cheetah approve ")[2].strip("`\n"))
        assert process.wait(30) == 0
    assert sorted(os.listdir(fleet.root / tmp_path.name)) == ["a", "b", "c"]


def test_a_detached_copy_needs_its_caller_no_more(fleet, cli, site, tmp_path):
    command = cli("cp", "--detach", "site", f"web-1:{tmp_path.name}").out.strip()
    assert fleet.client().command(command).result().payload["changes"] == {"created": ["./", "a", "b", "c"]}
    cli("cp", "--detach", "web-1:a", ".", status=2)


def test_a_terminal_shows_files_bytes_and_time_left(fleet, on_terminal, site, tmp_path):
    shown = on_terminal("cp", site, f"web-1:{tmp_path.name}")
    assert all(part in shown for part in ("3/3 files", "3/3 bytes", "0:00:00"))


def test_an_embedded_run_copies(cli, site, tmp_path):
    cli("cp", "site", "local:copy")
    assert sorted(os.listdir(tmp_path / "copy")) == ["a", "b", "c"]


def test_delete_enters_no_mount_and_a_full_disk_deletes_nothing(start, site, tmp_path):
    for folder in ("copy/extra/mount", "small", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "elsewhere/precious").touch()
    (site / "large").write_bytes(bytes(2_000_000))
    script = """
    mount --bind elsewhere copy/extra/mount
    mount -t tmpfs -o size=1m none small && touch small/old
    "$@" local:small || ls -A small
    exec "$@" local:copy"""
    with start(
        "cp", "--delete", "site/.", launcher=after_mounting(script), cwd=tmp_path, text=True
    ) as process:
        out, err = process.communicate(timeout=30)
    assert out.split()[:4] == ["a", "b", "c", "old"]
    assert "large: No space left" in err
    assert "mount: it is a mount point" in err
    assert (process.returncode, os.listdir(tmp_path / "elsewhere")) == (1, ["precious"])


def test_a_pipe_is_refused_as_one(fleet):
    assert "is a pipe" in fleet.cli("cp", "/dev/stdin", "web-1:piped", input="data", status=1).stderr
