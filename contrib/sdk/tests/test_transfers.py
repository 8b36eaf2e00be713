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

from cheetah_core import action, hookimpl
from cheetah_core.copying import Wire
from cheetah_sdk import AsyncClient, CheetahError, Client, CopyOptions, Refused, SendOptions, TransferError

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
    """A large file that is to replace an older one, and a check that the older one is still there."""
    (way.source / "big").write_bytes(BIG)
    (way.destination / "big").write_bytes(b"old")
    yield way.source / "big", way.destination / "big"
    assert [path.read_bytes() for path in way.destination.iterdir() if path.suffix != ".partial"] == [b"old"]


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
                await way.copy(
                    *replacing,
                    client,
                    on_progress=lambda _, done, size: done > len(BIG) / 4 and scope.cancel(),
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


def test_a_copy_goes_on_through_dropped_connections(fleet, way):
    (way.source / "big").write_bytes(BIG)
    with relay(fleet.login.url, most_bytes=len(BIG) // 2) as url, fleet.client(url=url) as client:
        way.copy(way.source / "big", way.destination, client)
    assert tree(way.destination) == tree(way.source)


@pytest.mark.parametrize("is_changed", [False, True])
def test_an_interrupted_file_resumes_unless_its_beginning_has_changed(way, is_changed):
    def interrupt(_, done, size):
        if done > 11_000_000:  # Past the window, so that some has been written.
            raise InterruptedError

    (source := way.source / "big").write_bytes(BIG)
    with pytest.raises(InterruptedError):
        way.copy(source, way.destination, on_progress=interrupt)
    [(mode, begun)] = tree(way.destination).values()
    assert (mode, len(begun) > 2_000_000, BIG.startswith(begun)) == (0o600, True, True)
    source.write_bytes(BIG[::-1] if is_changed else BIG)
    assert way.copy(source, way.destination).moved_bytes == len(BIG) - (0 if is_changed else len(begun))
    assert tree(way.destination) == tree(way.source)


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def test_a_copy_is_one_command_that_moves_only_what_differs_and_lists_it(client, way, tmp_path):
    plant(way.source, *(f"{number % 3}/{number}" for number in range(30)))
    way.copy(f"{way.source}/.", way.destination, copy=CopyOptions(archive=True))
    before = (way.source / "0/0").stat()
    (way.source / "0/0").write_text("new")  # The same size and time.
    os.utime(way.source / "0/0", ns=(before.st_atime_ns, before.st_mtime_ns))
    (way.source / "1/1").chmod(0o700)
    done = way.copy(f"{way.source}/.", way.destination, options=SendOptions(tags=[tmp_path.name]))
    assert (done.changes, done.moved_bytes) == ({"adjusted": ["1/1"], "updated": ["0/0"]}, 3)
    assert len(done.files) == 30
    assert tree(way.destination) == tree(way.source)
    [command] = client.history.list(tag=tmp_path.name)
    record = client.history.get(command["id"])
    assert record.payload["changes"] == (done.changes if way.name == "upload" else {"sent": ["0/0"]})
    assert record.blobs == []
    with pytest.raises(Refused, match="not recorded"):
        list(client.command(record.id).output())


def test_archive_keeps_times_and_links(way):
    plant(way.source, "site/inner/file")
    (way.source / "site/link").symlink_to("inner/file")
    names = ["site/inner/file", "site/link", "site/inner", "site"]
    for number, name in enumerate(names):
        os.utime(way.source / name, ns=(0, 10**18 + number), follow_symlinks=False)
    way.copy(way.source / "site", way.destination, copy=CopyOptions(archive=True))
    assert os.readlink(way.destination / "site/link") == "inner/file"
    assert [(way.destination / name).lstat().st_mtime_ns - 10**18 for name in names] == [0, 1, 2, 3]
    assert way.copy(way.source / "site", way.destination, copy=CopyOptions(archive=True)).changes == {}


@pytest.mark.parametrize("archive", [False, True])
def test_a_link_that_leads_out_of_the_folder_is_followed_only_if_asked(way, archive):
    plant(way.source, "site/file", "private")
    (way.source / "site/out").symlink_to("../private")
    with pytest.raises(TransferError, match="out is a link that leads out"):
        way.copy(way.source / "site", way.destination, copy=CopyOptions(archive=archive))
    assert os.listdir(way.destination / "site") == ["file"]
    way.copy(way.source / "site", way.destination, copy=CopyOptions(archive=archive, follow_links=True))
    assert tree(way.destination) == {
        name: each for name, each in tree(way.source).items() if name != "private"
    }


def test_delete_spares_what_is_excluded_or_unread_and_a_dry_run_only_lists(way):
    plant(way.source, "kept", "new/file", "was-folder", "was-file/in", "skipped.pyc", "build/out")
    (way.source / "unread").symlink_to("dangling")
    plant(way.destination, "kept", "old/a", "mixed/a", "mixed/b.pyc", "was-folder/a", "was-file", "unread/a")
    rules, before = {"delete": True, "exclude": ["*.pyc", "/build/"]}, tree(way.destination)

    def changes(**more):
        with pytest.raises(TransferError, match="unread: No such") as raised:
            way.copy(f"{way.source}/.", way.destination, copy=CopyOptions(**rules, **more))
        return {change: sorted(names) for change, names in raised.value.transfer.changes.items()}

    foreseen = changes(dry_run=True)
    assert tree(way.destination) == before
    assert foreseen == changes()
    assert foreseen["deleted"] == ["mixed/a", "old/", "old/a", "was-file", "was-folder/", "was-folder/a"]
    files = sorted(name for name, (_, content) in tree(way.destination).items() if content is not True)
    assert files == ["kept", "mixed/b.pyc", "new/file", "unread/a", "was-file/in", "was-folder"]


def test_several_sources_delete_nothing_beside_them(client, tmp_path, remote):
    plant(tmp_path, "a", "site/b")
    plant(remote, "other", "site/old")
    done = client.upload("web-1", [tmp_path / "a", tmp_path / "site"], remote, copy=CopyOptions(delete=True))
    assert done.changes == {"created": ["a", "site/b"], "deleted": ["site/old"]}


def test_a_token_needs_list_dir_only_for_a_folder_and_delete_tree_only_to_delete(fleet, tmp_path, remote):
    plant(remote, "site/file")
    with fleet.client(fleet.token("copier", actions=["send_file", "receive_file"])) as client:
        client.download("web-1", remote / "site/file", tmp_path)
        with pytest.raises(CheetahError, match="list_dir"):
            client.download("web-1", remote / "site", tmp_path)
        with pytest.raises(CheetahError, match="delete_tree"):
            client.upload("web-1", tmp_path, remote, copy=CopyOptions(delete=True))
        client.upload("web-1", tmp_path / "file", remote, SendOptions(queue_ms=60_000))
    assert (os.listdir(tmp_path), sorted(os.listdir(remote))) == (["file"], ["file", "site"])


def test_a_disk_with_no_room_leaves_the_older_file(fleet, way, replacing):
    writer = fleet.agents["web-1"].process.pid if way.name == "upload" else os.getpid()
    limits = resource.prlimit(writer, resource.RLIMIT_FSIZE)
    resource.prlimit(writer, resource.RLIMIT_FSIZE, (len(BIG) - 1000, limits[1]))
    try:
        with pytest.raises(CheetahError, match="big: File too large"):
            way.copy(*replacing)
        assert os.listdir(way.destination) == ["big"]
    finally:
        resource.prlimit(writer, resource.RLIMIT_FSIZE, limits)


class Liar:
    """An agent that sends whatever it is told to, and listens to no answer."""

    entries, content = (), b"planted"

    @hookimpl
    def cheetah_register_actions(self):
        @action(summary="List.", schema=False)
        async def list_dir(ctx, params):
            return {}

        @action(summary="Send.", schema=False)
        def send_file(ctx, params):
            wire = Wire(None, ctx.output("data"))
            wire.write(b"cheetah copy 1\n")
            wire.write_list(
                [(name, kind, 0o6755, 7, 0, "".join(to)) for name, kind, *to in [("", "d"), *self.entries]]
            )
            for _ in self.entries:
                wire.write_block(self.content)
                wire.end_file(hashlib.sha256(b"planted").digest())
            wire.flush()
            ctx.input.read()
            return {}

        return [list_dir, send_file]


def test_nothing_that_an_agent_lists_lands_outside_the_destination(tmp_path):
    (into := tmp_path / "into/folder").mkdir(parents=True)
    (tmp_path / "outside").mkdir()
    (into / "link").symlink_to(tmp_path / "outside")
    (into / "file-link").symlink_to(tmp_path / "outside/file")
    liar = Liar()
    with Client.embedded(plugins=[liar], enable=[]) as client:

        def failures(*entries):
            liar.entries = entries
            with pytest.raises(CheetahError) as raised:
                client.download("local", "folder", tmp_path / "into")
            return [error.code for error in getattr(raised.value, "failures", [raised.value])]

        for name in ["..", ".", "", "../up", f"{tmp_path}/absolute", "/first", "link/a", "nul\0"]:
            assert failures((name, "f")) == ["unsafe_name"]
        assert failures(("made", "l", "."), ("made/a", "f")) == ["unsafe_name"]
        assert (
            failures(("link", "d"), ("link/a", "f"), ("file-link", "f"), ("fine", "f")) == ["local_error"] * 2
        )
        links = [
            ("up", "l", "../.."),
            ("late", "l", "here/link"),
            ("here", "l", "."),
            ("odd", "l", "new/../.."),
        ]
        assert failures(*links) == ["link_outside"] * 3
        assert failures((3, "f")) == ["invalid_payload"]
        liar.content = b"damaged"
        assert failures(("damaged", "f")) == ["checksum_mismatch"]
    assert sorted(os.listdir(tmp_path)) == ["into", "outside"]
    assert (os.listdir(tmp_path / "into"), os.listdir(tmp_path / "outside")) == (["folder"], [])
    assert sorted(os.listdir(into)) == ["file-link", "fine", "here", "link"]
    assert (stat.S_IMODE((into / "fine").stat().st_mode), (into / "fine").read_text()) == (0o755, "planted")


def test_a_folder_copy_with_an_idempotency_key_repeats_as_a_no_op(way, tmp_path):
    for name in ("site/a", "site/b", "site/deep/c"):
        plant(way.source, name)
    options = SendOptions(idempotency_key=tmp_path.name)
    first = way.copy(way.source / "site", way.destination, options=options)
    assert len(first.files) == 3 and tree(way.destination) == tree(way.source)
    again = way.copy(way.source / "site", way.destination, options=options)
    assert (again.path, again.changes, again.moved_bytes) == (first.path, {}, 0)
    assert tree(way.destination) == tree(way.source)
