"""Publishing changes a file's content and nothing else, and a failure changes nothing at all."""

import errno
import os
import resource
import signal
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from cheetah_core import Files

NOBODY = 65534
ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


def write(path, content=b"new", **options):
    """Returns whether it was written in place."""
    with Files(path.parent, [path.parent]).stage(path.name) as staged:
        staged.write(content)
        staged.publish(**options)
    return staged.in_place


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def all_but_content(path):
    status = path.stat()
    attributes = {key: os.getxattr(path, key) for key in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, status.st_nlink, attributes


def acl_for(user):
    """user::rw- user:USER:rw- group::--- mask::rw- other::---"""
    entries = [(0x01, 6, -1), (0x02, 6, user), (0x04, 0, -1), (0x10, 6, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.fixture
def file():
    with tempfile.TemporaryDirectory() as folder:  # Other users cannot reach pytest's own folders.
        Path(folder, "a").write_bytes(b"older")
        yield Path(folder, "a")


@contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("own_acl", [False, True])
def test_the_acl_and_extended_attributes_are_the_files_own(file, own_acl):
    if own_acl:
        os.setxattr(file, ACL, acl_for(1234))
    os.setxattr(file, "user.origin", b"\0here")
    os.setxattr(file.parent, DEFAULT_ACL, acl_for(5678))
    before = all_but_content(file)
    assert not write(file)
    assert (all_but_content(file), contents(file.parent)) == (before, {"a": b"new"})


def test_a_new_file_inherits_the_folders_default_acl(file):
    os.setxattr(file.parent, DEFAULT_ACL, acl_for(5678))
    file.with_name("usual").touch()
    write(file.with_name("b"))
    assert all_but_content(file.with_name("b")) == all_but_content(file.with_name("usual"))


@pytest.mark.parametrize("content", [b"", b"new", b"newer", b"long" * 700_000], ids=len)
def test_every_hard_link_gets_the_content(file, content):
    file.with_name("twin").hardlink_to(file)
    assert write(file, content, mode=0o640)
    assert contents(file.parent) == {"a": content, "twin": content}
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(("folder_mode", "file_mode"), [(0o555, 0o666), (0o777, 0o222), (0o1777, 0o666)])
def test_a_writable_file_is_written_whoever_owns_it_and_its_folder(file, folder_mode, file_mode):
    file.chmod(file_mode)
    file.parent.chmod(folder_mode)
    before = all_but_content(file)
    with unprivileged():
        write(file)
    assert all_but_content(file) == before
    file.chmod(0o600)
    assert contents(file.parent) == {"a": b"new"}


@pytest.mark.parametrize(("folder_mode", "name"), [(0o777, "a"), (0o555, "a"), (0o555, "b")])
def test_what_a_shell_may_not_write_is_refused(file, folder_mode, name):
    file.chmod(0o444)
    file.parent.chmod(folder_mode)
    with unprivileged(), pytest.raises(PermissionError):
        write(file.with_name(name))
    assert contents(file.parent) == {"a": b"older"}


@pytest.mark.parametrize("old_size", [5, 200_000])
def test_a_write_in_place_that_fails_midway_is_taken_back(file, old_size):
    file.write_bytes(old := os.urandom(old_size))
    file.with_name("twin").hardlink_to(file)
    before, limits = all_but_content(file), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Files(file.parent, [file.parent]).stage("a") as staged:
        staged.write(bytes(150_000))
        staged.sync()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.raises(OSError, match=r"too large$"):
                staged.publish(mode=0o600)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (file.read_bytes(), all_but_content(file)) == (old, before)


MOUNTED = """
import sys, pathlib, cheetah_core
with cheetah_core.Files(pathlib.Path(), [pathlib.Path("etc")]).stage("etc/hosts") as staged:
    staged.write(b"n" * int(sys.argv[1]))
    try:
        staged.publish()
    except OSError as error:
        print(error.strerror)
print(staged.in_place)
"""


@pytest.mark.parametrize("folder", ["rw", "ro"])
def test_a_mounted_file_is_written_in_place_and_survives_its_full_disk(tmp_path, folder):
    alone = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*alone, "true"]).returncode:
        pytest.skip("allow user namespaces")
    script = f"""
        mkdir etc small; touch etc/hosts
        mount --bind -o {folder} etc etc
        mount -t tmpfs -o size=64k none small; echo older > small/hosts
        mount --bind small/hosts etc/hosts
        "$0" -c "$1" 100000; cat small/hosts
        "$0" -c "$1" 3; cat small/hosts; ls -A etc
    """
    line = [*alone, "sh", "-ec", script, sys.executable, MOUNTED]
    output = subprocess.check_output(line, cwd=tmp_path, text=True)
    assert output == "No space left on device\nFalse\nolder\nTrue\nnnnhosts\n"


@pytest.mark.parametrize("nameless_files", [False, True])
def test_a_file_system_needs_no_hard_links(file, monkeypatch, nameless_files):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "as on FAT")

    monkeypatch.setattr(os, "link", refuse)
    if not nameless_files:
        monkeypatch.delattr(os, "O_TMPFILE")
    write(file.with_name("b"), b"b", overwrite=False)
    with pytest.raises(FileExistsError):
        write(file.with_name("b"), overwrite=False)
    assert not write(file)
    assert contents(file.parent) == {"a": b"new", "b": b"b"}


def test_a_part_that_needs_a_name_is_private_and_gone_unless_published(file, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    with Files(file.parent, [file.parent]).stage("a") as staged:
        staged.write(b"new")
        (part,) = file.parent.glob(".*")
        assert part.stat().st_mode & 0o777 == 0o600
    assert contents(file.parent) == {"a": b"older"}


KILLED = """
import os, sys, pathlib, cheetah_core
if sys.argv[2] == "False":
    del os.O_TMPFILE
files = cheetah_core.Files(pathlib.Path(), [pathlib.Path()])
files.track_staging(pathlib.Path(sys.argv[1]))
staged = files.stage("a")
staged.write(b"new")
os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("nameless_files", [False, True])
def test_a_killed_process_leaves_nothing_past_its_next_start(file, tmp_path, nameless_files):
    done = subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(nameless_files)], cwd=file.parent)
    assert (done.returncode, len(contents(file.parent))) == (-signal.SIGKILL, 1 if nameless_files else 2)
    Files(tmp_path).track_staging(tmp_path)
    assert (contents(file.parent), os.listdir(tmp_path)) == ({"a": b"older"}, [])


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_a_later_try_resumes_from_one_that_is_still_open_and_each_publishes_its_own(tmp_path, first_to_end):
    files, target = Files(tmp_path, [tmp_path]), tmp_path / "a"
    with files.open_dir(".") as folder, files.stage_in(folder, str(target), resumable=True) as earlier:
        earlier.write(b"begun ")
        earlier.flush()
        with files.stage_in(folder, str(target), resumable=True) as later:
            assert later.take_up(100) == 6
            tries = [(earlier, b"earlier"), (later, b"later")]
            for staged, rest in (tries[first_to_end], tries[1 - first_to_end]):
                staged.write(rest)
                staged.publish(mode=0o600)
                staged.leave()
                assert target.read_bytes() == b"begun " + rest
    assert os.listdir(tmp_path) == ["a"]
