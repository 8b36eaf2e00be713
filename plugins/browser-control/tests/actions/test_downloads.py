"""Files that the browser fetches, through each driver that can."""

import hashlib
import re
import threading
from pathlib import Path

import pytest
import trio

from cheetah_core.testing import open_harness


@pytest.fixture
def folder(tabbed, request):
    return tabbed.workdir / re.sub(r"\W", "_", request.node.name)


def test_downloads_carry_the_cookies_and_keep_apart(tabbed, site, folder):
    def private(request):
        request.reply(f"{request.path} {request.headers['Cookie']}".encode())

    login = site.serve(lambda request: request.reply(b"in", Set_Cookie="id=7; HttpOnly; SameSite=Strict"))
    named = {"Content_Disposition": "inline; filename*=UTF-8''r%C3%A9sum%C3%A9.zip", "Content_Type": "x/y"}
    urls = [site.serve(private, f"/{part}/report.csv") for part in "ab"]
    urls += [
        site.redirect(site.serve(lambda request: request.reply(b"zip", **named))),
        site.origin + "/absent",
    ]
    tabbed.do("navigate", url=login)
    payload = tabbed.do("download_files", urls=urls, suggested_dir=str(folder))
    *saved, absent = payload["items"]
    assert [Path(item["path"]).read_text() for item in saved] == [
        "/a/report.csv id=7",
        "/b/report.csv id=7",
        "zip",
    ]
    assert {path.name for path in folder.iterdir()} == {"report.csv", "report (1).csv", "résumé.zip"}
    assert (absent["error_code"], absent["http_status"]) == ("http_error", 404)
    assert (payload["succeeded"], payload["failed"], payload["partial"]) == (3, 1, True)
    assert tabbed.text() == "in"
    assert len([tab for tab in tabbed.tabs() if tab.get("driver") != "page"]) == 1


def test_a_bad_download_leaves_nothing_and_spares_the_older_file(tabbed, site, private_site, folder):
    folder.mkdir()
    (folder / "f").write_text("old")
    good = site.serve("body")
    for code, params in [
        ("download_failed", {"url": site.serve(lambda request: request.reply(b"1234", Content_Length=10))}),
        ("policy_denied", {"url": site.redirect(private_site.origin)}),
        ("too_many_redirects", {"url": site.redirect("/loop", "/loop")}),
        ("too_large", {"url": good, "max_bytes": 3}),
        ("checksum_mismatch", {"url": good, "sha256": hashlib.sha256().hexdigest()}),
        ("invalid_url", {"url": "file:///x"}),
    ]:
        result = tabbed.run(
            "download_files", filename="../f", overwrite=True, suggested_dir=str(folder), **params
        )
        assert (result.code, result.payload["items"][0]["error_code"]) == ("download_failed", code)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"f": "old"}
    assert private_site.connections == 0
    assert tabbed.run("download_files", url=good, suggested_dir="..").status == "denied"


def test_overwrite_replaces_only_a_name_that_the_caller_could_see(tabbed, site, folder):
    folder.mkdir()
    for name in ("keep.csv", "in url.csv", "given.csv"):
        (folder / name).write_text("old")
    header = {"Content_Disposition": "attachment; filename=keep.csv", "Content_Type": "text/csv"}
    naming = site.serve(lambda request: request.reply(b"new", **header))
    plain = [
        site.serve(lambda request: request.reply(b"new", Content_Type="text/csv"), path)
        for path in ("/keep.csv", "/in%20url.csv")
    ]
    options = {"overwrite": True, "suggested_dir": str(folder)}
    urls = [naming, site.redirect(plain[0]), plain[1], naming]
    tabbed.do("download_files", urls=urls, filenames=[None, None, None, "given.csv"], **options)
    tabbed.do("navigate", url=site.serve(f"<a href={naming}>get</a>"))
    tabbed.do("click", selector="a", download=True, **options)
    replaced = dict.fromkeys(["in url.csv", "given.csv", *(f"keep ({n}).csv" for n in (1, 2, 3))], "new")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"keep.csv": "old", **replaced}


def test_a_timeout_closes_the_open_download(tabbed, site, folder):
    hung_up = threading.Event()

    def endless(request):
        request.reply(b"x" * 5000, Content_Length=10**9)
        request.rfile.read(1)
        hung_up.set()

    assert (
        tabbed.run("download_files", url=site.serve(endless), suggested_dir=str(folder), timeout_s=1.5).code
        == "timeout"
    )
    assert hung_up.wait(10)
    assert not folder.exists()


@pytest.mark.parametrize("link", ["href={}", "href={} target=_blank", "href=data:,data download=d.txt"])
def test_click_saves_the_file_that_it_starts(tabbed, site, folder, link):
    url = site.serve(lambda request: request.reply(b"data", Content_Disposition="attachment; filename=d.txt"))
    tabbed.do("navigate", url=site.serve(f"<a {link.format(url)}>get</a>"))
    (item,) = tabbed.do("click", selector="a", download=True, suggested_dir=str(folder), timeout_s=8)["items"]
    assert (Path(item["path"]).read_text(), item["size"]) == ("data", 4)


async def test_the_console_answers_when_no_tab_is_named():
    pytest.importorskip("cheetah_console_download")
    async with open_harness(plugins=["browser-control", "console-download"]) as harness:
        descriptor = harness.descriptors["download_files"]
    assert descriptor["metadata"]["plugin"] == "console-download"
    assert descriptor["by_target"]["tab_id"]["metadata"]["plugin"] == "browser-control"


@pytest.mark.parametrize("after_s", [0.005, 0.02])
def test_a_download_that_is_cancelled_as_it_begins_is_closed(tabbed, site, folder, after_s):
    answered, hung_up = threading.Event(), threading.Event()

    def endless(request):
        try:
            request.reply(b"x" * 5000, Content_Length=10**9)
            answered.set()
            request.rfile.read(1)
        finally:
            hung_up.set()

    async def download():
        params = {"url": site.serve(endless), "suggested_dir": str(folder)}
        pending = tabbed.harness.send("download_files", params)
        assert await trio.to_thread.run_sync(answered.wait, 20)
        await trio.sleep(after_s)
        pending.cancel()
        return await pending.wait()

    assert tabbed.call(download).status == "cancelled"
    assert hung_up.wait(10)
