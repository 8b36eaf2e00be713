"""The Chrome extension's files, and how to register its native-messaging host."""

from ._pairing import Pairing, pair, unpair

__all__ = ["Pairing", "pair", "unpair"]
