"""Params, payloads and names."""

import gzip
import hashlib
import subprocess
import sys

import pytest
import trio

from cheetah_core.testing import check_actions, check_guards


async def test_one_url_lands_in_downloads_under_the_workdir(site, download, folder, saved):
    url = site.add("/files/a.txt?v=1", b"hello", content_type="text/plain")
    result = await download(url=f" {url}\n")
    item = {
        "url": url,
        "path": str(folder / "a.txt"),
        "size": 5,
        "success": True,
        "sha256": hashlib.sha256(b"hello").hexdigest(),
        "final_url": f"{site.origin}/files/a.txt",
        "content_type": "text/plain",
        "content_encoding": None,
    }
    totals = {"total": 1, "succeeded": 1, "failed": 0, "total_size": 5, "partial": False}
    assert (result.status, result.payload) == ("applied", {"items": [item], "dir": str(folder), **totals})
    assert result.progress == [{"index": 0, "bytes": 5, "total": 5}, {"index": 0, "item": item}]
    assert saved() == {"a.txt": b"hello"}


async def test_a_missing_folder_is_made_and_a_file_in_its_place_is_named(site, download, folder):
    result = await download(url=site.add("/a", b"a"), suggested_dir="x/y")
    assert result.payload["dir"] == str(folder.parent / "x/y")
    assert (folder.parent / "x/y/a").read_bytes() == b"a"
    result = await download(url=site.origin, suggested_dir="x/y/a")
    assert result.code == "write_error" and "Not a directory" in result.error.message


async def test_one_success_makes_a_partial_batch_applied(site, download, saved):
    urls = [f"{site.origin}/gone", site.add("/a", b"a"), "file:///etc/hostname", "http://denied.test/"]
    result = await download(urls=urls, filenames=["x", "renamed", None, None])
    items = result.payload["items"]
    assert (result.status, result.payload["partial"], result.payload["failed"]) == ("applied", True, 3)
    assert [item["url"] for item in items] == urls
    assert [item.get("error_code") for item in items] == ["http_error", None, "invalid_url", "policy_denied"]
    assert items[0]["http_status"] == 404
    assert saved() == {"renamed": b"a"}


@pytest.mark.parametrize("bad", ["ftp://h/a", "h/a", "http://", "http://[x/", "http://h:x/", "http://h/\0"])
async def test_when_all_fail_the_list_is_kept(site, download, bad):
    result = await download(urls=[f"{site.origin}/gone", bad])
    assert (result.status, result.code, result.payload["partial"]) == ("failed", "download_failed", False)
    assert "HTTP 404" in result.error.message
    assert [item["error_code"] for item in result.payload["items"]] == ["http_error", "invalid_url"]


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({}, "missing_param"),
        ({"urls": []}, "missing_param"),
        ({"url": "a", "urls": ["b"]}, "invalid_param"),
        ({"urls": ["a"] * 1001}, "invalid_param"),
        ({"urls": ["a", "b"], "filename": "x"}, "invalid_param"),
        ({"urls": ["a", "b"], "filenames": ["x"]}, "invalid_param"),
        ({"urls": ["a", "b"], "sha256": "0" * 64}, "invalid_param"),
        ({"url": "a", "sha256": "abc"}, "invalid_param"),
        ({"url": "a", "headers": {"X": "a\r\nY: b"}}, "invalid_param"),
        ({"url": "a", "headers": {"Host": "other.test"}}, "invalid_param"),
        ({"urls": ["http://a.test/", "http://b.test/"], "headers": {"X": "1"}}, "invalid_param"),
    ],
)
async def test_unsound_params_start_nothing(download, params, code):
    result = await download(**params)
    assert (result.code, result.started) == (code, False)


async def test_files_are_fetched_in_parallel(site, download):
    both = trio.Event()

    async def answer_once_both_have_asked(stream):
        if len(site.requests) == 2:
            both.set()
        await both.wait()
        await stream.send_all(b"HTTP/1.1 200 X\r\nContent-Length: 0\r\n\r\n")

    urls = [site.raw(f"/{name}", answer_once_both_have_asked) for name in "ab"]
    assert (await download({"idle_timeout_s": 5}, urls=urls)).payload["succeeded"] == 2


async def test_a_batch_reuses_its_connections(site, download):
    result = await download({"parallel": 2}, urls=[site.add(f"/{n}", b"x") for n in range(8)])
    assert result.payload["succeeded"] == 8
    assert len({request.connection for request in site.requests}) == 2


async def test_a_kept_connection_that_the_server_drops_is_replaced(site, download, saved):
    async def drop_once(stream):
        site.add("/b", b"b")

    await download({"parallel": 1}, urls=[site.add("/a", b"a"), site.raw("/b", drop_once)])
    assert saved() == {"a": b"a", "b": b"b"}


async def test_each_url_has_its_own_checksum(site, download, saved):
    packed = gzip.compress(b"x" * 1000)
    url, digest = site.add("/a.gz", packed, content_encoding="gzip"), hashlib.sha256(packed).hexdigest()
    result = await download(urls=[url, url], sha256=[digest.upper(), "0" * 64])
    good, bad = result.payload["items"]
    assert (good["content_encoding"], bad["error_code"]) == ("gzip", "checksum_mismatch")
    assert saved() == {"a.gz": packed}
    assert site.requests[0].headers["accept-encoding"] == "identity"


@pytest.mark.parametrize(
    ("path", "disposition", "filename", "expected"),
    [
        ("/x", "attachment; filename*=UTF-8''r%C3%A9sum%C3%A9.zip", None, "résumé.zip"),
        ("/x", "attachment; filename*=UTF-8''%C3%A9.zip; filename=e.zip", None, "é.zip"),
        ("/x", 'attachment; FILENAME="é; b.zip"', None, "é; b.zip"),
        ("/x", 'attachment; filename="../../out"', None, "out"),
        ("/x", "attachment; filename*=UTF-8''..%2F..%5Cout%00%1B", None, "out__"),
        ("/x", "attachment; filename=/etc/.bashrc", None, "bashrc"),
        ("/x", "attachment; filename=..", None, "x"),
        ("/x", "attachment; filename*=a; filename*0=b", None, "x"),
        ("/x", f"attachment; filename={'é' * 300}.tar.gz", None, "é" * 124 + ".tar.gz"),
        ("/x", 'attachment; filename="my%20file.pdf"', None, "my file.pdf"),
        ("/x", 'attachment; filename="..%2F%2Ebashrc"', None, "bashrc"),
        ("/x", 'attachment; filename="100% of 5%e9.pdf"', None, "100% of 5%e9.pdf"),
        ("/x", "attachment; filename*=UTF-8''a%2520b", None, "a%20b"),
        ("/x", 'attachment; filename="=?UTF-8?B?w6kucGRm?="', None, "é.pdf"),
        ("/x", 'attachment; filename="=?none?B?w6k?="', None, "=?none?B?w6k?="),
        ("/a.pdf;jsessionid=1", "inline", None, "a.pdf"),
        ("/x", "attachment; filename=theirs", "../../mine", "mine"),
        ("/x", "inline", "C:\\temp\\.mine", ".mine"),
        ("/a%20b.txt", "inline", "..", "a b.txt"),
        ("/..%2F..%2Fout", "inline", None, "out"),
        ("/.env", "inline", None, ".env"),
        ("/folder/", "inline", None, "download"),
    ],
)
async def test_a_name_is_one_component(site, download, saved, path, disposition, filename, expected):
    await download(url=site.add(path, b"x", content_disposition=disposition), filename=filename)
    assert saved() == {expected: b"x"}


@pytest.mark.parametrize("overwrite", [False, True])
async def test_equal_names_in_a_batch_get_paths_in_the_order_asked(site, download, saved, overwrite):
    urls = [
        site.redirect("/a/report.csv", "/slower/report.csv"),
        site.add("/b/report.csv", b"b"),
        site.add("/c", b"c", content_disposition="attachment; filename=report.csv"),
    ]
    site.add("/slower/report.csv", b"a")
    await download(urls=urls, overwrite=overwrite)
    assert saved() == {"report.csv": b"a", "report (1).csv": b"b", "report (2).csv": b"c"}


async def test_a_file_is_replaced_only_on_request(site, download, saved):
    for body in (b"1", b"2", b"3"):
        await download(url=site.add("/a.tar.gz", body))
    await download(url=site.add("/a.tar.gz", b"4"), overwrite=True)
    assert saved() == {"a.tar.gz": b"4", "a (1).tar.gz": b"2", "a (2).tar.gz": b"3"}


async def test_the_server_does_not_choose_what_is_replaced(site, download, folder, saved):
    folder.mkdir(parents=True)
    older = dict.fromkeys(["a", "a (1)", "b", "download", "c", "c (1)", "d"], b"old")
    for name, content in older.items():
        (folder / name).write_bytes(content)
    site.add("/b", b"b")
    urls = [
        site.add("/1", b"a", content_disposition="attachment; filename=a"),
        site.redirect("/2", "/b"),
        site.add("/", b"nameless"),
        site.add("/c", b"c", content_disposition="attachment; filename=c"),
        site.add("/again/c", b"again"),
        site.add("/3", b"d", content_disposition="attachment; filename=a"),
    ]
    await download(urls=urls, filenames=[None] * 5 + ["d"], overwrite=True)
    beside = {"a (2)": b"a", "b (1)": b"b", "download (1)": b"nameless", "c (2)": b"again"}
    assert saved() == older | beside | {"c": b"c", "d": b"d"}


async def test_a_file_with_other_links_is_written_in_place_but_only_if_sound(site, download, folder, saved):
    folder.mkdir(parents=True)
    (folder / "a").write_bytes(b"old")
    (folder / "twin").hardlink_to(folder / "a")
    await download(url=site.add("/a", b"new"), overwrite=True, sha256="0" * 64)
    assert saved() == {"a": b"old", "twin": b"old"}
    result = await download(url=site.add("/a", b"new"), overwrite=True)
    assert (saved(), result.payload["items"][0]["in_place"]) == ({"a": b"new", "twin": b"new"}, True)


@pytest.mark.parametrize(("overwrite", "name"), [(False, "a (1)"), (True, "a")])
async def test_a_link_under_the_name_is_not_followed(site, download, folder, overwrite, name):
    folder.mkdir(parents=True)
    (elsewhere := folder.parent / "elsewhere").write_bytes(b"old")
    (folder / "a").symlink_to(elsewhere)
    await download(url=site.add("/a", b"new"), overwrite=overwrite)
    assert (elsewhere.read_bytes(), (folder / name).read_bytes()) == (b"old", b"new")


def test_importing_the_plugin_does_not_load_httpx():
    code = "import sys, cheetah_console_download; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


async def test_the_plugin_passes_the_conformance_checks(site, agent):
    params = {"url": site.add("/a", b"a")}
    async with agent() as harness:
        await check_actions(harness)
        outside = {**params, "suggested_dir": ".."}
        await check_guards(
            harness, allowed=[("download_files", params)], refused=[("download_files", outside)]
        )
