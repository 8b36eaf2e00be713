"""Processes that die, and the browser's own life."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import trio

from cheetah_browser_control import Settings
from cheetah_browser_control._drivers.launched.process import MIN_VERSION, command_line
from cheetah_core import AgentConfig
from cheetah_core._execution.runtime import open_runtime
from cheetah_core.testing import open_harness
from cheetah_sdk import Client


def processes(marker):
    """The live processes that were started with the test's own marker, by id."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if marker in (line := (entry / "cmdline").read_text(errors="replace")):
                found[int(entry.name)] = line
    return found


async def until_gone(marker):
    with trio.fail_after(10):
        while processes(marker):
            await trio.sleep(0.05)


@pytest.fixture
def marker(tmp_path):
    """A switch that Chromium passes on to its children, and that no other browser has."""
    return f"--user-agent={tmp_path}"


async def test_a_crash_fails_its_command_and_the_next_one_works(open_agent, site, marker):
    url = site.serve("<p>page</p>")
    async with open_agent(args=[marker]) as agent:
        assert (await agent.run("list_tabs")).payload["tabs"] == []
        assert not processes(marker)
        for code, chosen in [
            ("tab_crashed", lambda line: "--type=renderer" in line),
            ("browser_crashed", lambda line: "--type=" not in line),
        ]:
            assert (await agent.run("navigate", {"url": url})).status == "applied"
            waiting = agent.send("wait_for_element", {"selector": "#never"})
            await waiting.until_started()
            victims = [pid for pid, line in processes(marker).items() if chosen(line)]
            for pid in victims:
                os.kill(pid, signal.SIGKILL)
            assert (await waiting.wait()).code == code
            assert (await agent.run("get_page_info")).payload["url"] == "about:blank"
    await until_gone(marker)


@pytest.mark.parametrize(
    ("action", "params", "victim", "code"),
    [
        ("click", {"selector": "button"}, "", "browser_crashed"),
        ("click", {"selector": "button", "download": True}, "", "browser_crashed"),
        ("press_key", {"selector": "input", "key": "a"}, "renderer", "tab_crashed"),
        ("type", {"selector": "input", "text": "a"}, "", "browser_crashed"),
    ],
)
async def test_input_that_may_have_reached_a_dying_browser_is_unknown(
    open_agent, site, marker, tmp_path, action, params, victim, code
):
    def order(_):
        for pid, line in processes(marker).items():
            if ("--type=renderer" in line) if victim else ("--type=" not in line):
                os.kill(pid, signal.SIGKILL)
        site.closing.wait()

    page = f"""<button onclick=order()>buy</button><input oninput=order()><script>function order() {{
        const post = new XMLHttpRequest(); post.open("POST", "{site.serve(order)}", false); post.send()
        }}</script>"""
    async with open_agent(tmp_path, args=[marker]) as agent:
        await agent.run("navigate", {"url": site.serve(page)})
        result = await agent.run(action, params)
    assert (result.status, result.code) == ("unknown", code)


async def test_a_killed_agent_leaves_no_chromium_and_its_ids_are_never_dealt_again(
    open_agent, marker, tmp_path
):
    script = """
import pathlib, sys, trio
from cheetah_core import AgentConfig
from cheetah_core._execution.runtime import open_runtime
async def main():
    settings = {"profile": "shop", "args": sys.argv[2:]}
    config = AgentConfig(enable=["browser-control"], plugins={"browser-control": settings})
    async with open_runtime(config, pathlib.Path(sys.argv[1]), with_transports=False) as runtime:
        tabs = runtime.composition.targets["tab_id"]
        await tabs.default()
        print(tabs.state()[0]["id"], tabs.state()[0]["window_id"], flush=True)
        await trio.sleep_forever()
trio.run(main)"""
    dealt = []
    for _ in range(2):
        with subprocess.Popen(
            [sys.executable, "-c", script, tmp_path, marker], stdout=subprocess.PIPE
        ) as agent:
            dealt.append(agent.stdout.readline().split())
            running = processes(marker).keys() - {agent.pid}
            agent.kill()
        assert running
        await until_gone(marker)
    (tab, window), (next_tab, next_window) = dealt
    assert (tab != next_tab, window != next_window) == (True, True)


@pytest.mark.parametrize("settings", [{}, {"profile": "shop"}])
async def test_a_killed_browser_leaves_nothing_among_the_temporary_files(open_agent, marker, settings):
    async with open_agent(args=[marker], **settings) as agent:
        await agent.run("get_page_info")
        (profile,) = set(re.findall(r"--user-data-dir=([^\0 ]+)", " ".join(processes(marker).values())))
        folder = Path(profile, "SingletonSocket").readlink().parent
        assert folder.is_dir()
        for pid, line in processes(marker).items():
            if "--type=" not in line:
                os.kill(pid, signal.SIGKILL)
        await until_gone(marker)
    assert not folder.exists()


async def test_only_a_named_profile_keeps_its_cookies(open_agent, site, tmp_path):
    def visit(request):
        request.reply(f"<p>{request.headers['Cookie']}".encode(), Set_Cookie="seen=1; Max-Age=999")

    async def cookies(**settings):
        config = AgentConfig(
            enable=["browser-control"],
            policy={"origins": [site.origin]},
            plugins={"browser-control": settings},
        )
        async with open_runtime(config, tmp_path, with_transports=False) as runtime:
            tabs = runtime.composition.targets["tab_id"]
            tab = await tabs.resolve(await tabs.default())
            await tab.page.navigate(site.serve(visit), "load")
            return (await tab.read("get_text", selector="p"))["text"]

    runs = tmp_path / "plugins/browser-control/runs"
    (runs / "left-by-a-killed-agent").mkdir(parents=True)
    assert [await cookies(profile="shop"), await cookies(), await cookies(profile="shop")] == [
        "None",
        "None",
        "seen=1",
    ]
    assert list(runs.iterdir()) == []


async def test_a_browser_that_is_missing_or_will_not_start_says_why(tmp_path, monkeypatch):
    broken = tmp_path / "broken"
    broken.write_text("#!/bin/sh\necho no display >&2\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for settings, code, words in [
        ({}, "browser_not_found", "apt-get install chromium"),
        ({"executable": str(broken)}, "browser_launch_failed", "no display"),
    ]:
        async with open_harness(plugins=["browser-control"], settings={"browser-control": settings}) as agent:
            for _ in range(2):
                result = await agent.run("get_text")
                assert (result.code, result.started, words in result.error.message) == (code, False, True)


async def test_a_browser_older_than_the_manifest_allows_is_refused(open_agent, desk, monkeypatch):
    manifest = json.loads(Path(desk.pairing["extension"], "manifest.json").read_text())
    assert manifest["minimum_chrome_version"] == str(MIN_VERSION)
    monkeypatch.setattr("cheetah_browser_control._drivers.launched.browser.MIN_VERSION", 9999)
    async with open_agent() as agent:
        result = await agent.run("get_text")
    assert (result.code, result.started, "9999" in result.error.message) == ("browser_outdated", False, True)


async def test_a_snap_gets_folders_that_it_may_use(open_agent, site, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    snap, command = tmp_path / "bin/snap", tmp_path / "bin/chromium"
    snap.parent.mkdir()
    snap.write_text(f"""#!/bin/sh
        case "$*" in *--user-data-dir=$HOME/snap/chromium/common/*) exec {shutil.which("chromium")} "$@";; esac
        echo Permission denied >&2""")
    snap.chmod(0o755)
    command.symlink_to(snap)
    async with open_agent(tmp_path, executable=str(command), profile="shop") as agent:
        result = await agent.run("download_files", {"url": site.serve("file")})
    assert result.status == "applied", result.error


async def test_tabs_are_limited(open_agent):
    async with open_agent(max_tabs=2) as agent:
        at_once = [agent.send("create_tab") for _ in range(5)]
        assert (
            sorted([(await each.wait()).code or "" for each in at_once]) == ["", ""] + ["too_many_tabs"] * 3
        )
        assert (await agent.run("create_tab")).code == "too_many_tabs"


@pytest.mark.parametrize("user", [0, 1000])
def test_the_sandbox_is_off_only_for_root(monkeypatch, user):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    arguments = command_line("chromium", Settings(headless=False), Path("p"), 1)
    assert ("--no-sandbox" in arguments, "--headless" in arguments) == (user == 0, False)


def test_a_named_profile_outlasts_an_embedded_run(open_agent, site, tmp_path, monkeypatch):
    def visit(request):
        request.reply(
            f"<title>{request.headers['Cookie']}</title>".encode(), Set_Cookie="seen=1; Max-Age=999"
        )

    monkeypatch.setenv("CHEETAH_HOME", str(tmp_path))
    config = AgentConfig(enable=["browser-control"], plugins={"browser-control": {"profile": "shop"}})
    for cookie in ("None", "seen=1"):
        with Client.embedded(config=config, origins=[site.origin]) as client:
            assert client.call("local", "navigate", {"url": site.serve(visit)}).payload["title"] == cookie
