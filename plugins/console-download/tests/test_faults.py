"""Whatever goes wrong, the older file stays, nothing else is left, and the error names the cause."""

import errno
import os
import resource

import pytest
import trio

from cheetah_core import StagedFile

OK = b"HTTP/1.1 200 X\r\n"
FOUR_OF_TEN = OK + b"Content-Length: 10\r\n\r\nfour"


@pytest.fixture(autouse=True)
def older_file(folder):
    folder.mkdir(parents=True)
    (folder / "a").write_bytes(b"old")


@pytest.fixture
def fails(download, saved):
    async def check(url, code, words, policy=None, **params):
        result = await download(policy, url=url, overwrite=True, **params)
        assert (result.code, result.payload["items"][0]["error_code"]) == ("download_failed", code)
        assert words in result.error.message
        assert saved() == {"a": b"old"}

    return check


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        (FOUR_OF_TEN, "incomplete", "after 4 of 10 bytes"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n4\r\nfour\r\n", "incomplete", "after 4 bytes"),
        (OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx", "bad_response", "HTTP"),
        (b"HTTP/1.1 206 X\r\nContent-Length: 1\r\n\r\nx", "http_error", "206"),
        (b"HTTP/1.1 302 X\r\nContent-Length: 0\r\n\r\n", "http_error", "302"),
        (b"HTTP/1.1 500 X\r\nContent-Length: 4\r\n\r\noops", "http_error", "500"),
        (b"SSH-2.0\r\n\r\n", "bad_response", "HTTP"),
        (b"", "bad_response", "hung up"),
    ],
)
async def test_a_lying_or_vanishing_server(site, fails, answer, code, words):
    await fails(site.then_close("/a", answer), code, words)


@pytest.mark.parametrize(("answer", "words"), [(b"", "did not answer"), (FOUR_OF_TEN, "after 4 of 10 bytes")])
async def test_a_stalled_server(site, fails, answer, words):
    await fails(site.then_stall("/a", answer), "stalled", words, {"idle_timeout_s": 0.3})


async def test_a_server_that_never_gets_to_the_answer(site, fails):
    async def dither(stream):
        while True:
            await stream.send_all(b"HTTP/1.1 102 X\r\n\r\n")
            await trio.sleep(0.02)

    await fails(site.raw("/a", dither), "stalled", "did not answer", {"idle_timeout_s": 0.2})


async def test_a_closed_port(fails):
    with trio.socket.socket() as unused:
        await unused.bind(("127.0.0.1", 0))
        await fails(f"http://127.0.0.1:{unused.getsockname()[1]}/a", "connect_error", "Connection refused")


async def test_an_unknown_host(fails):
    async def nothing(host, port):
        raise OSError(-2, "Name or service not known")

    await fails("http://a.test/a", "connect_error", "not known", {"origins": ["*"], "resolver": nothing})


async def test_a_wrong_checksum(site, fails):
    await fails(site.add("/a", b"new"), "checksum_mismatch", "SHA-256", sha256="0" * 64)


async def test_a_declared_size_over_the_limit_is_refused_unread(site, fails):
    await fails(site.then_stall("/a", FOUR_OF_TEN), "too_large", "9 bytes (max_bytes)", max_bytes=9)


async def test_an_endless_body_stops_at_the_owners_limit(site, fails):
    async def endless(stream):
        await stream.send_all(OK + b"\r\n")
        while True:
            await stream.send_all(bytes(65536))

    await fails(site.raw("/a", endless), "too_large", "plugins.", {"max_bytes": 3_000_000}, max_bytes=10**12)


async def test_a_file_of_exactly_the_limit_is_saved(site, download, saved):
    body = bytes(range(256)) * 10_000
    await download(url=site.add("/b", body), max_bytes=len(body))
    assert saved()["b"] == body


async def test_a_write_that_the_system_refuses_midway(site, fails):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, before[1]))
    try:
        await fails(site.add("/a", bytes(4_000_000)), "write_error", "File too large")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_a_disk_found_full_at_the_last_flush(site, fails, monkeypatch):
    def full(self):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(StagedFile, "sync", full)
    await fails(site.add("/a", b"new"), "write_error", "No space left")


async def test_cancel_closes_the_connection_and_lists_what_was_saved(site, agent, saved):
    urls = [site.add("/b", b"b"), site.then_stall("/a", FOUR_OF_TEN), site.add("/c", b"c")]
    async with agent(parallel=1) as harness:
        command = harness.send("download_files", {"urls": urls, "overwrite": True})
        assert (await command.until_progress(3))[-1] == {"index": 1, "bytes": 4, "total": 10}
        assert saved()["a"] == b"old"
        command.cancel()
        result = await command.wait()
        await site.hung_up.wait()
    assert result.status == "cancelled"
    assert [item.get("error_code") for item in result.payload["items"]] == [None, "stopped", "stopped"]
    assert saved() == {"a": b"old", "b": b"b"}


async def test_losing_the_flow_stops_the_stream(site, agent, saved):
    async with agent() as harness:
        flow = {"flow_id": (await harness.run("create_flow")).payload["id"]}
        command = harness.send("download_files", {"url": site.then_stall("/a", FOUR_OF_TEN)}, target=flow)
        await command.until_progress()
        await harness.run("close_flow", flow)
        assert (await command.wait()).code == "lease_lost"
    assert saved() == {"a": b"old"}
