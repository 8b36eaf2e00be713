"""A Cheetah server and agent in one process."""

from ._embedded import open_embedded

__all__ = ["open_embedded"]
