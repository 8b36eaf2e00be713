"""``forward``: TCP connections from a caller's machine to an address that the agent can reach."""

__ships_schemas__ = True

from ._plugin import Settings, cheetah_register_actions, cheetah_register_guards

__all__ = ["Settings", "cheetah_register_actions", "cheetah_register_guards"]
