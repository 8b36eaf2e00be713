"""Evidence from browser tabs: settling, screenshots, DOMs, requests and console messages."""

__ships_schemas__ = True

from ._journal import cheetah_register_actions
from ._provider import cheetah_register_capture_providers

requires = ["browser-control"]

__all__ = ["cheetah_register_actions", "cheetah_register_capture_providers", "requires"]
