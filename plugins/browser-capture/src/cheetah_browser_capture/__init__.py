"""Evidence from browser tabs: settling, screenshots and DOMs."""

from ._provider import cheetah_register_capture_providers

requires = ["browser-control"]

__all__ = ["cheetah_register_capture_providers", "requires"]
