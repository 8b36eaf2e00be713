"""What a module of typed actions is built on, and `python_module`, which writes one.

`cheetah_sdk.actions` is that module for Cheetah's own actions.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ._typed.faces import ActionsBase, AsyncActionsBase, AsyncTabBase, TabBase
from ._typed.results import AnyResult, Fields, Result

__all__ = [
    "ActionsBase",
    "AnyResult",
    "AsyncActionsBase",
    "AsyncTabBase",
    "Fields",
    "Result",
    "TabBase",
    "python_module",
]


def python_module(descriptors: Iterable[Mapping[str, Any]]) -> str:
    """The source of a module that types these actions. Importing it runs nothing that they hold.

    Give its ``Actions`` to `Client.on`, or its ``AsyncActions`` to `AsyncClient.on`.
    """
    from ._typed.generator import write_module

    return write_module(descriptors)
