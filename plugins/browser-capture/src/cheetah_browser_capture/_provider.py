"""The capture provider for ``tab_id`` targets. Every read of a `Tab` meets the origin policy."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from cheetah_browser_control import Area, Tab
from cheetah_core import ActionError, Artifact, CaptureProvider, hookimpl

_ARTIFACT_S = 30
_MAX_PIXELS = 64_000_000  # The browser draws it whole, at four bytes each.


@contextmanager
def taking(tab: Tab, artifact: str) -> Iterator[None]:
    """The command may have no time limit, and the page may be hung."""
    with tab.working(artifact):
        with trio.move_on_after(_ARTIFACT_S) as limit:
            yield
        if limit.cancelled_caught:
            raise ActionError("timeout", f"the page gave no {artifact} within {_ARTIFACT_S} s")


class TabCapture:
    kind = "tab_id"

    async def settle(self, target: Tab, *, timeout_s: float) -> bool:
        return await target.settle(timeout_s)

    async def screenshot(self, target: Tab) -> Artifact[bytes]:
        # The picture is taken outside the page, so policy is asked on both sides of it.
        with taking(target, "screenshot"):
            await target.read("address")
            image = await target.page.screenshot()
            return Artifact(image, (await target.read("address"))["url"])

    async def screenshot_of(self, target: Tab, selector: str | None) -> Artifact[bytes]:
        with taking(target, "screenshot"):
            measuring = target.find("begin_picture", selector) if selector else target.read("begin_picture")
            area = Area(**await measuring)
            try:
                if area.width * area.height > _MAX_PIXELS:
                    size = f"{area.width:,.0f} by {area.height:,.0f} pixels"
                    raise ActionError(
                        "too_large", f"the picture would be {size}; the limit is {_MAX_PIXELS:,} in all"
                    )
                image = await target.page.screenshot(area)
            finally:
                shown = await target.read("end_picture")
            return Artifact(image, shown["url"])

    async def dom(self, target: Tab) -> Artifact[str]:
        with taking(target, "dom_content"):
            page = await target.read("get_dom", with_status=True)
        status = page.get("status")  # A cooperative page can say anything, or nothing.
        return Artifact(page["html"], page["url"], status if isinstance(status, int) else None)


@hookimpl
def cheetah_register_capture_providers() -> list[CaptureProvider]:
    return [TabCapture()]
