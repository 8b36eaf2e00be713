"""The capture provider for ``tab_id`` targets. Every read of a `Tab` meets the origin policy."""

from cheetah_browser_control import Tab
from cheetah_core import Artifact, CaptureProvider, hookimpl


class TabCapture:
    kind = "tab_id"

    async def settle(self, target: Tab, *, timeout_s: float) -> bool:
        return await target.settle(timeout_s)

    async def screenshot(self, target: Tab) -> Artifact[bytes]:
        # The picture is taken outside the page, so policy is asked on both sides of it.
        with target.working("screenshot"):
            await target.read("address")
            image = await target.page.screenshot()
            return Artifact(image, (await target.read("address"))["url"])

    async def dom(self, target: Tab) -> Artifact[str]:
        with target.working("dom_content"):
            page = await target.read("get_dom")
        return Artifact(page["html"], page["url"])


@hookimpl
def cheetah_register_capture_providers() -> list[CaptureProvider]:
    return [TabCapture()]
