"""The agent, as a plugin sees it outside any one command."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from ._errors import ActionError
from ._files import Files
from ._ids import Ids
from ._job import Job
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
    _jobs: Mapping[str, Job]
    _lowest_id: int

    def revoke_lease(self, kind: str, target_id: TargetId, reason: str, *, spare: str | None = None) -> None:
        """Stop the command that holds a target with ``lease_lost``, unless its id is ``spare``."""
        self._leases.revoke((kind, target_id), reason, spare=spare)

    def why_stopped(self, command_id: str) -> ActionError | None:
        """What is stopping a running command, if anything: a ``timeout``, ``lease_lost`` or ``cancelled``."""
        job = self._jobs[command_id]
        if job.stopped is None and trio.current_time() >= job.deadline:
            return ActionError("timeout", "the command did not finish within its time limit")
        return job.stopped

    def open_ids(
        self, name: str, *, first: int = 1, shared: Path | None = None
    ) -> AbstractContextManager[Ids]:
        """A counter in the file ``name`` of `state_dir`, whose ``deal()`` gives no number twice, in any run.

        Agents that name the same ``shared`` folder count together.
        """
        folders = [self.state_dir, *([shared] if shared else [])]
        return closing(Ids([folder / name for folder in folders], max(first, self._lowest_id)))
