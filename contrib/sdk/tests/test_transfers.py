import hashlib
import os
import random
import resource
import socket
import stat
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import anyio
import pytest

from cheetah_core import ActionError, action, hookimpl
from cheetah_sdk import AsyncClient, CheetahError, Client, Refused, TransferError, Unreachable

BIG = random.Random(2).randbytes(12 * 1024 * 1024)


def tree(folder):
    """Each path under a folder, with its mode and content."""
    return {
        str(path.relative_to(folder)): (stat.S_IMODE(path.stat().st_mode), path.is_dir() or path.read_bytes())
        for path in folder.rglob("*")
    }


@pytest.fixture(params=["upload", "download"])
def way(request, client, tmp_path, remote):
    """One direction of copying, with an empty folder at each end."""
    ends = (tmp_path, remote) if request.param == "upload" else (remote, tmp_path)

    def copy(source, destination, using=client, **options):
        return getattr(using, request.param)("web-1", source, destination, **options)

    return SimpleNamespace(name=request.param, source=ends[0], destination=ends[1], copy=copy)


@pytest.fixture
def replacing(way):
    """A large file that is to replace an older one, and a check that it left no trace."""
    (way.source / "big").write_bytes(BIG)
    (way.destination / "big").write_bytes(b"old")
    before = tree(way.destination)
    yield way.source / "big", way.destination / "big"
    assert tree(way.destination) == before


def test_a_file_arrives_whole_with_its_mode_and_reports_progress(way):
    (source := way.source / "big").write_bytes(BIG)
    source.chmod(0o4751)
    ticks = []
    done = way.copy(source, way.destination, on_progress=lambda _, done, size: ticks.append(done))
    assert tree(way.destination) == {"big": (0o751, BIG)}
    assert done.files == [{"path": done.path, "size": len(BIG), "sha256": hashlib.sha256(BIG).hexdigest()}]
    assert ticks == sorted(ticks)
    assert ticks[0] < ticks[-1] == len(BIG)


@pytest.mark.parametrize(
    ("source", "destination", "expected"),
    [
        ("site/index", "there", "there/index"),
        ("site/index", "renamed", "renamed"),
        ("site/index", "new/", "new/index"),
        ("site/index", "new/deeper/renamed", "new/deeper/renamed"),
        ("site", "there", "there/site/index"),
        ("site/", "there", "there/site/index"),
        ("site", "renamed", "renamed/index"),
        ("site/.", "there", "there/index"),
    ],
)
def test_paths_follow_scp(way, source, destination, expected):
    (way.source / "site").mkdir()
    (way.source / "site/index").write_text("hi")
    (way.destination / "there").mkdir()
    way.copy(f"{way.source}/{source}", f"{way.destination}/{destination}")
    assert [name for name, (_, content) in tree(way.destination).items() if content == b"hi"] == [expected]


def test_a_folder_keeps_its_modes_and_odd_names(way):
    folder = way.source / "odd"
    (folder / "empty").mkdir(parents=True)
    (folder / "sealed").mkdir()
    names = [
        "a b",
        "-rf",
        "a:b",
        "line\nbreak",
        "é☃",
        "\x1b[31m",
        os.fsdecode(b"bad\xff"),
        "x" * 255,
        "sealed/in",
    ]
    for size, name in enumerate(names):
        (folder / name).write_bytes(b"x" * size)
        (folder / name).chmod(0o400 + size)
    (folder / "sealed").chmod(0o555)
    assert len(way.copy(folder, way.destination).files) == len(names)
    assert tree(way.destination) == tree(way.source)


def test_what_cannot_be_copied_is_reported_and_stops_nothing_else(way):
    (folder := way.source / "mixed").mkdir()
    (folder / "file").write_text("hi")
    (folder / "link").symlink_to("file")
    (folder / "loop").symlink_to(".")
    (folder / "dangling").symlink_to("dangling-end")
    os.mkfifo(folder / "pipe")
    with pytest.raises(TransferError) as raised:
        way.copy(folder, way.destination)
    assert sorted(tree(way.destination)) == ["mixed", "mixed/file", "mixed/link"]
    reasons = [failure.message for failure in raised.value.failures]
    assert [sum(name in reason for reason in reasons) for name in ("loop", "dangling", "pipe")] == [1, 1, 1]


def test_a_missing_source_makes_nothing(way):
    with pytest.raises(CheetahError, match="absent"):
        way.copy(way.source / "absent", way.destination / "new/deeper/name")
    assert tree(way.destination) == {}


def test_an_empty_local_path_is_not_the_working_directory(client, remote):
    with pytest.raises(Refused, match="empty"):
        client.upload("web-1", "", remote)


def test_a_large_file_is_not_sent_to_an_agent_that_would_refuse_it(client, tmp_path):
    (tmp_path / "big").write_bytes(BIG)
    ticks = []
    with pytest.raises(CheetahError, match="--allow receive_file"):
        client.upload("web-2", tmp_path / "big", ".", on_progress=lambda *tick: ticks.append(tick))
    assert ticks == []


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_cancel_leaves_the_older_file(fleet, way, replacing, backend):
    async def main():
        async with AsyncClient(fleet.login.url, fleet.login.token) as client:
            with anyio.CancelScope() as scope:
                past = len(BIG) * (0.25 if way.name == "upload" else 0.75)  # While this side moves the bytes.
                await way.copy(
                    *replacing, client, on_progress=lambda _, done, size: done > past and scope.cancel()
                )
        return scope.cancelled_caught

    assert anyio.run(main, backend=backend)


@contextmanager
def relay(url, *, most_bytes):
    """Yields an address for ``url``, whose connections are cut once they have carried ``most_bytes``."""

    def pump(source, sink):
        left = most_bytes
        with suppress(OSError):
            while (data := source.recv(65536)) and (left := left - len(data)) > 0:
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def join(near):
        with near, socket.create_connection(("127.0.0.1", urlsplit(url).port)) as far:
            (back := threading.Thread(target=pump, args=(far, near))).start()
            pump(near, far)
            back.join()

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=join, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_a_dropped_connection_leaves_the_older_file(fleet, way, replacing):
    with relay(fleet.login.url, most_bytes=len(BIG) // 2) as url, fleet.client(url=url) as client:
        with pytest.raises(Unreachable, match="lost the connection"):
            way.copy(*replacing, client)
        assert client.call("web-1", "ping").status == "applied"


def test_a_disk_with_no_room_leaves_the_older_file(fleet, way, replacing):
    writer = fleet.agents["web-1"].process.pid if way.name == "upload" else os.getpid()
    limits = resource.prlimit(writer, resource.RLIMIT_FSIZE)
    resource.prlimit(writer, resource.RLIMIT_FSIZE, (len(BIG) - 1000, limits[1]))
    try:
        with pytest.raises(CheetahError, match="big: File too large"):
            way.copy(*replacing)
    finally:
        resource.prlimit(writer, resource.RLIMIT_FSIZE, limits)


class Liar:
    """An agent whose answers about files are made up."""

    def __init__(self):
        self.listing, self.file = {}, {}

    @hookimpl
    def cheetah_register_actions(self):
        @action(summary="List.", schema=False)
        async def list_dir(ctx, params):
            page = {"path": params["path"], "mode": "0755", "entries": [], "next_cursor": None}
            return page | self.listing

        @action(summary="Send.", schema=False)
        async def send_file(ctx, params):
            if params["path"] == "folder":
                raise ActionError("is_directory", "it is a folder")
            chunks = iter([b"planted", b""])

            async def read():
                return next(chunks)

            blob = await ctx.blobs.upload(read)
            return {"path": "../elsewhere", "mode": "6755", **blob.model_dump()} | self.file

        return [list_dir, send_file]


def test_nothing_that_an_agent_lists_lands_outside_the_destination(tmp_path):
    (into := tmp_path / "into/folder").mkdir(parents=True)
    (tmp_path / "outside").mkdir()
    (into / "link").symlink_to(tmp_path / "outside")
    (into / "file-link").symlink_to(tmp_path / "outside/file")
    names = ["..", ".", "", "../up", f"{tmp_path}/absolute", "a/b", "nul\0", "link", "file-link"]
    liar = Liar()
    with Client.embedded(plugins=[liar], enable=[]) as client:

        def failures():
            with pytest.raises(CheetahError) as raised:
                client.download("local", "folder", tmp_path / "into")
            return [error.code for error in getattr(raised.value, "failures", [raised.value])]

        liar.listing = {"entries": [{"name": name, "type": "file"} for name in [*names, "fine"]]}
        assert failures() == ["unsafe_name"] * 7 + ["local_error"] * 2
        liar.listing = {"entries": [{"name": name, "type": "directory"} for name in names]}
        assert failures() == ["unsafe_name"] * 7 + ["local_error"] * 2
        assert sorted(os.listdir(tmp_path)) == ["into", "outside"]
        assert (os.listdir(tmp_path / "into"), os.listdir(tmp_path / "outside")) == (["folder"], [])
        assert (stat.S_IMODE((into / "fine").stat().st_mode), (into / "fine").read_text()) == (
            0o755,
            "planted",
        )

        for liar.listing in ({"entries": [3]}, {"mode": None}, {"next_cursor": "again"}):
            assert failures() == ["invalid_payload"]
        liar.listing = {"entries": [{"name": "d", "type": "directory"}]}
        assert failures() == ["too_many_levels"]
        liar.file = {"sha256": "../../tokens"}
        with pytest.raises(Refused, match="malformed"):
            client.download("local", "file", tmp_path / "into")
