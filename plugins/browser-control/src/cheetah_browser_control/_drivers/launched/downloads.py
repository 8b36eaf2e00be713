"""Downloads in the launched browser."""

from contextlib import suppress
from pathlib import Path

from cheetah_core import Origins

from ..._cdp.connection import Session
from ..._cdp.downloads import Downloads, OpenHidden
from ..._support.json import Json


class LaunchedDownloads(Downloads):
    """Files land in a folder of the agent's. One that no command is waiting for is cancelled."""

    def __init__(self, root: Session, folder: Path, origins: Origins, open_hidden: OpenHidden) -> None:
        super().__init__(origins, open_hidden)
        self._root = root
        self._folder = folder
        root.handlers["Browser.downloadWillBegin"] = self._on_begin
        root.handlers["Browser.downloadProgress"] = self._on_progress
        root.tell(
            "Browser.setDownloadBehavior",
            behavior="allowAndName",
            downloadPath=str(folder),
            eventsEnabled=True,
        )

    def _on_begin(self, event: Json) -> None:
        if not self._claim(event["frameId"], event["guid"], event["url"], event["suggestedFilename"]):
            self._discard(event["guid"])

    def _on_progress(self, event: Json) -> None:
        guid, state = event["guid"], event["state"]
        file = self._folder / guid if state == "completed" else None
        failure = "the transfer broke off" if state == "canceled" else None
        if not self._advance(guid, int(event["receivedBytes"]), file, failure) and file:
            self._discard(guid)

    def _discard(self, guid: str) -> None:
        self._root.tell("Browser.cancelDownload", guid=guid)
        with suppress(OSError):
            (self._folder / guid).unlink()
