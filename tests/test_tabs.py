"""The SDK's tab object, on a real browser."""

import asyncio
import socket
from pathlib import Path

import pytest
from support.deployment import Deployment

from cheetah_sdk import AsyncClient, CommandError, ConfigError, Refused, SendOptions

PRODUCT = Path(__file__).parent.parent / "docs/examples/product.yaml"


@pytest.fixture(scope="module")
def fleet(shop, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server()
        fleet.start_agent(
            "shop", "--allow", "plugin:browser-control,capture", "--origin", "http://127.0.0.1:*"
        )
        yield fleet


@pytest.fixture
def browser(fleet):
    """Each test leaves the tabs as it found them, and holds none."""
    with fleet.client() as client:
        browser = client.on("shop")
        browser.get_page_info()
        before = browser.list_tabs().count
        yield browser
        assert (browser.list_tabs().count, browser.get_state().leases) == (before, [])


def test_a_tab_is_held_read_and_closed(browser, shop, tmp_path):
    with browser.using(SendOptions(tags=["visit"])).tab(shop) as tab:
        assert (tab.opened.status, tab.get_text("h1").text) == (200, "Trail kettle")
        assert tab.click("h1").record.tags == ["visit"]
        assert tab.parse(PRODUCT)["price"] == 24.5
        assert tab.screenshot(tmp_path / "page.png") == (tmp_path / "page.png").read_bytes()
        assert (tmp_path / "page.png").read_bytes().startswith(b"\x89PNG")
        heading = tab.get_element_info("h1").rect
        assert 0 <= int.from_bytes(tab.screenshot(selector="h1")[20:24]) - heading.height < 2
        assert tab.screenshot(full_page=True).startswith(b"\x89PNG")
        with pytest.raises(Refused, match="screenshot_selector"):
            tab.screenshot(full_page=True, selector="h1")
        with pytest.raises(CommandError) as raised:
            browser.using(SendOptions(target={"tab_id": tab.tab_id}, timeout_ms=50)).get_text()
        assert raised.value.record.status == "expired"


def test_the_async_tab_is_the_same(fleet, browser, shop):
    async def main():
        async with AsyncClient(fleet.login.url, fleet.login.token, check=True) as client:
            await client.add_parser(
                "imprint", "t", "1", {"imprint": 1, "id": "t", "version": "1", "fields": {"name": "h1"}}
            )
            async with client.on("shop").tab(shop) as tab:
                assert await tab.parse("t@1") == {"name": (await tab.get_text("h1")).text}
                assert (await tab.screenshot()).startswith(b"\x89PNG")

    asyncio.run(main())


def test_a_parser_that_cannot_be_had_says_why(browser, tmp_path):
    (tmp_path / "bad.yaml").write_text("imprint: 1\nid: [")
    with browser.tab() as tab:
        with pytest.raises(ConfigError, match=r"bad\.yaml: line 2"):
            tab.parse(tmp_path / "bad.yaml")
        with pytest.raises(Refused, match="registry has no parser"):
            tab.parse("nothing@1")


def test_it_is_closed_when_the_block_raises(browser, shop):
    with pytest.raises(KeyError), browser.tab(shop):
        raise KeyError


def test_it_may_be_closed_inside_the_block(browser):
    with browser.tab() as tab:
        assert tab.close_tab().closed


def test_it_is_closed_when_its_page_never_loads_or_the_caller_gives_up(fleet, browser):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"

        async def main():
            async with AsyncClient(fleet.login.url, fleet.login.token) as client:
                opening = asyncio.create_task(client.on("shop").tab(url).__aenter__())
                with (await asyncio.to_thread(silent.accept))[0]:
                    opening.cancel()
                    with pytest.raises(asyncio.CancelledError):
                        await opening

        asyncio.run(main())
        with pytest.raises(CommandError, match="timeout"), browser.tab(url, timeout_ms=100):
            pytest.fail("the page never loaded")


def test_a_tab_that_cannot_be_closed_is_reported(fleet, browser):
    token = fleet.token("no-closing", actions=["create_tab", "acquire_lease"])
    with pytest.raises(CommandError, match=r"close_tab.*denied"), fleet.client(token).on("shop").tab() as tab:
        pass
    browser.using(SendOptions(target={"tab_id": tab.tab_id})).close_tab()
