"""Loads httpcore for a program on asyncio.

It imports trio wherever that is installed, which takes longer than all the rest of a short request.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _TrioOnDemand(ModuleType):
    """What httpcore keeps in place of trio. It loads the real one if it is ever used."""

    def withdraw(self) -> None:
        if sys.modules.get("trio") is self:
            del sys.modules["trio"]

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(import_module("trio"), name)


def load_httpcore() -> None:
    if "httpcore" not in sys.modules:
        sys.modules.setdefault("trio", stand_in := _TrioOnDemand("trio"))
        try:
            import_module("httpcore")
        finally:
            stand_in.withdraw()
