"""Downloads in the person's browser. Files land in its own folder, and the agent's are removed from it.

The extension does that, unless the browser dies. For that case the agent notes which files are its own.
Chrome tells nobody the random name that it gives most partial files, so those are recognised as the
ones that the browser has opened since the transfer was asked for. When in doubt, a file stays.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from cheetah_core import Origins

from ..._cdp.connection import Session
from ..._cdp.downloads import Downloads, OpenHidden, Transfer
from ..._cdp.page import CdpPage
from ..._support.json import Json
from .page import ExtensionPage
from .unix_socket import HostParent

_UNCONFIRMED = re.compile(r".+ \d+\.crdownload")  # The first word is in the person's language.


class ExtensionDownloads(Downloads):
    def __init__(
        self,
        root: Session,
        process: HostParent,
        pages: dict[str | None, ExtensionPage],
        origins: Origins,
        open_hidden: OpenHidden,
    ) -> None:
        super().__init__(origins, open_hidden)
        self._root = root
        self._process = process
        self._pages = pages
        self._before: dict[Transfer, set[Path]] = {}  # What was open, until its partial file is known.
        self._named: dict[str, Path] = {}  # By guid, the file whose name Chrome has told.
        self._unconfirmed: set[Path] = set()
        root.handlers |= {"Downloads.began": self._on_begin, "Downloads.progress": self._on_progress}

    @asynccontextmanager
    async def expect(self, page: CdpPage) -> AsyncIterator[Transfer]:
        async with super().expect(page) as transfer:
            self._before[transfer] = self._process.open_files()
            try:
                yield transfer
            finally:
                self._before.pop(transfer, None)

    def _on_begin(self, event: Json) -> None:
        if page := self._pages.get(event["grant"]):
            if self._claim(page.frame_id, event["guid"], event["url"], event["name"]):
                self._root.tell("Downloads.follow", guid=event["guid"])
            elif page.own:
                self._discard(event["guid"])

    def _on_progress(self, event: Json) -> None:
        guid, path = event["guid"], Path(event["path"])
        if self._advance(guid, event["size"], path if event["whole"] else None, event["failure"]):
            if event["whole"]:
                self._named[guid] = path
            elif event["path"]:
                self._find_partial(guid, path)

    def _find_partial(self, guid: str, path: Path) -> None:
        transfer = next((each for each in self._before if each.guid == guid), None)
        if transfer is None:
            return
        folder, held = path.parent.resolve(), self._process.open_files()
        if (plain := folder / f"{path.name}.crdownload") in held:
            self._named[guid] = plain
        else:
            opened = held - self._before[transfer]
            found = {file for file in opened if file.parent == folder and _UNCONFIRMED.fullmatch(file.name)}
            found = (found - set(self._named.values())) | (self._unconfirmed & held)
            if not found or len(found) > sum(each.guid not in ("", *self._named) for each in self._transfers):
                return
            self._unconfirmed = found
        del self._before[transfer]

    def _discard(self, guid: str) -> None:
        self._root.tell("Downloads.discard", guid=guid)
        named = self._named.pop(guid, None)
        if self._root.ended and self._root.ended.code == "browser_closed":
            for file in filter(None, (named, *self._unconfirmed)):
                with suppress(OSError):
                    file.unlink()
