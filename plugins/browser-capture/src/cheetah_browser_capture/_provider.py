"""The capture provider for ``tab_id`` targets. Every read of a `Tab` meets the origin policy."""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from cheetah_browser_control import Tab
from cheetah_core import ActionError, Artifact, CaptureProvider, hookimpl

_ARTIFACT_S = 30


@contextmanager
def _taking(tab: Tab, artifact: str) -> Iterator[None]:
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
        with _taking(target, "screenshot"):
            await target.read("address")
            image = await target.page.screenshot()
            return Artifact(image, (await target.read("address"))["url"])

    async def dom(self, target: Tab) -> Artifact[str]:
        with _taking(target, "dom_content"):
            page = await target.read("get_dom", with_status=True)
        status = page.get("status")  # A cooperative page can say anything, or nothing.
        return Artifact(page["html"], page["url"], status if isinstance(status, int) else None)


@hookimpl
def cheetah_register_capture_providers() -> list[CaptureProvider]:
    return [TabCapture()]
