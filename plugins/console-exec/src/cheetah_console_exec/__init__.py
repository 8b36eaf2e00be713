"""``exec``: run a program, stream its output, and end all that it started if it is stopped."""

__ships_schemas__ = True

from ._allowlist import Settings, cheetah_register_guards
from ._exec import cheetah_register_actions, open_plugin

requires = ["console-flows"]

__all__ = ["Settings", "cheetah_register_actions", "cheetah_register_guards", "open_plugin", "requires"]
