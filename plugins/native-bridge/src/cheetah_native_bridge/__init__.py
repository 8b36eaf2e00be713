"""Actions, targets and capture served by other programs, over JSON-RPC 2.0 on their stdio."""

from ._plugin import (
    cheetah_register_actions,
    cheetah_register_capture_providers,
    cheetah_register_targets,
    open_plugin,
)
from ._settings import Settings

__all__ = [
    "Settings",
    "cheetah_register_actions",
    "cheetah_register_capture_providers",
    "cheetah_register_targets",
    "open_plugin",
]
