"""File actions, confined to the roots that local policy names."""

from ._plugin import cheetah_register_actions, cheetah_register_guards

requires = ["console-flows"]

__all__ = ["cheetah_register_actions", "cheetah_register_guards", "requires"]
