"""``download_files``: fetch URLs into a folder, each one whole or not at all."""

__ships_schemas__ = True

from ._params import Settings
from ._plugin import cheetah_register_actions, cheetah_register_guards, open_plugin

requires = ["console-flows"]

__all__ = ["Settings", "cheetah_register_actions", "cheetah_register_guards", "open_plugin", "requires"]
