"""Tabs, windows, page actions and downloads in a real browser, and the interface for its drivers."""

from ._driver import (
    Document,
    DocumentGone,
    Download,
    Downloaded,
    Driver,
    Input,
    Listener,
    LoadStage,
    NotSent,
    Page,
    page_script,
)
from ._keys import Key
from ._plugin import cheetah_register_actions, cheetah_register_guards, cheetah_register_targets, open_plugin
from ._settings import Settings
from ._tab import Tab
from ._tabs import Tabs

__all__ = [
    "Document",
    "DocumentGone",
    "Download",
    "Downloaded",
    "Driver",
    "Input",
    "Key",
    "Listener",
    "LoadStage",
    "NotSent",
    "Page",
    "Settings",
    "Tab",
    "Tabs",
    "cheetah_register_actions",
    "cheetah_register_guards",
    "cheetah_register_targets",
    "open_plugin",
    "page_script",
]
