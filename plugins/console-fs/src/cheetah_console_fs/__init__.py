"""File actions, confined to the roots that local policy names."""

__ships_schemas__ = True

from ._plugin import cheetah_register_actions, cheetah_register_guards, open_plugin

requires = ["console-flows"]

__all__ = ["cheetah_register_actions", "cheetah_register_guards", "open_plugin", "requires"]
