"""Downloads in the launched browser."""

from contextlib import suppress
from pathlib import Path

from cheetah_core import Origins

from ..._cdp.connection import Session
from ..._cdp.downloads import Downloads, OpenHidden
from ..._support.json import Json
from .sessions import Sessions


class LaunchedDownloads(Downloads):
    """Files land in a folder of the agent's. One that no command is waiting for is cancelled."""

    def __init__(
        self, root: Session, folder: Path, origins: Origins, open_hidden: OpenHidden, sessions: Sessions
    ) -> None:
        super().__init__(origins, open_hidden)
        self._root = root
        self._sessions = sessions
        self._folder = folder
        root.handlers["Browser.downloadWillBegin"] = self._on_begin
        root.handlers["Browser.downloadProgress"] = self._on_progress
        self.take_over({})

    def take_over(self, context: Json) -> None:
        """Have the files of one of the browser's contexts come here."""
        self._root.tell(
            "Browser.setDownloadBehavior",
            behavior="allowAndName",
            downloadPath=str(self._folder),
            eventsEnabled=True,
            **context,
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
        for context in self._sessions.contexts():  # Nothing says whose it is.
            self._root.tell("Browser.cancelDownload", guid=guid, **context)
        with suppress(OSError):
            (self._folder / guid).unlink()
