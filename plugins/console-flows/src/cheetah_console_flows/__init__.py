"""Flows: numbered targets for console commands. Commands on one flow run one at a time, in order."""

__ships_schemas__ = True

from ._plugin import cheetah_register_actions, cheetah_register_targets, open_plugin

__all__ = ["cheetah_register_actions", "cheetah_register_targets", "open_plugin"]
