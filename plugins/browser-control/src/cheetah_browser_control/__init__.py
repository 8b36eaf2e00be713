"""Tabs, windows, page actions and downloads in a real browser, and the interface for its drivers."""

__ships_schemas__ = True

from ._interface.driver import (
    Area,
    Document,
    DocumentGone,
    Download,
    Downloaded,
    Driver,
    Input,
    Journal,
    Listener,
    LoadStage,
    Message,
    NotSent,
    Page,
    Request,
)
from ._interface.keys import Key
from ._plugin import cheetah_register_actions, cheetah_register_guards, cheetah_register_targets, open_plugin
from ._settings import Settings
from ._tabs.provider import Tabs
from ._tabs.tab import Tab
from .page import page_script

__all__ = [
    "Area",
    "Document",
    "DocumentGone",
    "Download",
    "Downloaded",
    "Driver",
    "Input",
    "Journal",
    "Key",
    "Listener",
    "LoadStage",
    "Message",
    "NotSent",
    "Page",
    "Request",
    "Settings",
    "Tab",
    "Tabs",
    "cheetah_register_actions",
    "cheetah_register_guards",
    "cheetah_register_targets",
    "open_plugin",
    "page_script",
]
