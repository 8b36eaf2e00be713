"""The agent, as a plugin sees it outside any one command."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._files import Files
from ._leases import Leases
from ._messages import TargetId
from ._origins import Origins


@dataclass(frozen=True)
class Host:
    """Given to ``open_plugin`` and to hooks that have an argument named ``host``."""

    files: Files
    origins: Origins
    state_dir: Path  # The plugin's own folder, not yet created. No file action can reach it.
    required: Mapping[str, Any]  # The states of the plugins that this one requires, by name.
    targets_changed: Callable[[], None]  # Has the targets' state reported to the server soon.
    _leases: Leases

    def revoke_lease(self, kind: str, target_id: TargetId, reason: str, *, spare: str | None = None) -> None:
        """Stop the command that holds a target with ``lease_lost``, unless its id is ``spare``."""
        self._leases.revoke((kind, target_id), reason, spare=spare)
