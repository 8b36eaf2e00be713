import shutil

from support.programs import require

from cheetah_core.testing import (
    check_actions,
    check_capture_providers,
    check_descriptors,
    check_guards,
    check_targets,
    open_harness,
)


async def test_both_browser_plugins_conform():
    require(shutil.which("chromium"), "Chromium (Debian: apt install chromium)")
    blank, forbidden = ("navigate", {"url": "about:blank"}), ("navigate", {"url": "http://127.0.0.1:1/"})
    async with open_harness(plugins=["browser-capture"]) as harness:
        await check_actions(harness)
        await check_guards(harness, allowed=[blank], refused=[forbidden])
        await check_descriptors(harness, [blank, ("get_text", {"selector": "body"}), ("list_tabs", {})])
        await check_targets(harness)
        await check_capture_providers(harness)
