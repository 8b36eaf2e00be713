"""Which id each of the extension's tabs has, and which is the worker tab. It outlives the agent.

Losing it costs only those: the tabs then get new ids. So a file that cannot be used is no error.
"""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from cheetah_core import ActionError, Model, Refused
from cheetah_core.protocol import decode, encode, validate
from cheetah_core.support import write_private

from ..._support.home import shared_folder
from ..._tabs.provider import Tabs

# Snapshots are not recorded one by one, so after a restart their references skip far ahead.
_REFERENCE_GAP = 1_000_000

log = logging.getLogger("cheetah.agent")


class Entry(Model):
    id: int
    next_reference: int
    worker: bool


class _Contents(Model):
    agent: str
    tabs: dict[str, Entry] = Field(description="By grant.")
    windows: dict[str, int] = Field(description="By the browser's number.")


class Ledger:
    """Only the agent that holds the extension's socket may use it."""

    def __init__(self, state_dir: Path) -> None:
        self._path = shared_folder() / "tabs.json"
        self._state_dir = state_dir.absolute()
        self._written: object = None

    def load(self, ours: Tabs) -> tuple[dict[str, Entry], dict[int, int]]:
        with suppress(OSError, ValueError, Refused, ActionError):
            contents = validate(_Contents, decode(self._path.read_bytes()))
            tab_ids, window_ids = (
                {entry.id for entry in contents.tabs.values()},
                set(contents.windows.values()),
            )
            if contents.agent != self._state_dir.as_uri():
                tab_ids, window_ids = ours.ids.claim(tab_ids), ours.window_ids.claim(window_ids)
            tabs = {
                grant: entry.model_copy(update={"next_reference": entry.next_reference + _REFERENCE_GAP})
                for grant, entry in contents.tabs.items()
                if entry.id in tab_ids
            }
            return tabs, {
                int(native): kept for native, kept in contents.windows.items() if kept in window_ids
            }
        return {}, {}

    def save(self, tabs: dict[str, Entry], windows: dict[int, int]) -> None:
        gist = {grant: (entry.id, entry.worker) for grant, entry in tabs.items()}, dict(windows)
        if gist == self._written:
            return
        self._written = gist
        named = {str(native): ours for native, ours in windows.items()}
        contents = _Contents(agent=self._state_dir.as_uri(), tabs=tabs, windows=named)
        try:
            write_private(self._path, encode(contents.model_dump()))
        except OSError as error:
            log.warning("cannot write %s, so tabs may get new ids after a restart: %s", self._path, error)
