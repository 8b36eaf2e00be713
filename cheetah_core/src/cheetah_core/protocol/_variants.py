"""An action that has a handler for each of several kinds of target has a descriptor for each."""

from collections.abc import Mapping
from typing import Any, TypeVar

D = TypeVar("D", bound=Mapping[str, Any])


def variants(descriptor: D) -> list[D]:
    """Its own, and then the others."""
    return [descriptor, *descriptor.get("by_target", {}).values()]


def variant_for(descriptor: D, target: Mapping[str, Any] | None) -> D:
    """That of the handler which a command with this target would reach."""
    return descriptor.get("by_target", {}).get(next(iter(target)), descriptor) if target else descriptor
